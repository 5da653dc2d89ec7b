"""How noisy and how biased a method's gradient is, measured on one batch of a real model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.core.estimators import Exact
from rlnlp.core.method import Method
from rlnlp.core.policies import Policy, Reward, TablePolicy

# With fewer samples of unusual reward, the estimates miss most of the exact gradient and understate their variance.
_UNUSUAL_SAMPLES = 30
# The exact gradient's norm must be this many standard errors of the estimates' mean, or chance would pass for bias.
_STANDARD_ERRORS = 3


class GradientMoments(NamedTuple):
    """The mean and variance of `draws` independent estimates of one gradient."""

    mean: Tensor  # flat, over all parameters
    variance: float  # summed over all parameters
    draws: int

    def noise(self, exact: Tensor) -> float:
        """The variance over the exact gradient's squared norm."""
        return self.variance / float(exact.square().sum())

    def bias(self, exact: Tensor) -> float:
        """The mean's distance from the exact gradient, over that gradient's norm.

        A mean of few estimates is off by chance alone, so that part of the squared distance is subtracted.
        """
        squared = float((self.mean - exact).square().sum()) - self.variance / self.draws
        return (max(squared, 0.0) / float(exact.square().sum())) ** 0.5

    def resolves_bias(self, exact: Tensor) -> bool:
        return _STANDARD_ERRORS**2 * self.variance / self.draws <= float(exact.square().sum())


def measurable_gradient(
    policy: TablePolicy, reward: Reward, parameters: Sequence[Tensor], samples: int
) -> Tensor | None:
    """The exact gradient, or None if it is too small to measure against with so many samples of each example.

    It comes from the actions whose reward differs from the greedy action's, which a confident policy rarely samples.
    """
    rollout, mass = policy.rows()
    rewards = reward(rollout.outcomes)
    unusual = rewards != rewards.gather(1, mass.argmax(1, keepdim=True))
    if samples * float((mass * unusual).sum()) < _UNUSUAL_SAMPLES:
        return None
    exact = gradient(Method(estimator=Exact()), policy, reward, parameters)
    return exact if exact.any() else None


def gradient(
    method: Method, policy: Policy, reward: Reward, parameters: Sequence[Tensor], features: Tensor | None = None
) -> Tensor:
    """One flat gradient of the method's mean loss. The policy's graph is kept, and no `.grad` is touched."""
    loss = method(policy, reward, features=features).per_example.mean()
    parts = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts]).double()


def gradient_moments(
    method: Method,
    policy: Policy,
    reward: Reward,
    parameters: Sequence[Tensor],
    draws: int,
    features: Tensor | None = None,
) -> GradientMoments:
    """Mean and variance over fresh samples, by Welford's method, so that only two gradients are held at a time."""
    if draws < 2:
        raise ValueError("a variance needs at least two draws")
    mean = gradient(method, policy, reward, parameters, features)
    squares = mean.new_zeros(())
    for seen in range(2, draws + 1):
        deviation = gradient(method, policy, reward, parameters, features) - mean
        mean += deviation / seen
        squares += deviation.square().sum() * (seen - 1) / seen
    return GradientMoments(mean, float(squares) / (draws - 1), draws)
