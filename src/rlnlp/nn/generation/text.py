"""Texts as token ids with a mask. One end token closes a text, separates two texts and pads the row after them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.nn.shapes import needed_width


class Text(NamedTuple):
    """A batch of token ids and their mask."""

    tokens: Tensor  # [..., positions]
    mask: Tensor  # True at real tokens, including the end token that closes the text

    @classmethod
    def generated(cls, tokens: Tensor, end: int) -> "Text":
        """Mask everything after the first end token. That token is kept, since stopping is a choice too."""
        ends = tokens == end
        return cls(tokens, ends.cumsum(-1) == ends)

    @classmethod
    def closed(cls, tokens: Tensor, end: int) -> "Text":
        """Like `generated`, but a text that reached the length limit also gets an end token."""
        return cls.generated(F.pad(tokens, (0, 1), value=end), end)

    def then(self, following: "Text") -> "Text":
        return Text(*(torch.cat(pair, -1) for pair in zip(self, following, strict=True)))

    def rows(self, index: Tensor | slice | tuple) -> "Text":
        return Text(self.tokens[index], self.mask[index])

    def flat(self) -> "Text":
        return Text(self.tokens.flatten(0, -2), self.mask.flatten(0, -2))

    def resized(self, width: int) -> "Text":
        """Truncate or pad to this width."""
        return Text(*(F.pad(part, (0, width - part.shape[-1])) for part in self))

    def trimmed(self) -> "Text":
        return self.resized(needed_width(self.mask))

    def packed(self, padding_first: bool) -> "Text":
        """Move the real tokens together, so that all the padding comes before them or after them."""
        order, width = self.mask.argsort(dim=-1, descending=not padding_first, stable=True), needed_width(self.mask)
        order = order[..., -width:] if padding_first else order[..., :width]
        return Text(self.tokens.gather(-1, order), self.mask.gather(-1, order))
