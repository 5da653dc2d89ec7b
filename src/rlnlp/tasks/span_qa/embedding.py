"""What a word reader is given for each token."""

from pathlib import Path

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.span_qa.contextual import ContextualVectors
from rlnlp.tasks.span_qa.spec import WordReaderSettings
from rlnlp.tasks.span_qa.word_encoding import CHARACTER_IDS

# Whether the token occurs in the other text as written, lower-cased and by its stem; capital, all capitals, digit.
_WORD_FEATURES = 6
_SIDES = ("context", "question")


class Speller(nn.Module):
    """The last states of a bidirectional LSTM over a token's characters."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTER_IDS, hidden)
        self.lstm = MaskedLSTM(hidden, hidden)

    def forward(self, spellings: Tensor) -> Tensor:
        """[B, N, letters], padded with 0 -> [B, N, 2 x hidden]"""
        letters = spellings.flatten(0, 1).long()
        forwards, backwards = self.lstm(self.embedding(letters), letters > 0).chunk(2, -1)
        last = ((letters > 0).sum(1) - 1).clamp_min(0)
        states = torch.cat([forwards.take_along_dim(last[:, None, None], 1)[:, 0], backwards[:, 0]], -1)
        return states.unflatten(0, spellings.shape[:2])


class TokenInputs(nn.Module):
    def __init__(
        self, settings: WordReaderSettings, vector_size: int, encoder: Path | None, character_hidden: int = 0
    ) -> None:
        super().__init__()
        self.contextual = ContextualVectors(encoder) if encoder else None
        self.speller = Speller(character_hidden) if character_hidden else None
        self.word_features = settings.word_features
        self.dropout = SequenceDropout(settings.dropout)
        self.word_dropout = settings.word_dropout
        contextual_size = self.contextual.size if self.contextual else 0
        self.size = vector_size + contextual_size + 2 * character_hidden + _WORD_FEATURES * self.word_features

    def contextualized(self, batch: Batch) -> Batch:
        """The batch as `forward` needs it. The frozen encoder has windows of its own, so it sees whole contexts."""
        if not self.contextual:
            return batch
        return batch | {f"{side}_state": state for side, state in zip(_SIDES, self.contextual(batch), strict=True)}

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[B, context, size] and [B, question, size]"""
        context, question = (self._embed(batch, side) for side in _SIDES)
        if not self.word_features:
            return context, question
        tokens = (batch["context_token"], batch["question_token"])
        same = batch["forms"][tokens[0]][:, :, None] == batch["forms"][tokens[1]][:, None]
        return (
            torch.cat([context, same.any(2), batch["shapes"][tokens[0]]], -1),
            torch.cat([question, same.any(1), batch["shapes"][tokens[1]]], -1),
        )

    def _embed(self, batch: Batch, side: str) -> Tensor:
        tokens = batch[f"{side}_token"]
        vectors = batch["vectors"][tokens].float()
        if side == "context" and self.training and self.word_dropout:
            # Whole words go, and the rest are not rescaled: a dropped word looks just like an unknown one.
            vectors = vectors * (torch.rand_like(vectors[..., :1]) >= self.word_dropout)
        if self.contextual:
            vectors = torch.cat([vectors, batch[f"{side}_state"]], -1)
        if self.speller:
            vectors = torch.cat([vectors, self.speller(batch["spellings"][tokens])], -1)
        return self.dropout(vectors)
