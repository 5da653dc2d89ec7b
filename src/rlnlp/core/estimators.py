"""Estimators decide which actions are looked at, and with what mass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.core.policies import Policy, Rollout


class Draw(NamedTuple):
    policy: Policy  # the distribution that the actions belong to
    rollout: Rollout
    mass: Tensor  # [B, A], summing to one per example
    on_policy: bool = True


class Estimator(ABC):
    @abstractmethod
    def __call__(self, policy: Policy) -> Draw: ...


@dataclass(frozen=True)
class Sampled(Estimator):
    """REINFORCE (Williams 1992): independent draws of equal mass."""

    samples: int = 1

    def __call__(self, policy: Policy) -> Draw:
        rollout = policy.sample(self.samples)
        return Draw(policy, rollout, torch.full_like(rollout.log_probs[..., 0], 1 / self.samples))


@dataclass(frozen=True)
class Exact(Estimator):
    """Every row of the policy's table, with its probability as its mass: a gradient with no sampling noise."""

    def __call__(self, policy: Policy) -> Draw:
        table = policy.table()
        return Draw(table, *table.rows())


@dataclass(frozen=True)
class Candidates(Estimator):
    """REFRESH (Narayan et al. 2018): one of the policy's candidates, drawn uniformly whatever the model thinks.

    Biased by design: this is cross-entropy weighted by reward, and not the gradient of the expected reward.
    """

    def __call__(self, policy: Policy) -> Draw:
        rollout = policy.candidates()
        examples, count, _ = rollout.log_probs.shape
        drawn = torch.randint(count, (examples, 1, 1), device=rollout.log_probs.device)
        rollout = Rollout(*(part.take_along_dim(drawn, 1) for part in rollout))
        return Draw(policy, rollout, torch.ones_like(rollout.log_probs[..., 0]), on_policy=False)
