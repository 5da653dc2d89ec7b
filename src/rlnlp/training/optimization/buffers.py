"""Tensors that training changes without a gradient, such as BatchNorm's statistics or a baseline's running mean."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn


class Buffers:
    """A module's buffers that checkpoints hold. They are looked up at each use, since eager code may replace one."""

    def __init__(self, module: nn.Module) -> None:
        saved = module.state_dict().keys()
        paths = [name.rpartition(".") for name, _ in module.named_buffers() if name in saved]
        self._places = [(module.get_submodule(owner), name) for owner, _, name in paths]

    def tensors(self) -> list[Tensor]:
        return [getattr(owner, name) for owner, name in self._places]

    def floating(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors() if tensor.is_floating_point()]

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Undo what happens to them meanwhile."""
        originals = self.tensors()
        values = [tensor.clone() for tensor in originals]
        try:
            yield
        finally:
            for (owner, name), original, value in zip(self._places, originals, values, strict=True):
                setattr(owner, name, original.copy_(value))


@torch.no_grad()
def average_across_processes(tensors: Sequence[Tensor]) -> None:
    """In one exchange. Double precision leaves a value that all the processes share exactly as it is."""
    if not tensors:
        return
    flat = torch.cat([tensor.flatten().double() for tensor in tensors])
    distributed.all_reduce(flat)
    means = (flat / distributed.get_world_size()).split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_((mean if tensor.is_floating_point() else mean.round()).view_as(tensor))
