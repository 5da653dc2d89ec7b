"""Estimators decide which actions are looked at, and with what mass."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.core.policies import Policy, Rollout, TablePolicy


class Draw(NamedTuple):
    policy: Policy  # the distribution that the actions belong to
    rollout: Rollout
    mass: Tensor  # [B, A], summing to one per example
    on_policy: bool = True


def equal_masses(policy: Policy, rollout: Rollout) -> Draw:
    return Draw(policy, rollout, torch.full_like(rollout.log_probs[..., 0], 1 / rollout.log_probs.shape[1]))


class Estimator(ABC):
    @abstractmethod
    def __call__(self, policy: Policy) -> Draw: ...


@dataclass(frozen=True)
class Sampled(Estimator):
    """REINFORCE (Williams 1992): independent draws of equal mass."""

    samples: int = 1

    def __call__(self, policy: Policy) -> Draw:
        return equal_masses(policy, policy.sample(self.samples))


@dataclass(frozen=True)
class Clipped(Sampled):
    """PPO (Schulman et al. 2017): one draw serves several updates. Biased by design, from the second update on."""

    updates: int = 4
    clip: float = 0.2

    def weights(self, advantages: Tensor, log_ratios: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's advantage x ratio, and where the clip binds, which makes that zero."""
        ratios = log_ratios.exp()
        binds = (ratios - 1) * advantages.sign() > self.clip
        return (advantages * ratios).where(~binds, 0), binds


@dataclass(frozen=True)
class TopK(Estimator):
    """Draws among the table's k likeliest rows but the first, so never the greedy one (Hu et al. 2018). Biased."""

    samples: int = 1
    k: int = 10

    def __call__(self, policy: Policy) -> Draw:
        table = policy.table()
        logits = table.logits.detach()
        greedy = logits.argmax(1, keepdim=True)  # of tied rows, `topk` may put another first
        others, rows = logits.scatter(1, greedy, -torch.inf).topk(min(self.k - 1, logits.shape[1]))
        allowed = ~others.isneginf()
        drawn = TablePolicy(others, allowed, rows.where(allowed, greedy)[..., None]).sample(self.samples).outcomes
        return equal_masses(table, table.score(drawn))._replace(on_policy=False)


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
    The task finds the candidates beforehand: they are the `k` best subsets of the `p` best items.
    """

    p: int = 10
    k: int = 5

    def __call__(self, policy: Policy) -> Draw:
        rollout = policy.candidates()
        examples, count, _ = rollout.log_probs.shape
        drawn = torch.randint(count, (examples, 1, 1), device=rollout.log_probs.device)
        rollout = Rollout(*(part.take_along_dim(drawn, 1) for part in rollout))
        return Draw(policy, rollout, torch.ones_like(rollout.log_probs[..., 0]), on_policy=False)
