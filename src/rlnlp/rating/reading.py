"""Reads one rater's answers from a sheet, as a spreadsheet saved it."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rlnlp.data.files.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.files.records import Record
from rlnlp.errors import UserError
from rlnlp.rating.layout import PAIR_COLUMN, PAIR_ID, QUESTIONS, SIDES, TIE

_COLUMNS = {column.casefold(): column for column in (PAIR_COLUMN, *QUESTIONS.values())}
_ANSWERS = {answer.casefold(): answer for answer in (*SIDES, TIE)}


class Rating(NamedTuple):
    """One row of a sheet. `answers` has a side or a tie for each question that was answered."""

    place: str
    pair: str
    answers: dict[str, str]


def read_ratings(sheet: Path) -> list[Rating]:
    lines = _lines(sheet)
    _check_header(lines, sheet)
    ratings: dict[str, Rating] = {}
    for record in _records(lines, sheet):
        pair = record.fields[PAIR_COLUMN.casefold()].strip().casefold()
        answers = _answers(record, pair)
        if not PAIR_ID.fullmatch(pair):
            if answers:
                raise UserError(f"{record.place}: this row has answers, but {pair!r:.40} is not a pair's id.")
            continue  # a rater's note
        if pair in ratings:
            raise UserError(
                f"{record.place}: {pair} is also at {ratings[pair].place}. "
                "Keep one of the rows, or give each rater a file of their own."
            )
        ratings[pair] = Rating(record.place, pair, answers)
    return list(ratings.values())


def _lines(sheet: Path) -> list[str]:
    try:
        content = sheet.read_bytes()
    except OSError as error:
        raise UserError(f"Could not read {sheet}: {error.strerror}.") from error
    # Ids and answers are ASCII, so a legacy code page spoils only text that is not read.
    text = content.decode(json.detect_encoding(content), errors="replace")
    return io.StringIO(text, newline=None).readlines()


def _check_header(lines: list[str], sheet: Path) -> None:
    header = find_header(lines[:HEADER_SEARCH_LINES], _COLUMNS)
    missing = [column for name, column in _COLUMNS.items() if name not in header.names]
    if len(missing) == len(_COLUMNS):
        raise UserError(
            f"{sheet} has no header of a rating sheet in its first {HEADER_SEARCH_LINES} lines. "
            "Keep the header at the top, and save the sheet as CSV."
        )
    if missing:
        raise UserError(f"{sheet}, line {header.line}: the header has no column {missing[0]!r}. Restore it.")
    # These rows would otherwise be passed over as a title.
    for number, line in enumerate(lines[: header.line - 1], start=1):
        if found := PAIR_ID.search(line):
            raise UserError(f"{sheet}, line {number}: {found.group()} is above the header. Move the header to the top.")


def _records(lines: list[str], sheet: Path) -> list[Record]:
    """`read_table` takes only a UTF-8 file, so it reads a copy, and the places are given the sheet's name."""
    with TemporaryDirectory() as folder:
        copy = Path(folder, "sheet.csv")
        copy.write_text("".join(lines), encoding="utf-8")
        try:
            records = list(read_table(copy, _COLUMNS))
        except UserError as error:
            raise UserError(str(error).replace(str(copy), str(sheet))) from None
    return [Record(place.replace(str(copy), str(sheet)), fields) for place, fields in records]


def _answers(record: Record, pair: str) -> dict[str, str]:
    answers = {}
    for question, column in QUESTIONS.items():
        written = record.fields[column.casefold()].strip()
        if not written:
            continue
        if written.casefold() not in _ANSWERS:
            raise UserError(
                f"{record.place} ({pair or 'no pair'}): {written!r:.40} is not an answer to {column!r}. "
                "Write A, B or tie, or leave the cell empty."
            )
        answers[question] = _ANSWERS[written.casefold()]
    return answers
