"""Writes a sheet for raters, and its key."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

from rlnlp.errors import UserError
from rlnlp.rating.key import Key, key_beside
from rlnlp.rating.layout import PAIR_COLUMN, QUESTIONS
from rlnlp.rating.pairs import Pair
from rlnlp.runs.text import printable

_SPEAKERS = ("X", "Y")


def write_sheet(sheet: Path, pairs: Sequence[Pair], key: Key, separator: str) -> None:
    if sheet.suffix.lower() != ".csv":
        raise UserError(f"The sheet is a CSV file, so its name must end in .csv, which {sheet} does not.")
    rows = [_row(pair) for pair in pairs]
    text = io.StringIO()
    # Everything is quoted, because LibreOffice can split at commas and semicolons at once.
    writer = csv.DictWriter(text, list(rows[0]), delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows(rows)
    sheet_bytes = text.getvalue().encode("utf-8-sig")  # Excel needs the mark to recognise UTF-8
    _create_all_or_none({sheet: sheet_bytes, key_beside(sheet): key.model_dump_json(indent=2).encode() + b"\n"})


def _row(pair: Pair) -> dict[str, str]:
    side_a, side_b = _with_speakers(pair.side_a), _with_speakers(pair.side_b)
    return {
        "Opening": side_a[0],
        "Reply A": side_a[1],
        "Reply B": side_b[1],
        QUESTIONS["better reply"]: "",
        QUESTIONS["easier to answer"]: "",
        "Conversation A": "\n".join(side_a),
        "Conversation B": "\n".join(side_b),
        QUESTIONS["better conversation"]: "",
        PAIR_COLUMN: pair.id,  # last, because Excel may drop the empty cells at the end of a row
    }


def _with_speakers(turns: Sequence[str]) -> list[str]:
    """A cell that starts with a speaker is never a formula, a number or a date, and needs no visible apostrophe."""
    return [f"{speaker}: {printable(turn)}" for speaker, turn in zip(cycle(_SPEAKERS), turns)]


def _create_all_or_none(files: Mapping[Path, bytes]) -> None:
    with ExitStack() as undo:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(content)
            except FileExistsError:
                raise UserError(f"{path} already exists, and was left alone. Give the sheet another name.") from None
        undo.pop_all()
