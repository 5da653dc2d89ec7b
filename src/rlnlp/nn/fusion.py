"""Lets a network mark its memory-bound functions for torch.compile, which the training step turns on."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

# A reduction over a pool of 16 is faster when unrolled, because neighbouring threads then read adjacent memory.
_OPTIONS: dict[str, Any] = {"unroll_reductions_threshold": 17}
_fusing = ContextVar("fusing", default=False)


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    token = _fusing.set(enabled)
    try:
        yield
    finally:
        _fusing.reset(token)


def fusable[**Arguments, Result](*varying: int) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Compile the function while `fusing` is on. `varying` lists the arguments whose axis 1 changes between batches."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        compiled = functools.cache(lambda: torch.compile(function, options=_OPTIONS))
        compiles = True

        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Result:
            nonlocal compiles
            if not (compiles and _fusing.get()):
                return function(*arguments, **options)
            try:
                run = compiled()
                for argument in (arguments[number] for number in varying if arguments[number] is not None):
                    for tensor in argument if isinstance(argument, tuple) else [argument]:
                        torch._dynamo.maybe_mark_dynamic(tensor, 1)
                return run(*arguments, **options)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # no C compiler, no Triton and too old a GPU each fail in their own way
                cause = str(error).strip().partition("\n")[0]
            result = function(*arguments, **options)  # if the fault is the function's own, this raises it
            compiles = False
            print(f"Note: training goes on without torch.compile, which failed: {cause}", file=sys.stderr)
            return result

        return call

    return decorate
