"""Text for people. Results go to standard output, and everything else to standard error."""

import shlex
import sys
from pathlib import Path

from rlnlp.runs.text import printable


def say(text: str) -> None:
    print(_safe(text, sys.stderr.encoding), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(_safe(text, sys.stdout.encoding), flush=True)


def program() -> str:
    """This program, as the user would type it."""
    return f"python {shlex.quote(sys.argv[0])}" if sys.argv[0].endswith("run.py") else "rlnlp"


def typed(path: Path) -> str:
    """A path, as the user would type it."""
    path = path.absolute()
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def _safe(text: str, encoding: str | None) -> str:
    lines = "\n".join(printable(line) for line in text.split("\n"))
    return lines.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")
