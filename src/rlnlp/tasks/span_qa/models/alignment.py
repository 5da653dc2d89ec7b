"""The Reinforced Mnemonic Reader's aligning blocks (Hu et al. 2018, arXiv v6).

M counts context tokens and N question tokens. Similarities have a row for each context token that attends, so they
are the transposes of the paper's E and B.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FIRST_GAMMA = 3.0
# This is finite, so that a context of one token still attends to itself.
_MASKED_DIAGONAL = -1e4


class Comparison(nn.Module):
    """A linear map of [x; y; x * y; x - y].

    The difference is folded into the weights, which saves a quarter of the work.
    """

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(4 * size, outputs)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        of_x, of_y, of_product, of_difference = self.linear.weight.chunk(4, 1)
        weight = torch.cat([of_x + of_difference, of_y - of_difference, of_product], 1)
        return F.linear(torch.cat([x, y.expand_as(x), x * y], -1), weight, self.linear.bias)


class Fusion(nn.Module):
    """A gate chooses, for each feature, between x and the result of comparing x with y."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.comparison = Comparison(size, 2 * size)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        candidate, gate = self.comparison(x, y).chunk(2, -1)
        return torch.lerp(x.to(gate.dtype), candidate.relu(), gate.sigmoid())


class Similarity(nn.Module):
    """Dot products between two sequences, each projected and passed through a ReLU."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.attending, self.attended = nn.Linear(size, size, bias=False), nn.Linear(size, size, bias=False)

    def forward(self, attending: Tensor, attended: Tensor) -> Tensor:
        return self.attending(attending).relu() @ self.attended(attended).relu().mT


class Memory(NamedTuple):
    """A block's similarities, for the next block."""

    to_question: Tensor  # [B, M, N]
    to_context: Tensor  # [B, M, M]
    self_attention: Tensor  # [B, M, M] the softmax of `to_context` along each row

    def overlaps(self, context_mask: Tensor) -> tuple[Tensor, ...]:
        """Reattention: how much each context token's attention overlaps with each question or context token's.

        The attended token's attention is a softmax over the *context*, which is not the axis that alignment uses.
        """
        similarities = (self.to_question, self.to_context)
        return tuple(
            self.self_attention @ s.where(context_mask[..., None], -torch.inf).softmax(1) for s in similarities
        )


class AligningBlock(nn.Module):
    """Aligns the context with the question, and then with itself."""

    def __init__(self, size: int, reattends: bool, mask_diagonal: bool) -> None:
        super().__init__()
        self.to_question, self.to_context = Similarity(size), Similarity(size)
        self.question_fusion, self.context_fusion = Fusion(size), Fusion(size)
        self.gammas = nn.Parameter(torch.full((2,), _FIRST_GAMMA)) if reattends else None
        self.diagonal = _MASKED_DIAGONAL if mask_diagonal else 0.0

    def forward(
        self, context: Tensor, question: Tensor, context_mask: Tensor, question_mask: Tensor, past: Memory | None
    ) -> tuple[Tensor, Memory]:
        recalled: list[Tensor] | list[int] = [0, 0]
        if self.gammas is not None and past is not None:
            recalled = [
                gamma * overlap for gamma, overlap in zip(self.gammas, past.overlaps(context_mask), strict=True)
            ]
        to_question = self.to_question(context, question) + recalled[0]
        informed = self.question_fusion(context, attention(to_question, question_mask) @ question)
        is_itself = torch.eye(context.shape[1], dtype=torch.bool, device=context.device)
        to_context = (self.to_context(informed, informed) + recalled[1]).masked_fill(is_itself, self.diagonal)
        self_attention = attention(to_context, context_mask)
        return self.context_fusion(informed, self_attention @ informed), Memory(to_question, to_context, self_attention)


def attention(similarities: Tensor, mask: Tensor) -> Tensor:
    """A softmax along each row of [B, rows, K], over the real tokens [B, K]."""
    return similarities.where(mask[:, None], -torch.inf).softmax(-1)
