"""The signals that stop a run."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from rlnlp.errors import Interrupted

type Handler = Callable[[int, Any], None]

# submitit sends SIGUSR2 before it requeues a job.
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)


def handle_stops(handler: Handler) -> None:
    for number in STOPS:
        signal.signal(number, handler)


def stop_at_once(folder: Path) -> Handler:
    """For times when there is nothing to save."""

    def stop(number: int, _: Any) -> NoReturn:
        raise Interrupted(number, folder)

    return stop


@contextmanager
def restoring_handlers() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
