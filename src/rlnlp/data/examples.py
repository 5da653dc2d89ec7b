"""Saves and loads a split's examples a block at a time, so that millions of them need no second copy in memory."""

import gc
import hashlib
import json
import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from itertools import batched, starmap
from operator import attrgetter
from pathlib import Path
from typing import Any, NoReturn, override

from rlnlp.errors import UserError

_BLOCK_ROWS = 4096


class _PlainValues(pickle.Unpickler):
    """An unpickler that imports nothing, so that a file in a shared cache cannot run code."""

    @override
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not a plain value")


def save_examples(path: Path, example_class: type, examples: Sequence[Any]) -> str:
    """Save the examples and return their fingerprint, which is the SHA-256 of all the rows as one JSON array."""
    as_row = attrgetter(*(field.name for field in fields(example_class)))
    fingerprint = hashlib.sha256(b"[")
    with path.open("wb") as file:
        for number, rows in enumerate(batched(map(as_row, examples), _BLOCK_ROWS)):
            pickle.dump(rows, file, protocol=5)
            fingerprint.update(b", " if number else b"")
            fingerprint.update(json.dumps(rows, check_circular=False)[1:-1].encode())
        pickle.dump([], file)  # without an end mark, a file that was cut short could pass for a smaller split
    fingerprint.update(b"]")
    return fingerprint.hexdigest()


def load_examples(path: Path, example_class: type) -> list[Any]:
    examples: list[Any] = []
    with path.open("rb") as file, paused_collector():
        try:
            while rows := _PlainValues(file).load():
                examples += starmap(example_class, rows)
        except (pickle.UnpicklingError, EOFError) as error:
            raise UserError(f"{path} is damaged ({error}). Delete {path.parent}, and it will be rebuilt.") from error
    return examples


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pause the garbage collector, which would otherwise scan millions of new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
