"""The one policy-gradient formula."""

from typing import NamedTuple

import torch
from torch import Tensor


class Term(NamedTuple):
    """One term of a loss, per example. A policy gradient's surrogate has no meaningful value, hence the pair."""

    surrogate: Tensor  # [B], for the gradient
    value: Tensor  # [B], never negative; for logs and learned loss weights


def policy_gradient_loss(weights: Tensor, log_probs: Tensor) -> Tensor:
    """[B] losses whose descent raises each log-probability [B, A, T] in proportion to its weight.

    Steps are summed, not averaged: dividing by an action's length would be a different, biased estimator.
    """
    return -(weights.detach() * log_probs).sum((1, 2))


def to_go(values: Tensor, discount: float = 1.0) -> Tensor:
    """Along the last axis, the sum of each value and those after it, times `discount` for each place between."""
    if discount == 1:
        return values.flip(-1).cumsum(-1).flip(-1)
    places = torch.arange(values.shape[-1], device=values.device, dtype=values.dtype)
    return (values[..., None, :] * (discount ** (places - places[:, None]).abs()).triu()).sum(-1)
