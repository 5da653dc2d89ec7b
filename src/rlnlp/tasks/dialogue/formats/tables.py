"""CSV and TSV files as the records that JSON would give."""

import ast
import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from rlnlp.data.files.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.files.records import Record
from rlnlp.tasks.dialogue.formats import records

_LISTS = (*records.TURN_FIELDS, *records.HISTORY_FIELDS)
_TEXTS = (*_LISTS, *records.MESSAGE_FIELDS)
_NAMES = ("id", *_TEXTS, *records.REPLY_FIELDS, *records.SPEAKER_FIELDS, *records.GROUP_FIELDS, *records.FILM_FIELDS)
_COLUMNS = {spelling: name for name in _NAMES for spelling in (name, name.replace("_", " "))}

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STRINGS = re.compile(rf"\[(?:\s*+(?:{_STRING})\s*+,?)*+\s*\]", re.DOTALL)
_LEAST_ROWS, _EVEN_SHARE = 3, 0.9


def table_records(path: Path) -> Iterator[Record]:
    for place, cells in read_table(path, _COLUMNS):
        fields = {_COLUMNS.get(name, name): cell for name, cell in cells.items()}
        yield Record(place, fields | {name: _as_list(fields[name]) for name in _LISTS if name in fields})


def has_header(lines: Sequence[str]) -> bool:
    """Whether the lines start with a table's header, for a file whose name does not say that it is a table."""
    header = find_header(lines[:HEADER_SEARCH_LINES], _COLUMNS)
    known = [name for name in header.names if name in _COLUMNS]
    # "Question, answer" could be a spoken line, but no conversation opens with "messages".
    is_alone = header.line == 1 and known == header.names and lines[0].strip('"') in _TEXTS
    return is_alone or (len(known) > 1 and any(name in _TEXTS for name in known))


def table_separator(lines: Sequence[str]) -> str | None:
    """Return the separator that cuts nearly all rows into equally many cells. In prose, a space would follow it."""
    if len(lines) < _LEAST_ROWS:
        return None
    for separator in ",;":
        rows = list(csv.reader(lines, delimiter=separator))
        widths = Counter(len(row) for row in rows if not any(cell.startswith(" ") for cell in row))
        if any(
            width > 1 and count >= max(_LEAST_ROWS, _EVEN_SHARE * (len(rows) - 1)) for width, count in widths.items()
        ):
            return separator
    return None


def _as_list(cell: str) -> object:
    """Parse a list that JSON or a data frame wrote into a cell. Anything else is left as text."""
    text = cell.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _STRINGS.fullmatch(text):  # NumPy writes no commas, and Python would run such strings together
            return [ast.literal_eval(string) for string in re.findall(_STRING, text, re.DOTALL)]
        return ast.literal_eval(text)
    return cell
