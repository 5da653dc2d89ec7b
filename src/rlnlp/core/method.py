"""An objective, an estimator and a baseline, put together: policy and reward in, loss out."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlnlp.core.baselines import Baseline, Credit, DynamicCritical, NoBaseline, Trial, checked_credit
from rlnlp.core.estimators import Candidates, Clipped, Draw, Estimator, Exact, Sampled, equal_masses
from rlnlp.core.loss import Term, policy_gradient_loss
from rlnlp.core.objectives import Objective, Reinforcement
from rlnlp.core.policies import Policy, Reward, Rollout
from rlnlp.core.rewards import WeightedSum
from rlnlp.core.shapes import check_shape
from rlnlp.core.turns import by_turn, split, turn_masses


class Loss(NamedTuple):
    per_example: Tensor  # [B]; minimise its mean
    series: dict[str, Tensor]  # [B] each, detached, causes before their effects


class Experience(NamedTuple):
    """What `Method.collect` drew and found."""

    tensors: dict[str, Tensor]
    series: dict[str, Tensor]

    def copy_(self, other: "Experience") -> None:
        for own, given in zip(self, other, strict=True):
            for name, tensor in own.items():
                tensor.copy_(given[name])


class Method(nn.Module):
    """By default, REINFORCE with one sample. Optimise its `parameter_groups` too, and call `after_update`."""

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
        if isinstance(self.estimator, Clipped) and isinstance(self.baseline, DynamicCritical):
            raise ValueError("the clipped estimator has no ratio for the greedy action that this baseline reinforces")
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
        experience: Experience | None = None,
        divergence: Term | None = None,
    ) -> Loss:
        """`supervised` is the task's own loss [B], `features` feed a critic, and `reference` anchors the KL term.

        If the policy has dropout, give the `divergence` of a pass without it, in place of `reference`.
        """
        terms: dict[str, Term] = {}
        series: dict[str, Tensor] = {}
        extras: list[Tensor] = []
        if "supervised" in self.objective.terms:
            if supervised is None:
                raise ValueError(f"{type(self.objective).__name__} needs the supervised loss")
            terms["supervised"] = Term(supervised, supervised.detach())
            series["loss/supervised"] = supervised.detach()
        if "rl" in self.objective.terms or self.entropy or self.kl:
            if experience is None:
                draw = self.estimator(policy)
            else:
                draw = equal_masses(policy, policy.score(experience.tensors["choices"]))
            extras += self._regularisers(draw, reference, divergence, series)
            if "rl" in self.objective.terms:
                terms["rl"], critic_losses = self._reinforcement(draw, reward, features, experience, series)
                extras += critic_losses
        loss = sum(extras, self.objective(**terms))
        series |= {name: value.expand_as(loss) for name, value in self.objective.series().items()}
        return Loss(loss, series)

    def divergence(self, policy: Policy, reference: Policy) -> Term:
        """KL(policy || reference), from a draw of its own."""
        draw = self.estimator(policy)
        return draw.policy.divergence(_own_samples(draw), reference)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """An optimizer's groups: the learned loss weights at the network's rate, then the critic at its own."""
        return [
            {"params": list(self.objective.parameters()), "weight_decay": 0.0},
            {"params": list(self.baseline.parameters()), "weight_decay": 0.0, "lr": self.baseline.learning_rate},
        ]

    @torch.no_grad()
    def after_update(self, mean_reward: Tensor | None) -> None:
        """Call it after each update. Where a batch serves several, give its mean reward only after the last."""
        self.objective.constrain()
        if mean_reward is not None:
            self.baseline.observe(mean_reward)

    @torch.no_grad()
    def collect(self, policy: Policy, reward: Reward, features: Tensor | None = None) -> Experience:
        """Draw and judge actions once, for `forward` to learn from several times under the clipped estimator."""
        draw = self.estimator(policy)
        rewards, credit, series = self._judge(draw, reward, features)
        kept = {"choices": draw.rollout.choices, "log_probs": credit.log_probs, "advantages": credit.advantages}
        return Experience(kept | {"rewards": rewards}, series)

    def _judge(self, draw: Draw, reward: Reward, features: Tensor | None) -> tuple[Tensor, Credit, dict[str, Tensor]]:
        """The rewards, each turn's credit, and their series. With several turns, these show the mean per turn."""
        outcomes, turns = draw.rollout.outcomes, draw.policy.turns
        rewards, parts = reward.itemised(outcomes) if isinstance(reward, WeightedSum) else (reward(outcomes), {})
        rewards = _checked(rewards, outcomes, draw)
        credit = self._credit(draw, reward, rewards, features)

        def mean(values: Tensor) -> Tensor:
            return (draw.mass * values.reshape(*values.shape[:2], -1).to(draw.mass.dtype).mean(2)).sum(1)

        series = {f"reward/{name}": mean(part) for name, part in parts.items() if len(parts) > 1}
        series["reward"] = mean(rewards)
        for name, values in {"baseline": credit.baseline, "advantage": credit.advantages}.items():
            each_turn = values.unflatten(0, (-1, turns)).movedim(1, 2)
            # Without a discount, the first turn's mean to go is already that of the whole action.
            series[name] = mean(each_turn[..., 0] if draw.policy.discount == 1 else each_turn)
        weights = turn_masses(draw.mass, draw.policy) * credit.advantages
        series["zero_advantage"] = (weights == 0).reshape(len(rewards), -1).all(1).to(weights.dtype)
        if draw.on_policy and rewards.shape[1] > 1:
            series["tied_rewards"] = _tied(rewards, draw.mass).to(weights.dtype)
        # The shortfall does not depend on the baseline, so neither do weights that are learned from it.
        series["loss/rl"] = (self.best_reward - series["reward"]).clamp_min(0)
        return rewards, credit, series

    def _credit(self, draw: Draw, reward: Reward, rewards: Tensor, features: Tensor | None) -> Credit:
        def checked(outcomes: Tensor) -> Tensor:
            return _checked(reward(outcomes), outcomes, draw)

        return checked_credit(self.baseline, by_turn(Trial(draw.policy, checked, draw.rollout, rewards, features)))

    def _reinforcement(
        self,
        draw: Draw,
        reward: Reward,
        features: Tensor | None,
        experience: Experience | None,
        series: dict[str, Tensor],
    ) -> tuple[Term, list[Tensor]]:
        turns = draw.policy.turns
        if experience is None:
            _, (log_probs, advantages, _, critic_loss), judged = self._judge(draw, reward, features)
            weights = advantages[..., None]
        else:
            if not isinstance(self.estimator, Clipped):
                raise ValueError("only the clipped estimator can learn from earlier draws")
            kept, log_probs = experience.tensors, split(draw.rollout.log_probs, turns)
            log_ratios = log_probs.detach() - kept["log_probs"]
            weights, binds = self.estimator.weights(kept["advantages"][..., None], log_ratios)
            steps = (kept["log_probs"] != 0).reshape(len(draw.mass), -1).sum(1).clamp_min(1)
            judged = experience.series | {"clipped": binds.reshape(len(draw.mass), -1).sum(1) / steps}
            learns = any(True for _ in self.baseline.parameters())
            critic_loss = self._credit(draw, reward, kept["rewards"], features).loss if learns else None
        series |= judged
        surrogate = policy_gradient_loss(turn_masses(draw.mass, draw.policy)[..., None] * weights, log_probs)
        term = Term(surrogate.view(-1, turns).sum(1), series["loss/rl"])
        if critic_loss is None:
            return term, []
        critic_loss = critic_loss.view(-1, turns).mean(1)
        series["loss/critic"] = critic_loss.detach()
        return term, [critic_loss]

    def _regularisers(
        self, draw: Draw, reference: Policy | None, divergence: Term | None, series: dict[str, Tensor]
    ) -> list[Tensor]:
        own = _own_samples(draw)
        entropy = draw.policy.entropy(own)
        series["entropy"] = entropy.value
        losses = [-self.entropy * entropy.surrogate] if self.entropy else []
        if self.kl:
            if divergence is None:
                if reference is None:
                    raise ValueError("the KL term needs a reference policy")
                divergence = draw.policy.divergence(own, reference)
            series["loss/kl"] = divergence.value
            losses.append(self.kl * divergence.surrogate)
        return losses


def _own_samples(draw: Draw) -> Rollout:
    return draw.rollout if draw.on_policy else draw.policy.sample(1)


def _tied(rewards: Tensor, mass: Tensor) -> Tensor:
    """[B] whether all the actions with any mass earned the same, at every turn."""
    rewards = rewards.reshape(*mass.shape, -1)
    likeliest = rewards.take_along_dim(mass.argmax(1)[:, None, None], 1)
    return ((rewards == likeliest).all(2) | (mass == 0)).all(1)


def _checked(rewards: Tensor, outcomes: Tensor, draw: Draw) -> Tensor:
    """The rewards as constants of the policy's precision."""
    if draw.policy.turns > 1:
        check_shape(rewards, "The reward", "examples, actions, turns", (*outcomes.shape[:2], draw.policy.turns))
    else:
        check_shape(rewards, "The reward", "examples, actions", tuple(outcomes.shape[:2]))
    return rewards.detach().to(draw.mass.dtype)
