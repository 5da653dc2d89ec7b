"""Reads a long context in overlapping windows, and merges their scores.

Every token takes its start and end logits from the window in which it lies furthest from an edge. One softmax then
covers the whole context, so answers from different windows compete, and a span may cross from one into the next.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

_WINDOWS_AT_ONCE = 8


class Embedded(NamedTuple):
    """The input vectors of contexts and questions. The masks are True at real tokens."""

    context: Tensor  # [B, context, D]
    question: Tensor  # [B, question, D]
    context_mask: Tensor
    question_mask: Tensor


class Pointers(NamedTuple):
    """What a reader computes for a window or a whole context."""

    logits: Tensor  # [B, context, 2], of each token as the start and as the end
    features: Tensor  # [B, F] for a critic


def window_step(room: int, overlap: int) -> int:
    """How far apart windows begin, if each holds `room` tokens. They never overlap by more than half."""
    return room - min(overlap, room // 2)


def count_windows(length: int, room: int, step: int) -> int:
    return 1 + max(0, -((room - length) // step))


def locate(position: Tensor, room: Tensor | int, step: Tensor | int, count: Tensor) -> tuple[Tensor, Tensor]:
    """Return the window that scores each position, and the position within that window."""
    window = ((position - (room - step) // 2) // step).clamp_min(0).minimum(count - 1)
    return window, position - window * step


def at_once(rows: int) -> int:
    """How many of a batch's windows are read together, so that a longer context takes little more memory."""
    return max(rows, _WINDOWS_AT_ONCE)


def with_null(logits: Tensor, nulls: Tensor, count: Tensor) -> Tensor:
    """Give the null token the lowest of its windows' logits [B, windows, 2], since any window may hold the answer."""
    is_real = torch.arange(nulls.shape[1], device=nulls.device) < count
    least = nulls.sum(-1).where(is_real, torch.inf).argmin(1)
    return torch.cat([nulls.take_along_dim(least[:, None, None], 1), logits[:, 1:]], 1)


def read_in_windows(
    read: Callable[[Embedded], Pointers], inputs: Embedded, size: int | None, overlap: int, abstains: bool
) -> Pointers:
    """Run a word reader on windows of `size` tokens. If it abstains, each window begins with the null token."""
    mask = inputs.context_mask
    rows, width = mask.shape
    if size is None or width <= size:
        return read(inputs)
    lead = int(abstains)
    room = size - lead
    step = window_step(room, overlap)
    most = count_windows(width - lead, room, step)
    positions = torch.arange(width, device=mask.device)
    firsts = lead + step * positions[:most]
    windows = F.pad(firsts[:, None] + positions[:room], (lead, 0))
    numbers = torch.arange(rows * most, device=mask.device).split(at_once(rows))
    found = [read(_windows_of(inputs, part // most, windows[part % most])) for part in numbers]
    logits, features = (torch.cat(column).unflatten(0, (rows, most)) for column in zip(*found, strict=True))

    count = 1 + (firsts[:-1] + room < mask.sum(1, keepdim=True)).sum(1, keepdim=True)
    window, place = locate((positions - lead).where(mask, 0), room, step, count)
    joined = logits.flatten(1, 2).take_along_dim((window * size + lead + place)[..., None], 1)
    if abstains:
        joined = with_null(joined, logits[:, :, 0], count)
    return Pointers(joined.where(mask[..., None], -torch.inf), features[:, 0])


def _windows_of(inputs: Embedded, rows: Tensor, positions: Tensor) -> Embedded:
    """Cut one window from each of those rows [n], at positions [n, size] that may run past the batch's width."""
    width = inputs.context.shape[1]
    at = (rows[:, None], positions.clamp_max(width - 1))
    # A short row's later windows go unused, but a softmax over nothing would make their gradient NaN.
    mask = F.pad((inputs.context_mask[at] & (positions < width))[:, 1:], (1, 0), value=True)
    return Embedded(inputs.context[at], inputs.question[rows], mask, inputs.question_mask[rows])
