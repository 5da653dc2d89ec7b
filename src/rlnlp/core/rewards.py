"""A weighted sum of rewards."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from rlnlp.core.policies import Reward


@dataclass(frozen=True)
class WeightedSum:
    """A reward made of named parts, each with a weight. A `Method` logs each part without its weight."""

    parts: Mapping[str, tuple[float, Reward]]

    def __call__(self, outcomes: Tensor) -> Tensor:
        return self.itemised(outcomes)[0]

    def itemised(self, outcomes: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the sum, and the unweighted value of each part."""
        values = {name: part(outcomes) for name, (_, part) in self.parts.items()}
        first, *others = (weight * values[name] for name, (weight, _) in self.parts.items())
        return sum(others, first), values
