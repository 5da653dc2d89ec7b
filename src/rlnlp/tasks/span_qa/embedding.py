"""What a reader is given for each token."""

from pathlib import Path

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.tasks.span_qa.contextual import ContextualVectors

# Whether the token occurs in the other text as written, lower-cased and by its stem; capital, all capitals, digit.
_WORD_FEATURES = 6


class TokenInputs(nn.Module):
    def __init__(
        self, vector_size: int, encoder: Path | None, word_features: bool, dropout: float, word_dropout: float
    ) -> None:
        super().__init__()
        self.contextual = ContextualVectors(encoder) if encoder else None
        self.word_features = word_features
        self.dropout = SequenceDropout(dropout)
        self.word_dropout = word_dropout
        self.size = vector_size + (self.contextual.size if self.contextual else 0) + _WORD_FEATURES * word_features

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[B, context, size] and [B, question, size]"""
        tokens = (batch["context_token"], batch["question_token"])
        context, question = (batch["vectors"][side].float() for side in tokens)
        if self.training and self.word_dropout:
            # Whole words go, and the rest are not rescaled: a dropped word looks just like an unknown one.
            context = context * (torch.rand_like(context[..., :1]) >= self.word_dropout)
        if self.contextual:
            in_context, in_question = self.contextual(batch)
            context, question = torch.cat([context, in_context], -1), torch.cat([question, in_question], -1)
        context, question = self.dropout(context), self.dropout(question)
        if not self.word_features:
            return context, question
        same = batch["forms"][tokens[0]][:, :, None] == batch["forms"][tokens[1]][:, None]
        return (
            torch.cat([context, same.any(2), batch["shapes"][tokens[0]]], -1),
            torch.cat([question, same.any(1), batch["shapes"][tokens[1]]], -1),
        )
