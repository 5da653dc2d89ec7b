"""Which code this user has named. A run folder may come from anyone, so its word is not enough to run anything."""

import hashlib
import os
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rlnlp.errors import UserError

# None while names come from the user. While they come from a folder, those that the user vouched for.
_vouched: ContextVar[Collection[str] | None] = ContextVar("vouched", default=None)


def remember(name: str) -> None:
    with suppress(OSError, RuntimeError):  # without a home to write to, `resume` asks for the name again
        mark = _mark(name)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def admit(name: str) -> None:
    """Call this before running the code that `name` stands for."""
    if (vouched := _vouched.get()) is None or name in vouched:
        remember(name)
    elif not _mark(name).exists():
        raise UserError(
            f"This would run the code {name}, from {Path.cwd()}, where you have not named it before. "
            f"If it is yours, or you have read it, add: --trust {shlex.quote(name)}"
        )


@contextmanager
def stored_names(vouched: Collection[str]) -> Iterator[None]:
    """In here names come from a folder, and not from the user."""
    token = _vouched.set(vouched)
    try:
        yield
    finally:
        _vouched.reset(token)


def _mark(name: str) -> Path:
    """What a name stands for depends on the working directory."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "rlnlp" / "named" / hashlib.sha256(ascii((str(Path.cwd()), name)).encode()).hexdigest()
