"""An encoded split. It is held as flat tensors that can live on the device, so a batch is just row indices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

type Batch = dict[str, Tensor]
"""The tensors of some examples, by name. Each axis is padded, and has a mask called `<axis>_mask`."""


def id_table() -> defaultdict[str, int]:
    """Return a dictionary that gives each new string the next id. Ids start at 1, because 0 is padding."""
    return defaultdict(count(1).__next__)


@dataclass(frozen=True)
class Axis:
    """Sequences of varying length, stored end to end. Examples may share a sequence."""

    values: dict[str, Tensor]  # [positions, ...] each
    starts: Tensor  # [examples]
    lengths: Tensor  # [examples]
    # A length that few examples exceed. Setting it marks the axis as cheap, so it is padded to fewer widths.
    usual: int | None = None

    @classmethod
    def of(cls, lengths: Sequence[int] | np.ndarray, usual: int | None = None, **values: np.ndarray) -> "Axis":
        sizes = torch.as_tensor(lengths, dtype=torch.long)
        # Padding points at one spare position, which exists even when every sequence is empty.
        spared = {name: np.concatenate([v, np.zeros((1, *v.shape[1:]), v.dtype)]) for name, v in values.items()}
        return cls({name: torch.from_numpy(v) for name, v in spared.items()}, sizes.cumsum(0) - sizes, sizes, usual)

    def shared(self, owners: Sequence[int] | np.ndarray) -> "Axis":
        """Return the axis in which example i has the sequence `owners[i]`."""
        index = torch.as_tensor(owners, dtype=torch.long)
        return Axis(self.values, self.starts[index], self.lengths[index], self.usual)


@dataclass(frozen=True)
class Corpus:
    """The encoded examples of one split: sequences along axes, a value per example in columns, and shared tables."""

    axes: dict[str, Axis]  # the most expensive axis first
    columns: dict[str, Tensor] = field(default_factory=dict)  # [examples, ...] each
    tables: dict[str, Tensor] = field(default_factory=dict)  # handed to every batch whole
    notes: list[str] = field(default_factory=list)  # what the user should know about the encoding
    cut: int = 0  # how many examples had text that did not fit, which the model therefore never sees

    def __len__(self) -> int:
        return len(next(iter(self.axes.values())).lengths)

    def batch(self, rows: Tensor, widths: Sequence[int]) -> Batch:
        """Gather those rows.

        Each axis is padded with zeros to its width and gets `<axis>_mask`, True at real positions.
        """
        batch = {name: _widened(column[rows]) for name, column in self.columns.items()} | self.tables
        for (name, axis), width in zip(self.axes.items(), widths, strict=True):
            offsets = torch.arange(width, device=rows.device)
            mask = offsets < axis.lengths[rows, None]
            positions = (axis.starts[rows, None] + offsets).where(mask, -1)
            batch |= {key: _widened(values[positions]) for key, values in axis.values.items()}
            batch[f"{name}_mask"] = mask
        return batch

    def emptied(self, name: str) -> "Corpus":
        """Return the corpus in which every sequence along that axis is empty."""
        axis = self.axes[name]
        return replace(self, axes=self.axes | {name: replace(axis, lengths=torch.zeros_like(axis.lengths))})

    def to(self, device: torch.device) -> "Corpus":
        return self._map(lambda tensor: tensor.to(device))

    def save(self, path: Path) -> None:
        torch.save(vars(self) | {"axes": {name: vars(axis) for name, axis in self.axes.items()}}, path)

    @classmethod
    def load(cls, path: Path) -> "Corpus":
        fields = torch.load(path, weights_only=True, mmap=True)
        return cls(**fields | {"axes": {name: Axis(**axis) for name, axis in fields["axes"].items()}})

    def _map(self, function: Callable[[Tensor], Tensor]) -> "Corpus":
        def each(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
            return {name: function(tensor) for name, tensor in tensors.items()}

        axes = {n: Axis(each(a.values), function(a.starts), function(a.lengths), a.usual) for n, a in self.axes.items()}
        return Corpus(axes, each(self.columns), each(self.tables), self.notes, self.cut)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.long() if tensor.dtype == torch.int32 else tensor
