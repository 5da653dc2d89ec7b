"""Defines which pairs of positions are valid answers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import TablePolicy


@dataclass(frozen=True)
class Spans:
    """The valid spans. A span is its first and last token, and every invalid pair becomes (0, -1), which earns nothing.

    A reader that can abstain has a null token before each context, and abstains by choosing that token alone.
    """

    longest: int
    abstains: bool = False

    def of(self, start: Tensor, end: Tensor) -> Tensor:
        """Pair starts and ends as spans [..., 2], with (0, -1) for an invalid pair."""
        valid = self._is_valid(start, end)
        return torch.stack([start.where(valid, 0), end.where(valid, -1)], -1)

    def table(self, start: Tensor, end: Tensor) -> TablePolicy:
        """Return a softmax over the N x longest spans, from the start and end log-probabilities [B, N]."""
        scores = start[..., None] + F.pad(end, (0, self.longest - 1), value=-torch.inf).unfold(1, self.longest, 1)
        first = torch.arange(start.shape[1], device=start.device)[:, None].expand(-1, self.longest)
        last = first + torch.arange(self.longest, device=start.device)
        scores = scores.where(self._is_valid(first, last), -torch.inf).flatten(1)
        # Spans that run into the padding are never sampled. Marking them invalid makes them safe to score and to
        # decode.
        spans = torch.stack([first, last], -1).view(1, -1, 2).where(~scores.isneginf()[..., None], _no_answer(start))
        return TablePolicy(scores, outcomes=spans)

    def independent_table(self, start: Tensor, end: Tensor) -> TablePolicy:
        """The table for an independently sampled start and end: a row per valid span, and one for all the rest."""
        valid = self.table(start, end)
        assert valid.outcomes is not None
        rest = (1 - valid.logits.exp().sum(1, keepdim=True)).clamp_min(1e-30).log()
        spans = torch.cat([valid.outcomes, _no_answer(start).expand(len(start), 1, 2)], 1)
        return TablePolicy(torch.cat([valid.logits, rest], 1), outcomes=spans)

    def _is_valid(self, start: Tensor, end: Tensor) -> Tensor:
        valid = (start <= end) & (end - start < self.longest)
        return valid & ((start > 0) | (end == 0)) if self.abstains else valid


def _no_answer(like: Tensor) -> Tensor:
    return torch.arange(0, -2, -1, device=like.device)
