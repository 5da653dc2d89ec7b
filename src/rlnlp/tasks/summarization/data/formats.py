"""Reads the records of a file in any of the summarization formats."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from rlnlp.data.files.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.files.records import RECORD_SUFFIXES, Record, format_suffix, read_lines, read_records
from rlnlp.errors import UserError
from rlnlp.tasks.summarization.data.pairs import TARGET_SUFFIXES, pair_records
from rlnlp.tasks.summarization.data.sentences import split_sentences
from rlnlp.tasks.summarization.data.stories import folder_records, story_record

_FORMATS = (
    dict.fromkeys(RECORD_SUFFIXES, "records")
    | {".json": "json", ".csv": "table", ".tsv": "table", ".story": "story"}
    | dict.fromkeys(TARGET_SUFFIXES, "sources")
    | dict.fromkeys(TARGET_SUFFIXES.values(), "targets")
)
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_COLUMN_NAME = re.compile(r"\w{0,40}")
# Text that belongs to another task, and would pass for one article.
_OTHER_TASKS = {
    "subtitles, for task=dialogue": re.compile(r"^[\d:]+[,.]\d{3} +--> +\d", re.MULTILINE),
    "numbered lines with answers after a tab, for task=babi or task=dialogue": re.compile(
        r"\A\s*1 (.*\n+\d+ )*.*\S *\t\S"
    ),
}


class Rows(NamedTuple):
    """A file's records, with notes on how it was read."""

    records: Iterable[Record]
    has_columns: bool  # if not, its fields are `id`, `article` and `highlights`, whatever the user named
    notes: list[str]


def open_rows(path: Path, labelled: bool, expected: Collection[str]) -> Rows:
    """Open the file or folder. `expected` has the names that the columns may have."""
    if path.is_dir():
        return Rows(folder_records(path), False, [])
    match kind := _format(path, expected):
        case "records":
            return Rows(read_records(path), True, [])
        case "json":
            return _json_rows(path, expected)
        case "table":
            return Rows(read_table(path, expected), True, [])
        case "sources":
            return Rows(pair_records(path, labelled), False, [])
        case "targets":
            raise UserError(f"{path} holds summaries. Name the {' or '.join(TARGET_SUFFIXES)} file beside it.")
    record = story_record(read_lines(path), str(path), path.stem)
    if labelled and kind == "text" and not record.fields["highlights"]:
        raise UserError(
            f"{path} is plain text without summaries, which only predict can use. "
            "Training and scoring need JSON lines, Parquet, CSV, .story files, or a .source and a .target file."
        )
    return Rows([record], False, [])


def _format(path: Path, expected: Collection[str]) -> str:
    if suffix := format_suffix(path, _FORMATS):
        return _FORMATS[suffix]
    # Rows saved as .txt must not pass for one long article.
    top = _top(path)
    text = "\n".join(top)
    if _JSON_START.match(text):
        return "json"
    if len(set(expected).intersection(find_header(top, expected).names)) > 1 or _is_table(top):
        return "table"
    for content, pattern in _OTHER_TASKS.items():
        if pattern.search(text):
            raise UserError(f"{path} is not an article: it holds {content}.")
    return "text"


def _top(path: Path) -> list[str]:
    return list(islice((line for _, line in read_lines(path) if line.strip()), HEADER_SEARCH_LINES))


def _is_table(top: list[str]) -> bool:
    """Whether the first line has only names, such as `body,tldr`, and the second has the same number of fields."""
    for delimiter in ",;\t":
        header, *rows = islice(csv.reader(top, delimiter=delimiter), 2)
        are_names = sum(map(bool, header)) > 1 and all(map(_COLUMN_NAME.fullmatch, header))
        # A quoted field may continue beyond the lines that were read.
        if are_names and rows and (len(rows[0]) == len(header) or top[1].count('"') % 2):
            return True
    return False


def _json_rows(path: Path, expected: Collection[str]) -> Rows:
    """A file that is one object may hold a column under each name, as `to_dict` and `to_json` write a table."""
    records = read_records(path)
    first = list(islice(records, 2))
    if len(first) != 1 or not _top(path)[0].lstrip().startswith("{"):
        return Rows(chain(first, records), True, [])
    (record,) = first
    if not record.fields.keys() & set(expected) or not all(isinstance(v, list | dict) for v in record.fields.values()):
        return Rows(first, True, [])
    if not _are_columns(list(record.fields.values())):
        return Rows(first, True, ["the file's one object is read as one article, and its lists as sentences"])
    note = "the file's one object is read as columns, with an article in each row. If it is one article, put it in [ ]"
    return Rows(_transposed(record), True, [note])


def _are_columns(values: list[Any]) -> bool:
    keys = [set(_by_row(value)) for value in values]
    if not keys[0] or any(own != keys[0] for own in keys):
        return False
    if len(values) > 1 or isinstance(values[0], dict):
        return True
    # A lone list may be an article's sentences. It is a column if most of its items are more than a sentence.
    items = values[0][:HEADER_SEARCH_LINES]
    return 2 * sum(not isinstance(item, str) or len(split_sentences(item)) > 1 for item in items) > len(items)


def _transposed(record: Record) -> Iterator[Record]:
    columns = {name: _by_row(value) for name, value in record.fields.items()}
    for number, key in enumerate(next(iter(columns.values())), start=1):
        yield Record(f"{record.place}, row {number}", {name: column[key] for name, column in columns.items()})


def _by_row(column: list[Any] | dict[Any, Any]) -> dict[Any, Any]:
    return column if isinstance(column, dict) else dict(enumerate(column))
