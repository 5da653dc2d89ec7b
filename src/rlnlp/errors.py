"""Errors that the command line shows as one message instead of a traceback."""

from pathlib import Path


class UserError(Exception):
    """Something the user can put right. The message names the cause, the place and, where there is one, the fix."""


class DivergedError(UserError):
    """Training met a value that is not finite."""


class Interrupted(SystemExit):
    """A signal stopped a run, which saved its place. Not an Exception, so that a sweep stops too."""

    def __init__(self, signal: int, folder: Path) -> None:
        super().__init__(128 + signal)
        self.signal = signal
        self.folder = folder

    def __reduce__(self) -> tuple[type, tuple[int, Path]]:
        return type(self), (self.signal, self.folder)
