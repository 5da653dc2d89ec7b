"""Splits text into sentences, each a substring of the original."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

MAX_WRAP_WIDTH = 120
# The splitter's time grows faster than its input on some scripts, so it sees a long paragraph a window at a time.
_WINDOW_CHARACTERS = 10_000
_WIDE_SPACE_BEFORE_STOP = re.compile(r"[^\S\x00-\x7f](?=\.)")  # the splitter can crash on one
_CLOSING_MARKS = tuple(".!?…:\"'”’»)")
# These are the markers in the pointer-generator, OpenNMT, BertSum, PEGASUS, ProphetNet, UniLM and Multi-News files.
_MARKER = re.compile(r"</?[stqn]>|<(?:eos|s_sep)>|\[(?:x_)?sep\]|NEWLINE_CHAR", re.IGNORECASE)


def split_at_markers(text: str) -> list[str]:
    """Split the text at the markers with which a preprocessed corpus ends its sentences."""
    return _MARKER.split(text) if "<" in text or "[" in text or "_" in text else [text]


def split_sentences(text: str) -> tuple[str, ...]:
    """A line break always ends a sentence. Only the space between sentences is lost."""
    pieces = (piece.strip() for line in text.splitlines() for piece in _split_paragraph(line))
    return tuple(filter(None, pieces))


def unwrap(text: str) -> str:
    """Rejoin the lines of a text that was wrapped to a fixed width. Any other text comes back as it is."""
    lines = text.splitlines()
    width = max(map(len, lines), default=0)
    if width > MAX_WRAP_WIDTH or not _breaks_mid_sentence([line.strip() for line in lines]):
        return text
    pieces = [line.strip() + (" " if _runs_on(line, after, width) else "\n") for line, after in pairwise([*lines, ""])]
    return "".join(pieces)


def _split_paragraph(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _WINDOW_CHARACTERS:
        whole = _segment(text[start : start + _WINDOW_CHARACTERS])[:-1]
        if not whole:
            break
        yield from whole
        start += sum(map(len, whole))
    yield from _segment(text[start:])


def _segment(text: str) -> list[str]:
    import sentencex

    # English rules know every script's sentence-ending marks; the language only picks the abbreviations.
    lengths = map(len, sentencex.segment("en", _WIDE_SPACE_BEFORE_STOP.sub(" ", text)))
    return [text[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


def _breaks_mid_sentence(lines: list[str]) -> bool:
    """Whether half of the breaks inside paragraphs follow an unfinished line, one of them before lower case."""
    breaks = [(line, after) for line, after in pairwise(lines) if line and after]
    continuations = [after for line, after in breaks if not line.endswith(_CLOSING_MARKS)]
    return 2 * len(continuations) >= len(breaks) and any(after[0].islower() for after in continuations)


def _runs_on(line: str, after: str, width: int) -> bool:
    """Whether the line was wrapped.

    A heading or a paragraph's last line stops although the next word would have fitted.
    """
    if not line.strip() or not after.strip():
        return False
    next_word = after.split()[0]
    return next_word[0].islower() or len(line) + 1 + len(next_word) > 0.8 * width
