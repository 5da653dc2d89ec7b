"""Muon takes only matrices, so AdamW steps the other parameters, as Muon's authors advise."""

from collections.abc import Callable
from typing import Any, override

from torch import optim


class MuonWithAdamW(optim.Optimizer):
    """Muon gets the two-dimensional parameters of the first group. Both optimizers start from Muon's learning rate."""

    def __init__(self, groups: list[dict[str, Any]], build_muon: Callable[..., optim.Optimizer]) -> None:
        first, *others = groups
        muon = build_muon([first | {"params": [each for each in first["params"] if each.ndim == 2]}])
        others.append(first | {"params": [each for each in first["params"] if each.ndim != 2]})
        adamw = optim.AdamW(others, lr=muon.defaults["lr"], weight_decay=muon.defaults["weight_decay"])
        super().__init__(muon.param_groups + adamw.param_groups, muon.defaults)
        self._optimizers = muon, adamw

    @override
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        # Loading a state dict replaces this optimizer's state and groups, so they are handed on at every step.
        for optimizer, groups in zip(self._optimizers, (self.param_groups[:1], self.param_groups[1:]), strict=True):
            optimizer.state, optimizer.param_groups = self.state, groups
            optimizer.step()
