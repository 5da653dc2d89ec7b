"""Turns as tensors. One token, `end`, closes a turn, separates two turns and fills the room after them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.nn.shapes import needed_width


class Text(NamedTuple):
    tokens: Tensor  # [..., positions]
    mask: Tensor  # True at the tokens that count, a closing `end` among them

    @classmethod
    def spoken(cls, tokens: Tensor, end: int) -> "Text":
        """Generated turns. The first `end` counts, since stopping is a choice too; a turn that ran out has none."""
        ends = tokens == end
        return cls(tokens, ends.cumsum(-1) == ends)

    @classmethod
    def closed(cls, tokens: Tensor, end: int) -> "Text":
        """Generated turns as a listener gets them: one that ran out has to end where it stands."""
        return cls.spoken(F.pad(tokens, (0, 1), value=end), end)

    def then(self, following: "Text") -> "Text":
        return Text(*(torch.cat(pair, -1) for pair in zip(self, following, strict=True)))

    def rows(self, index: Tensor | slice | tuple) -> "Text":
        return Text(self.tokens[index], self.mask[index])

    def flat(self) -> "Text":
        return Text(self.tokens.flatten(0, -2), self.mask.flatten(0, -2))

    def resized(self, width: int) -> "Text":
        """Cut, or filled out with tokens that do not count."""
        return Text(*(F.pad(part, (0, width - part.shape[-1])) for part in self))

    def trimmed(self) -> "Text":
        return self.resized(needed_width(self.mask))

    def packed(self, padding_first: bool) -> "Text":
        """With the tokens that count moved together, to the end or to the start of their row."""
        order, width = self.mask.argsort(dim=-1, descending=not padding_first, stable=True), needed_width(self.mask)
        order = order[..., -width:] if padding_first else order[..., :width]
        return Text(self.tokens.gather(-1, order), self.mask.gather(-1, order))


def stacked(turns: list[Text]) -> Text:
    """[B, A, k, positions] each, or broadcastable to that -> one Text with all their turns."""
    width = max(turn.tokens.shape[-1] for turn in turns)
    samples = max(turn.tokens.shape[1] for turn in turns)
    columns = zip(*(turn.resized(width) for turn in turns), strict=True)
    return Text(*(torch.cat([part.expand(-1, samples, -1, -1) for part in column], 2) for column in columns))


class Situation(NamedTuple):
    """The two turns before a reply. `earlier` is the speaker's own, and is empty after an opening."""

    earlier: Text
    last: Text

    def source(self) -> Text:
        return self.earlier.then(self.last)

    def rows(self, index: Tensor | slice) -> "Situation":
        return Situation(self.earlier.rows(index), self.last.rows(index))

    def before_each(self, replies: Text) -> "Situation":
        """For B openings and the replies [B, A, K, T] that followed in turn: what came before each, in flat rows."""
        history = stacked([*(turn.rows((slice(None), None, None)) for turn in self), replies])
        return Situation(*(history.rows((..., turns, slice(None))).flat() for turns in (slice(-2), slice(1, -1))))
