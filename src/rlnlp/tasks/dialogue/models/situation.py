"""The turns of a conversation that come before a reply."""

from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.core.loss import to_go
from rlnlp.nn.generation.text import Text


def stacked(turns: list[Text]) -> Text:
    """Join turns of shape [B, A, k, positions], or broadcastable to it, along the axis k."""
    width = max(turn.tokens.shape[-1] for turn in turns)
    samples = max(turn.tokens.shape[1] for turn in turns)
    columns = zip(*(turn.resized(width) for turn in turns), strict=True)
    return Text(*(torch.cat([part.expand(-1, samples, -1, -1) for part in column], 2) for column in columns))


def turns_back(turns: Text, end: int) -> Tensor:
    """For each token of several turns in a row, 1 if it is in the last turn, 2 in the one before, and so on."""
    return to_go(turns.mask & (turns.tokens == end))


class Situation(NamedTuple):
    """The turns before a reply. `earlier` holds all but the last, one after another, and is empty after an opening."""

    earlier: Text
    last: Text

    @classmethod
    def after_opening(cls, opening: Text) -> "Situation":
        return cls(Text(opening.tokens, torch.zeros_like(opening.mask)).resized(1), opening)

    def source(self) -> Text:
        return self.earlier.then(self.last)

    def rows(self, index: Tensor | slice) -> "Situation":
        return Situation(self.earlier.rows(index), self.last.rows(index))

    def repeated(self, times: int) -> "Situation":
        return self.rows(torch.arange(len(self.last.tokens) * times, device=self.last.tokens.device) // times)

    def last_two(self, end: int) -> "Situation":
        """Keep only the turn that the reply answers, and its own speaker's turn before that."""
        is_kept = self.earlier.mask & (turns_back(self.earlier, end) == 1)
        return Situation(Text(self.earlier.tokens, is_kept), self.last)

    def before_each(self, replies: Text, context: int = 2) -> "Situation":
        """The situation before each of the replies [B, A, K, T] that followed these B openings, in flat rows.

        Each has at most `context` turns, of which an opening's `earlier` turns count as one.
        """
        _, samples, turns, _ = replies.tokens.shape
        if turns == 1:
            return self.repeated(samples)
        history = stacked([*(turn.rows((slice(None), None, None)) for turn in self), replies])
        numbers = torch.arange(turns, device=replies.tokens.device)
        windows = numbers[:, None] - numbers[: context - 1].flip(0)
        tokens, mask = history.rows((..., windows.clamp_min(0), slice(None)))
        earlier = Text(tokens.flatten(3), (mask & (windows >= 0)[..., None]).flatten(3))
        return Situation(earlier.flat(), history.rows((..., slice(1, -1), slice(None))).flat())
