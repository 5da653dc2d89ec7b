"""Writes that leave either the old file or the new one, whatever happens in between."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from rlnlp.errors import UserError


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Open a file that replaces `target` once it is complete and on disk. Only one process may write at a time."""
    partial = target.with_name(f".{target.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # in someone else's folder, it could be a link to any file
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise UserError(f"Could not write {target}: {error.strerror}. Its previous version is untouched.") from error
    finally:
        with suppress(OSError):  # it is gone, or the folder is read-only
            partial.unlink()


def write_text(target: Path, text: str) -> None:
    with replacing(target) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(target: Path, value: Any) -> None:
    """Write a JSON file atomically."""
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """Read a JSON file. A missing or damaged one raises a `UserError` that names it."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"Could not read {path}: {error}") from error
