"""The signals that stop a run."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from rlnlp.errors import Interrupted

type Handler = Callable[[int, Any], None]

# submitit sends SIGUSR2 before it requeues a job. Windows has no such signal.
STOPS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name))

_may_exit = ContextVar("may_exit", default=True)


def handle_stops(handler: Handler) -> None:
    for number in _catchable_stops():
        signal.signal(number, handler)


def _catchable_stops() -> list[int]:
    """Only the main thread may set a handler, and one that was set from C could not be put back."""
    if threading.current_thread() is not threading.main_thread():
        return []
    return [number for number in STOPS if signal.getsignal(number) is not None]


def stop_at_once(folder: Path) -> Handler:
    """A handler for the times when there is nothing to save."""

    def stop(number: int, frame: FrameType | None) -> NoReturn:
        _exit_if_importing(number, frame)
        raise Interrupted(number, folder)

    return stop


def interrupt(number: int, frame: FrameType | None) -> NoReturn:
    """Raise KeyboardInterrupt as Python does, except during an import."""
    _exit_if_importing(number, frame)
    raise KeyboardInterrupt


def _exit_if_importing(number: int, frame: FrameType | None) -> None:
    """A library that is half imported may swallow an exception, turn it into another, or abort on it."""
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    is_importing = any(name.startswith("<frozen importlib._bootstrap") for name in files)
    if number == signal.SIGINT and is_importing and _may_exit.get():
        os.write(2, b"Stopped.\n")
        os._exit(128 + number)


@contextmanager
def never_exiting() -> Iterator[None]:
    """Inside this block Ctrl-C only raises, even during an import, so that it cannot kill a notebook's kernel."""
    token = _may_exit.set(False)
    try:
        yield
    finally:
        _may_exit.reset(token)


@contextmanager
def restoring_handlers() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in _catchable_stops()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
