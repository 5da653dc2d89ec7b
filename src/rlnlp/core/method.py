"""An objective, an estimator and a baseline, put together: policy and reward in, loss out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rlnlp.core.baselines import Baseline, NoBaseline, Trial
from rlnlp.core.estimators import Candidates, Draw, Estimator, Exact, Sampled
from rlnlp.core.loss import Term, policy_gradient_loss
from rlnlp.core.objectives import Objective, Reinforcement
from rlnlp.core.policies import Policy, Reward


class Loss(NamedTuple):
    per_example: Tensor  # [B]; minimise its mean
    series: dict[str, Tensor]  # [B] each, detached, causes before their effects


class Method(nn.Module):
    """By default, REINFORCE with one sample. Optimise its parameters too, and call `after_update` after each step."""

    def __init__(
        self,
        objective: Objective | None = None,
        estimator: Estimator | None = None,
        baseline: Baseline | None = None,
        *,
        entropy: float = 0.0,
        kl: float = 0.0,
        best_reward: float = 1.0,
    ) -> None:
        super().__init__()
        self.objective = objective or Reinforcement()
        self.estimator = estimator or Sampled()
        self.baseline = baseline or NoBaseline()
        if isinstance(self.estimator, Exact | Candidates) and not isinstance(self.baseline, NoBaseline):
            raise ValueError(f"the {type(self.estimator).__name__.lower()} estimator takes no baseline")
        self.entropy = entropy
        self.kl = kl
        self.best_reward = best_reward

    def forward(
        self,
        policy: Policy,
        reward: Reward,
        *,
        supervised: Tensor | None = None,
        features: Tensor | None = None,
        reference: Policy | None = None,
    ) -> Loss:
        """`supervised` is the task's own loss [B], `features` feed a critic, and `reference` anchors the KL term."""
        terms: dict[str, Term] = {}
        series: dict[str, Tensor] = {}
        extras: list[Tensor] = []
        if "supervised" in self.objective.terms:
            if supervised is None:
                raise ValueError(f"{type(self.objective).__name__} needs the supervised loss")
            terms["supervised"] = Term(supervised, supervised.detach())
            series["loss/supervised"] = supervised.detach()
        if "rl" in self.objective.terms or self.entropy or self.kl:
            draw = self.estimator(policy)
            extras += self._regularisers(draw, reference, series)
            if "rl" in self.objective.terms:
                terms["rl"], critic_losses = self._reinforcement(draw, reward, features, series)
                extras += critic_losses
        loss = sum(extras, self.objective(**terms))
        series |= {name: value.expand_as(loss) for name, value in self.objective.series().items()}
        return Loss(loss, series)

    @torch.no_grad()
    def after_update(self, mean_reward: Tensor | None) -> None:
        self.objective.constrain()
        if mean_reward is not None:
            self.baseline.observe(mean_reward)

    def _reinforcement(
        self, draw: Draw, reward: Reward, features: Tensor | None, series: dict[str, Tensor]
    ) -> tuple[Term, list[Tensor]]:
        reward = _checked(reward, draw.mass.dtype)
        rewards = reward(draw.rollout.outcomes)
        credit = self.baseline(Trial(draw.policy, reward, draw.rollout, rewards, features))
        weights = draw.mass * credit.advantages
        series["reward"] = (draw.mass * rewards).sum(1)
        series["baseline"] = (draw.mass * credit.baseline).sum(1)
        series["advantage"] = weights.sum(1)
        series["zero_advantage"] = (weights == 0).all(1).to(weights.dtype)
        # The shortfall does not depend on the baseline, so neither do weights that are learned from it.
        series["loss/rl"] = (self.best_reward - series["reward"]).clamp_min(0)
        term = Term(policy_gradient_loss(weights[..., None], credit.log_probs), series["loss/rl"])
        if credit.loss is None:
            return term, []
        series["loss/critic"] = credit.loss.detach()
        return term, [credit.loss]

    def _regularisers(self, draw: Draw, reference: Policy | None, series: dict[str, Tensor]) -> list[Tensor]:
        own = draw.rollout if draw.on_policy else draw.policy.sample(1)
        entropy = draw.policy.entropy(own)
        series["entropy"] = entropy.value
        losses = [-self.entropy * entropy.surrogate] if self.entropy else []
        if self.kl:
            if reference is None:
                raise ValueError("the KL term needs a reference policy")
            divergence = draw.policy.divergence(own, reference)
            series["loss/kl"] = divergence.value
            losses.append(self.kl * divergence.surrogate)
        return losses


def _checked(reward: Reward, dtype: torch.dtype) -> Reward:
    """The reward as constants of the policy's precision. A wrong shape would broadcast to a wrong gradient."""

    def checked(outcomes: Tensor) -> Tensor:
        rewards = reward(outcomes)
        if rewards.shape != outcomes.shape[:2]:
            raise ValueError(f"the reward must return shape {tuple(outcomes.shape[:2])}, not {tuple(rewards.shape)}")
        return rewards.detach().to(dtype)

    return checked
