"""Lets a network skip its padding, except in a step whose shapes must not depend on its data."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_fixed = ContextVar("fixed_shapes", default=False)


@contextmanager
def fixed_shapes(enabled: bool) -> Iterator[None]:
    """The training step turns this on for a GPU, where finding the padding would cost more than computing it."""
    token = _fixed.set(enabled)
    try:
        yield
    finally:
        _fixed.reset(token)


def needed_rows(needed: Tensor) -> Tensor:
    """Return row indices that include every row where `needed` [N] is True, and perhaps some others."""
    if _fixed.get():
        return torch.arange(len(needed), device=needed.device)
    count = _rounded_up(int(needed.sum()))
    if count >= len(needed):
        return torch.arange(len(needed), device=needed.device)
    return needed.argsort(descending=True, stable=True)[:count]


def needed_width(mask: Tensor) -> int:
    """Return a width that holds the real positions of each row of the mask [N, W]."""
    return mask.shape[-1] if _fixed.get() else min(mask.shape[-1], _rounded_up(max(1, int(mask.sum(-1).max()))))


def _rounded_up(count: int) -> int:
    """Round up to one of eight sizes per doubling, because the CPU's matrix library builds a kernel for each shape."""
    step = 2 ** max(0, count.bit_length() - 4)
    return -(-count // step) * step
