"""Objectives blend the task's supervised loss with the policy-gradient term."""

from typing import override

import torch
from torch import Tensor, nn

from rlnlp.core.loss import Term


class Objective(nn.Module):
    """The base class of objectives.

    A subclass lists the terms that it needs in `terms`. Its `forward` takes each as a `Term` under that name, and
    returns the losses [B].
    """

    terms: tuple[str, ...] = ("supervised", "rl")

    def series(self) -> dict[str, Tensor]:
        """Return the objective's own scalar metrics, by the names under which they are logged."""
        return {}

    def anneal(self, done: float) -> None:
        """Called before each update with the share of the stage that is over. Change buffers in place."""

    def constrain(self) -> None:
        """Called after each update, to keep parameters in range."""


class Supervised(Objective):
    """The task's supervised loss alone."""

    terms = ("supervised",)

    def forward(self, supervised: Term) -> Tensor:
        return supervised.surrogate


class Reinforcement(Objective):
    """The policy-gradient loss alone."""

    terms = ("rl",)

    def forward(self, rl: Term) -> Tensor:
        return rl.surrogate


class Mixed(Objective):
    """(1 - rl_weight) x supervised + rl_weight x RL."""

    def __init__(self, rl_weight: float = 0.5) -> None:
        super().__init__()
        self.rl_weight = rl_weight

    def forward(self, supervised: Term, rl: Term) -> Tensor:
        return (1 - self.rl_weight) * supervised.surrogate + self.rl_weight * rl.surrogate


class Mixer(Objective):
    """Cross-entropy on the reference's first `prefix` steps, and RL on the rest (Ranzato et al. 2016).

    The task reads `prefix` to build both terms. It falls from `handover` to zero at an even pace over the stage.
    """

    prefix: Tensor

    def __init__(self, handover: int = 8) -> None:
        super().__init__()
        self.handover = handover
        self.register_buffer("prefix", torch.tensor(handover))

    def forward(self, supervised: Term, rl: Term) -> Tensor:
        return supervised.surrogate + rl.surrogate

    @override
    def series(self) -> dict[str, Tensor]:
        return {"prefix": self.prefix.float()}

    @override
    def anneal(self, done: float) -> None:
        self.prefix.fill_(max(0, self.handover - int(done * (self.handover + 1))))


class Uncertainty(Objective):
    """Learned weights, L / (2 sigma^2) + log sigma^2 for each term (Kendall et al. 2018, as used by DCN+).

    The sigmas see each term's value. The RL surrogate is usually negative, and would send its sigma to zero.
    """

    def __init__(self, limit: float = 3.0) -> None:
        super().__init__()
        self.limit = limit
        self.log_variances = nn.Parameter(torch.zeros(2))

    def forward(self, supervised: Term, rl: Term) -> Tensor:
        losses = torch.stack([term.surrogate - term.surrogate.detach() + term.value for term in (supervised, rl)], 1)
        return (self._weights() * losses + self.log_variances).sum(1)

    @override
    def series(self) -> dict[str, Tensor]:
        return {f"weight/{name}": weight for name, weight in zip(self.terms, self._weights().detach(), strict=True)}

    @override
    def constrain(self) -> None:
        # Clamping here and not in `forward` leaves a gradient at the limits, so a weight can come back.
        self.log_variances.data.clamp_(-self.limit, self.limit)

    def _weights(self) -> Tensor:
        return torch.exp(-self.log_variances) / 2
