"""Parallel files, such as `train.source` and `train.target`: each line holds an article, or its summary."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from rlnlp.data.files.records import Record, format_suffix, read_lines
from rlnlp.errors import UserError

TARGET_SUFFIXES = {".source": ".target", ".src": ".tgt"}


def target_file(source: Path) -> Path | None:
    """Return the path of the summaries, if this path has the suffix of a file of articles."""
    suffix = format_suffix(source, TARGET_SUFFIXES)
    if suffix not in TARGET_SUFFIXES:
        return None
    start = source.name.lower().rfind(suffix)
    if start < 0:
        return None  # the suffix is that of an archive's member
    written, end = TARGET_SUFFIXES[suffix], start + len(suffix)
    written = written.upper() if source.name[start:end].isupper() else written
    return source.with_name(source.name[:start] + written + source.name[end:])


def pair_records(source: Path, labelled: bool) -> Iterator[Record]:
    """A line's number is its id. Lines that are blank in both files are skipped."""
    target = target_file(source)
    if labelled and not (target and target.exists()):
        raise UserError(f"{source} holds only articles. Their summaries must be in {target or 'a .target file'}.")
    summaries = read_lines(target) if labelled and target else ()
    for number, lines in enumerate(zip_longest(read_lines(source), summaries), start=1):
        article, summary = (line[1] if line else "" for line in lines)
        if not article.strip() and not summary.strip():
            continue
        if labelled and None in lines:
            shorter, longer = (source, target) if lines[0] is None else (target, source)
            raise UserError(f"{shorter} ends after {number - 1:,} lines, but {longer} goes on. Their lines must match.")
        yield Record(f"{source}, line {number}", {"id": number, "article": article, "highlights": summary})
