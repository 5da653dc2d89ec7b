"""Copies standard input or another pipe to a file, because the readers look at a file's first lines twice."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from rlnlp.errors import UserError


def is_pipe(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin") or (path.exists() and not path.is_file() and not path.is_dir())


@contextmanager
def as_file(path: Path) -> Iterator[Path]:
    """The path itself, or a temporary copy of what a pipe holds. `-` is standard input."""
    if not is_pipe(path):
        yield path
        return
    is_stdin = str(path) == "-"
    name = "standard input" if is_stdin else str(path)
    with TemporaryDirectory() as folder:
        copy = Path(folder, "stdin" if is_stdin else path.name)
        try:
            with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise UserError(f"Could not copy {name} to a temporary file in {folder}: {error.strerror}.") from error
        try:
            yield copy
        except UserError as error:
            raise UserError(str(error).replace(str(copy), name)) from error
