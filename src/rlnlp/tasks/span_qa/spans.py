"""Which pairs of positions are answers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import TablePolicy


def as_spans(start: Tensor, end: Tensor, longest: int) -> Tensor:
    """[..., 2]. A pair that runs backwards or is too long becomes (0, -1), the empty answer."""
    valid = (start <= end) & (end - start < longest)
    return torch.stack([start.where(valid, 0), end.where(valid, -1)], -1)


def _valid_spans(start: Tensor, end: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """Log-probabilities [B, N] of each position -> those of each valid span [B, N x longest], and the spans."""
    scores = start[..., None] + F.pad(end, (0, longest - 1), value=-torch.inf).unfold(1, longest, 1)
    first = torch.arange(start.shape[1], device=start.device)[:, None].expand(-1, longest)
    spans = torch.stack([first, first + torch.arange(longest, device=start.device)], -1).view(1, -1, 2)
    scores = scores.flatten(1)
    # Spans that run into the padding are never drawn. As empty answers they are safe to score and to read.
    empty = torch.arange(0, -2, -1, device=start.device)
    return scores, spans.where(~scores.isneginf()[..., None], empty)


def best_span(start: Tensor, end: Tensor, longest: int) -> Tensor:
    """[B, 1, 2]: the likeliest valid span."""
    scores, spans = _valid_spans(start, end, longest)
    return TablePolicy(scores, outcomes=spans).greedy().outcomes


def span_table(start: Tensor, end: Tensor, longest: int) -> TablePolicy:
    """Independent draws of a start and an end: one row per valid span, and one for all the other pairs together."""
    scores, spans = _valid_spans(start, end, longest)
    rest = (1 - scores.exp().sum(1, keepdim=True)).clamp_min(1e-30).log()
    empty = torch.arange(0, -2, -1, device=start.device).expand(len(spans), 1, 2)
    return TablePolicy(torch.cat([scores, rest], 1), outcomes=torch.cat([spans, empty], 1))
