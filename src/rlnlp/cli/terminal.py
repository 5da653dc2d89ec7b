"""Text for people. Results go to standard output, and everything else to standard error."""

__lazy_modules__ = ["json", "subprocess"]

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from rlnlp.errors import UserError
from rlnlp.runs.text import printable


def say(text: str) -> None:
    with suppress(OSError):  # there is nowhere left to report it
        print(_safe(text, sys.stderr.encoding), file=sys.stderr, flush=True)


def show(text: str) -> None:
    with _writing_output():
        print(_safe(text, sys.stdout.encoding), flush=True)


def show_json(value: object) -> None:
    """Print one line of JSON, without flushing."""
    with _writing_output():
        print(json.dumps(value))


def flush_output() -> None:
    with _writing_output():
        sys.stdout.flush()


@contextmanager
def _writing_output() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
        if isinstance(error, BrokenPipeError):
            raise
        raise UserError(f"Could not write to standard output: {error.strerror}.") from error


class BestEffortStream:
    """Ignores errors in writing. Losing progress messages, as on a full disk, is no reason to stop training."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def program() -> str:
    """This program, as the user would type it."""
    return f"python {quoted(sys.argv[0])}" if sys.argv[0].endswith("run.py") else "rlnlp"


def typed(path: Path) -> str:
    """A path, as the user would type it."""
    path = path.absolute()
    return quoted(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def quoted(*words: str) -> str:
    """The words, quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _safe(text: str, encoding: str | None) -> str:
    lines = "\n".join(printable(line) for line in text.split("\n"))
    return lines.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")
