"""The turns of a conversation that come before a reply."""

from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.nn.generation.text import Text


def stacked(turns: list[Text]) -> Text:
    """Join turns of shape [B, A, k, positions], or broadcastable to it, along the axis k."""
    width = max(turn.tokens.shape[-1] for turn in turns)
    samples = max(turn.tokens.shape[1] for turn in turns)
    columns = zip(*(turn.resized(width) for turn in turns), strict=True)
    return Text(*(torch.cat([part.expand(-1, samples, -1, -1) for part in column], 2) for column in columns))


class Situation(NamedTuple):
    """The two turns before a reply. `earlier` is by the same speaker as the reply, and is empty after an opening."""

    earlier: Text
    last: Text

    def source(self) -> Text:
        return self.earlier.then(self.last)

    def rows(self, index: Tensor | slice) -> "Situation":
        return Situation(self.earlier.rows(index), self.last.rows(index))

    def before_each(self, replies: Text) -> "Situation":
        """The situation before each of the replies [B, A, K, T] that followed these B openings, in flat rows."""
        history = stacked([*(turn.rows((slice(None), None, None)) for turn in self), replies])
        return Situation(*(history.rows((..., turns, slice(None))).flat() for turns in (slice(-2), slice(1, -1))))
