"""Trainable parameters as views of one tensor, so that clipping, reducing and averaging each take one kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import torch
from torch import Tensor, nn

from rlnlp.training.optimization.buffers import Buffers

# Fast matrix kernels need their operands to start on a boundary.
_ALIGNMENT = 64


class FlatWeights:
    """Build it once the parameters are on their device. `buffers` are averaged with them."""

    def __init__(self, *groups: Sequence[nn.Parameter], buffers: Buffers) -> None:
        self.parameters = [parameter for group in groups for parameter in group]
        offsets = [0, *accumulate(-(-p.numel() // _ALIGNMENT) * _ALIGNMENT for p in self.parameters)]
        self.values = self.parameters[0].new_zeros(offsets[-1])
        self.gradient = torch.zeros_like(self.values)
        self._gradients = []
        for parameter, offset in zip(self.parameters, offsets, strict=False):
            own = slice(offset, offset + parameter.numel())
            parameter.data = self.values[own].view_as(parameter).copy_(parameter.data)
            self._gradients.append(self.gradient[own].view_as(parameter))
        self.buffers = buffers
        self.average = self.values.clone()
        self._averages = [self.average, *(buffer.clone() for buffer in buffers.floating())]
        # What the optimiser steps: one tensor for each group.
        self.groups = []
        edges = [offsets[count] for count in accumulate(map(len, groups), initial=0)]
        for first, last in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            self.groups.append(nn.Parameter(self.values[first:last]))
            self.groups[-1].grad = self.gradient[first:last]

    def add_gradient_of(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch._foreach_add_(self._gradients, [part.contiguous() for part in parts])

    def restart_average(self) -> None:
        torch._foreach_copy_(self._averages, self._current())

    def move_average(self, share: Tensor) -> None:
        self.average.lerp_(self.values, share)
        for average, buffer in zip(self._averages[1:], self.buffers.floating(), strict=True):
            # A constant is left alone, since interpolating a mask's infinities would give NaN.
            average.copy_(average.where(average == buffer, average.lerp(buffer, share.to(buffer.dtype))))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the running average in the parameters' place for a while."""
        current = [tensor.clone() for tensor in self._current()]
        torch._foreach_copy_(self._current(), self._averages)
        try:
            yield
        finally:
            torch._foreach_copy_(self._current(), current)

    def _current(self) -> list[Tensor]:
        return [self.values, *self.buffers.floating()]
