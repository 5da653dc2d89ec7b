"""Ways to pick the next token from its log-probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.nn.generation.text import Text


class Progress(NamedTuple):
    """How far generation has got."""

    tokens: Tensor  # [N, turns, positions], filled with the end token where nothing has been written
    rows: Tensor  # [M], the rows that are still being written
    places: Tensor  # [M], where each one's next token goes, counting through all its turns


type Pick = Callable[[Tensor, Progress], Tensor]  # from log-probabilities [M, V] to token ids [M]


def pick_greedy(log_probs: Tensor, progress: Progress) -> Tensor:
    return log_probs.argmax(1)


def pick_sampled(log_probs: Tensor, progress: Progress) -> Tensor:
    return _at_quantiles(log_probs, torch.rand_like(log_probs[:, 0]))


def sampling_at(quantiles: Tensor) -> Pick:
    """Sample with these uniform numbers [N, places], so that a row's text does not depend on the other rows."""

    def pick(log_probs: Tensor, progress: Progress) -> Tensor:
        return _at_quantiles(log_probs, quantiles[progress.rows, progress.places])

    return pick


def blocking_ngrams(pick: Pick, source: Text, size: int, end: int) -> Pick:
    """Forbid each token that would repeat `size` tokens in a row of the source [N, S] or of the text so far.

    Turns may end alike, so the end token is forbidden only where it would complete a copy of a whole turn.
    """

    def pick_unblocked(log_probs: Tensor, progress: Progress) -> Tensor:
        tokens, mask = (part.flatten(1) for part in Text.generated(progress.tokens[progress.rows], end))
        is_written = torch.arange(mask.shape[1], device=mask.device) < progress.places[:, None]
        history = source.rows(progress.rows).then(Text(tokens, mask & is_written)).packed(padding_first=True)
        if history.tokens.shape[1] < size:
            return pick(log_probs, progress)
        ngrams = history.tokens.unfold(1, size, 1)
        is_blockable = history.mask[:, : ngrams.shape[1]] & ((ngrams[..., -1] != end) | (ngrams[..., 0] == end))
        would_repeat = is_blockable & (ngrams[..., :-1] == ngrams[:, -1:, 1:]).all(2)
        penalties = torch.zeros_like(would_repeat, dtype=log_probs.dtype).masked_fill(would_repeat, -torch.inf)
        return pick(log_probs.scatter_add(1, ngrams[..., -1], penalties), progress)

    return pick_unblocked


def _at_quantiles(log_probs: Tensor, quantiles: Tensor) -> Tensor:
    """Sample by inverting the cumulative distribution, which never waits for the host.

    This takes one random number for each row, where the Gumbel trick would take one for each vocabulary entry.
    """
    cumulative = log_probs.exp().cumsum_(1)
    level = quantiles[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, level, right=True)[:, 0].clamp_max(log_probs.shape[1] - 1)
