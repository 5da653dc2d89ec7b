"""How noisy and how biased a method's gradient is, measured on one batch of a real model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.core.method import Method
from rlnlp.core.policies import Policy, Reward


class GradientMoments(NamedTuple):
    mean: Tensor  # flat, over all parameters
    variance: float  # summed over all parameters
    draws: int

    def noise(self, exact: Tensor) -> float:
        """The variance over the exact gradient's squared norm."""
        return self.variance / float(exact.square().sum())

    def bias(self, exact: Tensor) -> float:
        """The mean's distance from the exact gradient, over that gradient's norm.

        A mean of few draws is off by chance alone; that part of the squared distance is taken out.
        """
        squared = float((self.mean - exact).square().sum()) - self.variance / self.draws
        return (max(squared, 0.0) / float(exact.square().sum())) ** 0.5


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
