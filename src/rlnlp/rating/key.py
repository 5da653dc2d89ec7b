"""The key, which says which run is on which side of each pair. Raters never get it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from rlnlp.errors import UserError
from rlnlp.rating.layout import Side
from rlnlp.runs.atomic import read_json

KEY_SUFFIX = ".rating-key.json"


class Origin(BaseModel):
    """Where a pair came from."""

    example: str
    first_run_side: Side


class Key(BaseModel):
    """The two runs of a sheet, and the origin of each of its pairs by pair id."""

    format: Literal[1] = 1
    first_run: str
    second_run: str
    split: str
    seed: int
    pairs: dict[str, Origin]


def key_beside(sheet: Path) -> Path:
    return sheet.with_suffix(KEY_SUFFIX)


def read_key(path: Path) -> Key:
    try:
        return Key.model_validate(read_json(path))
    except ValidationError:
        raise UserError(f"{path} is not a rating key, or is damaged, or is from a newer rlnlp.") from None


def find_key(sheets: Sequence[Path], pair: str) -> Path:
    """The key that is named after one of the sheets or, if all were renamed, the one beside them that has `pair`."""
    for sheet in sheets:
        if key_beside(sheet).is_file():
            return key_beside(sheet)
    for folder in dict.fromkeys(sheet.parent for sheet in sheets):
        for path in sorted(folder.glob(f"*{KEY_SUFFIX}")):
            if pair in read_key(path).pairs:
                return path
    raise UserError(
        f"No key beside {sheets[0]} has the pair {pair}. "
        f"Give the key that was written with this sheet, as --key NAME{KEY_SUFFIX}."
    )
