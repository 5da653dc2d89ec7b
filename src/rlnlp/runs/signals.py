"""The signals that stop a run."""

import os
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from rlnlp.errors import Interrupted

type Handler = Callable[[int, Any], None]

# submitit sends SIGUSR2 before it requeues a job. Windows has no such signal.
STOPS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name))


def handle_stops(handler: Handler) -> None:
    for number in STOPS:
        signal.signal(number, handler)


def stop_at_once(folder: Path) -> Handler:
    """For times when there is nothing to save."""

    def stop(number: int, frame: FrameType | None) -> NoReturn:
        _exit_if_importing(number, frame)
        raise Interrupted(number, folder)

    return stop


def interrupt(number: int, frame: FrameType | None) -> NoReturn:
    """Python's own answer to Ctrl-C, except during an import."""
    _exit_if_importing(number, frame)
    raise KeyboardInterrupt


def _exit_if_importing(number: int, frame: FrameType | None) -> None:
    """A library that is half imported may swallow an exception, turn it into another, or abort on it."""
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    if number == signal.SIGINT and any(name.startswith("<frozen importlib._bootstrap") for name in files):
        os.write(2, b"Stopped.\n")
        os._exit(128 + number)


@contextmanager
def restoring_handlers() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
