"""Ways to pick the next token from its log-probabilities."""

from collections.abc import Callable

import torch
from torch import Tensor

type Pick = Callable[[Tensor], Tensor]  # from log-probabilities [N, V] to token ids [N]


def pick_greedy(log_probs: Tensor) -> Tensor:
    return log_probs.argmax(1)


def pick_sampled(log_probs: Tensor) -> Tensor:
    """Sample by inverting the cumulative distribution, which never waits for the host.

    This takes one random number for each row, where the Gumbel trick would take one for each vocabulary entry.
    """
    cumulative = log_probs.exp().cumsum_(1)
    level = torch.rand_like(cumulative[:, -1:]) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, level, right=True)[:, 0].clamp_max(log_probs.shape[1] - 1)
