"""Writes a report's files into a folder without overwriting any file of the user's."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from rlnlp.errors import UserError
from rlnlp.runs.atomic import read_json, write_text

FIGURES = "report-figures"
_WRITTEN = ".written.json"  # the hashes of what the last report wrote


def write_files(output: Path, texts: Mapping[str, str]) -> list[str]:
    """Write each text to its path within `output`. Returns a note if an edited file had to be renamed first."""
    figures = output / FIGURES
    if not figures.exists() and (taken := [name for name in texts if (output / name).exists()]):
        raise UserError(f"{output / taken[0]} is not from a report. Move it, or choose a folder with --output.")
    try:
        if figures.is_symlink():  # in someone else's folder, it could lead to the user's own files
            figures.unlink()
        figures.mkdir(parents=True, exist_ok=True)
        earlier = _earlier_hashes(figures)
        for path in figures.glob("*.svg"):
            if _hash(path) in earlier:
                path.unlink()
        changed = [path for name in texts if (path := output / name).is_file() and _hash(path) not in earlier]
        kept = ", ".join(str(_set_aside(path)) for path in changed)
    except OSError as error:
        raise UserError(f"Could not write to {output}: {error.strerror}. Choose a folder with --output.") from error
    for name, text in texts.items():
        write_text(output / name, text)
    write_text(figures / _WRITTEN, json.dumps([_hash(output / name) for name in texts]))
    return [f"Files in {output} that may have been edited are kept as {kept}."] if kept else []


def _earlier_hashes(figures: Path) -> list[str]:
    with suppress(UserError):
        if isinstance(hashes := read_json(figures / _WRITTEN), list):
            return hashes
    return []


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _set_aside(path: Path) -> str:
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists())).name
