"""Baselines turn rewards into advantages. One adds no bias if it does not depend on the action it is used for."""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from rlnlp.core.policies import Policy, Reward, Rollout
from rlnlp.core.shapes import check_shape


class Trial(NamedTuple):
    """What a baseline is given: the sampled actions and their rewards."""

    policy: Policy
    reward: Reward
    rollout: Rollout
    rewards: Tensor  # [B, A]
    features: Tensor | None = None  # [B, D], computed before any action was chosen


class Credit(NamedTuple):
    """What a baseline returns: the actions to reinforce and their advantages."""

    log_probs: Tensor  # [B, A, T] of the actions to reinforce
    advantages: Tensor  # [B, A]
    baseline: Tensor  # [B, A or 1]
    loss: Tensor | None = None  # [B], if the baseline itself learns


class Baseline(nn.Module):
    """The base class of baselines. A subclass implements `value`, and keeps any state in buffers."""

    # The rate for the baseline's own parameters. A fine-tuned policy's rate would be far too low for them.
    learning_rate = 0.01

    def value(self, trial: Trial) -> Tensor:
        """Return what to subtract from the rewards, with shape [B, A or 1]."""
        raise NotImplementedError

    def forward(self, trial: Trial) -> Credit:
        with torch.no_grad():
            baseline = self.value(trial)
        _check_value(baseline, trial, f"{type(self).__name__}.value")
        return Credit(trial.rollout.log_probs, trial.rewards - baseline, baseline)

    def observe(self, mean_reward: Tensor) -> None:
        """Called once for each batch, after its last update, with its mean reward. Change buffers in place."""


def checked_credit(baseline: Baseline, trial: Trial) -> Credit:
    """Call the baseline, and refuse a credit whose shapes do not fit the trial."""
    credit, source = Credit(*baseline(trial)), f"{type(baseline).__name__}.forward, in Credit"
    examples, samples = trial.rewards.shape
    steps = credit.log_probs.shape[-1]
    check_shape(credit.log_probs, f"{source}.log_probs,", "examples, samples, steps", (examples, samples, steps))
    check_shape(credit.advantages, f"{source}.advantages,", "examples, samples", (examples, samples))
    _check_value(credit.baseline, trial, f"{source}.baseline,")
    if credit.loss is not None:
        check_shape(credit.loss, f"{source}.loss,", "examples", (examples,))
    return credit


def _check_value(value: Tensor, trial: Trial, source: str) -> None:
    examples, samples = trial.rewards.shape
    check_shape(value, source, "examples, samples or 1", (examples, samples), (examples, 1))


class NoBaseline(Baseline):
    """Subtracts nothing, so each advantage is the reward itself."""

    @override
    def value(self, trial: Trial) -> Tensor:
        return torch.zeros_like(trial.rewards)


class MovingAverage(Baseline):
    """An EMA of the rewards of earlier batches. It is updated after use, so no sample is in its own baseline."""

    total: Tensor
    weight: Tensor

    def __init__(self, decay: float = 0.95) -> None:
        super().__init__()
        self.decay = decay
        self.register_buffer("total", torch.zeros(()))
        # Dividing by this weight is Adam's bias correction, which keeps early values from being too near zero.
        self.register_buffer("weight", torch.zeros(()))

    @override
    def value(self, trial: Trial) -> Tensor:
        return (self.total / self.weight.clamp_min(1e-12)).expand_as(trial.rewards)

    @override
    def observe(self, mean_reward: Tensor) -> None:
        self.total.mul_(self.decay).add_(mean_reward)
        self.weight.mul_(self.decay).add_(1)


class Learned(Baseline):
    """A critic, fitted to the rewards by squared error. Its loss does not reach the policy's network.

    It predicts the difference from the moving average of the rewards, which finds their level after one batch.
    Gradient steps alone would be slow to reach a level that is far from zero.
    """

    learning_rate = 0.001

    def __init__(self, features: int, hidden: int = 64) -> None:
        super().__init__()
        self.critic = nn.Sequential(
            nn.LayerNorm(features), nn.Linear(features, hidden), nn.Tanh(), nn.Linear(hidden, 1)
        )
        self.level: Baseline = MovingAverage(decay=0.8)

    def forward(self, trial: Trial) -> Credit:
        if trial.features is None:
            raise ValueError("the learned baseline needs features")
        estimate = self.level.value(trial) + self.critic(trial.features.detach()).to(trial.rewards.dtype)
        errors = trial.rewards - estimate
        return Credit(trial.rollout.log_probs, errors.detach(), estimate.detach(), errors.square().mean(1))

    @override
    def observe(self, mean_reward: Tensor) -> None:
        self.level.observe(mean_reward)


class SelfCritical(Baseline):
    """The greedy action's reward (Rennie et al. 2017; DCN+)."""

    @override
    def value(self, trial: Trial) -> Tensor:
        return trial.reward(trial.policy.greedy().outcomes)


class DynamicCritical(Baseline):
    """Reinforces the better of the sample and the greedy action by its margin (Hu et al. 2018). It is biased."""

    def forward(self, trial: Trial) -> Credit:
        greedy = trial.policy.greedy()
        greedy_rewards = trial.reward(greedy.outcomes)
        margins = trial.rewards - greedy_rewards
        # Whole actions are compared, because the two need not have the same number of steps.
        log_probs = trial.rollout.log_probs.sum(-1).where(margins > 0, greedy.log_probs.sum(-1))
        return Credit(log_probs[..., None], margins.abs(), trial.rewards.minimum(greedy_rewards))


class LeaveOneOut(Baseline):
    """The mean reward of the example's other samples (Kool et al. 2019)."""

    @override
    def value(self, trial: Trial) -> Tensor:
        samples = trial.rewards.shape[1]
        return trial.rewards - _centred(trial.rewards) * samples / (samples - 1)


class GroupNormalized(Baseline):
    """Rewards standardised among the example's samples, as in GRPO (Shao et al. 2024). It is biased."""

    def __init__(self, epsilon: float = 1e-4) -> None:
        super().__init__()
        self.epsilon = epsilon

    def forward(self, trial: Trial) -> Credit:
        centred = _centred(trial.rewards)
        advantages = centred / (centred.std(1, keepdim=True) + self.epsilon)
        return Credit(trial.rollout.log_probs, advantages, trial.rewards - centred)


class Expected(Baseline):
    """The exact mean reward over the policy's table."""

    @override
    def value(self, trial: Trial) -> Tensor:
        rollout, mass = trial.policy.table().rows()
        # The masses sum to one only up to rounding. Averaging differences makes a tie exactly zero.
        origin = trial.rewards[:, :1]
        return origin + (mass * (trial.reward(rollout.outcomes) - origin)).sum(1, keepdim=True)


def _centred(rewards: Tensor) -> Tensor:
    """The rewards minus their example's mean. Taking differences first makes a tie exactly zero."""
    if rewards.shape[1] < 2:
        raise ValueError("this baseline needs at least two samples per example")
    differences = rewards - rewards[:, :1]
    return differences - differences.mean(1, keepdim=True)
