"""Records which code this user has named. A run folder may come from anyone, so it cannot decide what is imported."""

import hashlib
import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rlnlp.errors import UserError

# None while names come from the user. While they come from a folder, it holds the names given with --trust.
_vouched: ContextVar[Collection[str] | None] = ContextVar("vouched", default=None)


def remember(name: str) -> None:
    with suppress(OSError, RuntimeError):  # without a home to write to, `resume` asks for the name again
        mark = _mark(name)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def admit(*names: str) -> None:
    """Call this before running the code that the names stand for."""
    if unknown := [name for name in names if not is_trusted(name)]:
        flags = " ".join(f"--trust {shlex.quote(name)}" for name in unknown)
        raise UserError(
            f"This would run the code {' and '.join(unknown)}, from {Path.cwd()}, where you have not named it before. "
            f"If it is yours, or you have read it, add: {flags}"
        )
    for name in names:
        remember(name)


def is_trusted(name: str) -> bool:
    """Whether the user gave this name, either in this command or earlier in the same working directory."""
    vouched = _vouched.get()
    return vouched is None or name in vouched or _mark(name).exists()


@contextmanager
def stored_names(vouched: Collection[str]) -> Iterator[None]:
    """Inside this block, names come from a stored folder and not from the user."""
    token = _vouched.set(vouched)
    try:
        yield
    finally:
        _vouched.reset(token)


def _mark(name: str) -> Path:
    """The file that records a name. The same name means other code in another working directory."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "rlnlp" / "named" / hashlib.sha256(ascii((str(Path.cwd()), name)).encode()).hexdigest()
