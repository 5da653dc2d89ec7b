"""A method combines an objective, an estimator and a baseline, to turn a policy and a reward into a loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rlnlp.core.baselines import Baseline, Credit, DynamicCritical, NoBaseline, Trial, checked_credit
from rlnlp.core.estimators import Candidates, Clipped, Draw, Estimator, Exact, Sampled, equal_masses
from rlnlp.core.loss import Term
from rlnlp.core.objectives import Objective, Reinforcement
from rlnlp.core.policies import Policy, Reward, Rollout
from rlnlp.core.rewards import WeightedSum
from rlnlp.core.shapes import ShapeError, check_shape
from rlnlp.core.turns import by_turn, split, turn_masses


class Loss(NamedTuple):
    """What a `Method` returns: the loss, and the metrics to log."""

    per_example: Tensor  # [B]; minimise its mean
    series: dict[str, Tensor]  # the metrics, each [B] and detached, in the order in which they were computed


class Experience(NamedTuple):
    """The samples that `Method.collect` took, with their rewards, advantages and metrics."""

    tensors: dict[str, Tensor]
    series: dict[str, Tensor]

    def copy_(self, other: "Experience") -> None:
        for own, given in zip(self, other, strict=True):
            for name, tensor in own.items():
                tensor.copy_(given[name])


class Method(nn.Module):
    """Computes the loss of a policy under a reward. The default is REINFORCE with one sample.

    In your own loop, give its `parameter_groups` to the optimizer too, and call `after_update` after each step.
    """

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
        """Compute the loss. `supervised` is the task's own loss [B], and `features` are the input of a critic.

        `reference` is the reference policy of the KL term.
        If the policy has dropout, give the `divergence` of a pass without it, in place of `reference`.
        """
        terms: dict[str, Term] = {}
        metrics: dict[str, Tensor] = {}
        extras: list[Tensor] = []
        if "supervised" in self.objective.terms:
            if supervised is None:
                raise ValueError(f"{type(self.objective).__name__} needs the supervised loss")
            terms["supervised"] = Term(supervised, supervised.detach())
            metrics["loss/supervised"] = supervised.detach()
        if "rl" in self.objective.terms or self.entropy or self.kl:
            if experience is None:
                draw = self._draw(policy)
            else:
                draw = equal_masses(policy, policy.score(experience.tensors["choices"]))
            extras += self._regularisers(draw, reference, divergence, metrics)
            if "rl" in self.objective.terms:
                terms["rl"], critic_losses = self._reinforcement(draw, reward, features, experience, metrics)
                extras += critic_losses
        loss = sum(extras, self._blend(terms))
        metrics |= {name: value.expand_as(loss) for name, value in self.objective.series().items()}
        return Loss(loss, metrics)

    def divergence(self, policy: Policy, reference: Policy) -> Term:
        """KL(policy || reference), estimated from fresh samples."""
        draw = self._draw(policy)
        return draw.policy.divergence(_own_samples(draw), reference)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Groups for an optimizer: the objective's parameters at the network's rate, then the critic's at its own."""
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
        """Sample and score actions once, so that `forward` can learn from them several times, as in PPO."""
        draw = self._draw(policy)
        rewards, credit, metrics = self._score(draw, reward, features)
        kept = {"choices": draw.rollout.choices, "log_probs": credit.log_probs, "advantages": credit.advantages}
        return Experience(kept | {"rewards": rewards}, metrics)

    def _draw(self, policy: Policy) -> Draw:
        draw, source = self.estimator(policy), f"{type(self.estimator).__name__}.__call__"
        if not isinstance(draw, Draw):
            raise ShapeError(f"{source} must return a Draw, not a {type(draw).__name__}.")
        check_shape(draw.mass, f"{source}, in Draw.mass,", "examples, actions", tuple(draw.rollout.log_probs.shape[:2]))
        return draw

    def _blend(self, terms: dict[str, Term]) -> Tensor:
        loss, examples = self.objective(**terms), tuple(next(iter(terms.values())).surrogate.shape)
        check_shape(loss, f"{type(self.objective).__name__}.forward", "examples", examples)
        return loss

    def _score(self, draw: Draw, reward: Reward, features: Tensor | None) -> tuple[Tensor, Credit, dict[str, Tensor]]:
        """Return the rewards, each turn's credit and their metrics. With several turns, a metric is their mean."""
        outcomes, turns = draw.rollout.outcomes, draw.policy.turns
        rewards, parts = reward.itemised(outcomes) if isinstance(reward, WeightedSum) else (reward(outcomes), {})
        rewards = _checked(rewards, outcomes, draw)
        credit = self._credit(draw, reward, rewards, features)

        def mean(values: Tensor) -> Tensor:
            return (draw.mass * values.reshape(*values.shape[:2], -1).to(draw.mass.dtype).mean(2)).sum(1)

        metrics = {f"reward/{name}": mean(part) for name, part in parts.items() if len(parts) > 1}
        metrics["reward"] = mean(rewards)
        for name, values in {"baseline": credit.baseline, "advantage": credit.advantages}.items():
            each_turn = values.unflatten(0, (-1, turns)).movedim(1, 2)
            # Without a discount, the first turn's mean reward-to-go is already the mean over the whole action.
            metrics[name] = mean(each_turn[..., 0] if draw.policy.discount == 1 else each_turn)
        weights = turn_masses(draw.mass, draw.policy) * credit.advantages
        metrics["zero_advantage"] = (weights == 0).reshape(len(rewards), -1).all(1).to(weights.dtype)
        if draw.on_policy and rewards.shape[1] > 1:
            metrics["tied_rewards"] = _tied(rewards, draw.mass).to(weights.dtype)
        # The shortfall does not depend on the baseline, so neither do weights that are learned from it.
        metrics["loss/rl"] = (self.best_reward - metrics["reward"]).clamp_min(0)
        return rewards, credit, metrics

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
        metrics: dict[str, Tensor],
    ) -> tuple[Term, list[Tensor]]:
        turns = draw.policy.turns
        if experience is None:
            _, (log_probs, advantages, _, critic_loss), found = self._score(draw, reward, features)
            weights = advantages[..., None]
        else:
            if not isinstance(self.estimator, Clipped):
                raise ValueError("only the clipped estimator can learn from earlier samples")
            kept, log_probs = experience.tensors, split(draw.rollout.log_probs, turns)
            log_ratios = log_probs.detach() - kept["log_probs"]
            weights, is_clipped = self.estimator.weights(kept["advantages"][..., None], log_ratios)
            steps = (kept["log_probs"] != 0).reshape(len(draw.mass), -1).sum(1).clamp_min(1)
            found = experience.series | {"clipped": is_clipped.reshape(len(draw.mass), -1).sum(1) / steps}
            learns = any(True for _ in self.baseline.parameters())
            critic_loss = self._credit(draw, reward, kept["rewards"], features).loss if learns else None
        metrics |= found
        surrogate = self.estimator.loss(turn_masses(draw.mass, draw.policy)[..., None] * weights, log_probs)
        check_shape(surrogate, f"{type(self.estimator).__name__}.loss", "examples", (len(log_probs),))
        term = Term(surrogate.view(-1, turns).sum(1), metrics["loss/rl"])
        if critic_loss is None:
            return term, []
        critic_loss = critic_loss.view(-1, turns).mean(1)
        metrics["loss/critic"] = critic_loss.detach()
        return term, [critic_loss]

    def _regularisers(
        self, draw: Draw, reference: Policy | None, divergence: Term | None, metrics: dict[str, Tensor]
    ) -> list[Tensor]:
        own = _own_samples(draw)
        entropy = draw.policy.entropy(own)
        metrics["entropy"] = entropy.value
        losses = [-self.entropy * entropy.surrogate] if self.entropy else []
        if self.kl:
            if divergence is None:
                if reference is None:
                    raise ValueError("the KL term needs a reference policy")
                divergence = draw.policy.divergence(own, reference)
            metrics["loss/kl"] = divergence.value
            losses.append(self.kl * divergence.surrogate)
        return losses


def _own_samples(draw: Draw) -> Rollout:
    return draw.rollout if draw.on_policy else draw.policy.sample(1)


def _tied(rewards: Tensor, mass: Tensor) -> Tensor:
    """For each example, whether all the actions with any mass earned the same reward at every turn."""
    rewards = rewards.reshape(*mass.shape, -1)
    greedy = rewards.take_along_dim(mass.argmax(1)[:, None, None], 1)
    return ((rewards == greedy).all(2) | (mass == 0)).all(1)


def _checked(rewards: Tensor, outcomes: Tensor, draw: Draw) -> Tensor:
    """Check the rewards' shape, and return them detached and in the policy's precision."""
    if draw.policy.turns > 1:
        check_shape(rewards, "The reward", "examples, actions, turns", (*outcomes.shape[:2], draw.policy.turns))
    else:
        check_shape(rewards, "The reward", "examples, actions", tuple(outcomes.shape[:2]))
    return rewards.detach().to(draw.mass.dtype)
