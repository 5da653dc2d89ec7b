"""The input features of each token, for the readers of word vectors."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch
from rlnlp.nn.dropout import SequenceDropout
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.span_qa.encoding.words import CHARACTER_IDS
from rlnlp.tasks.span_qa.models.contextual import ContextualVectors
from rlnlp.tasks.span_qa.models.windows import Embedded
from rlnlp.tasks.span_qa.spec import WordReaderSettings

# Three say if the other text has the token as written, lower-cased or by stem. Three mark capitalised, upper case and
# digit.
_WORD_FEATURES = 6


class CharacterEncoder(nn.Module):
    """The last states of a bidirectional LSTM over a token's characters."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTER_IDS, hidden)
        self.lstm = MaskedLSTM(hidden, hidden)

    def forward(self, spellings: Tensor) -> Tensor:
        """Map characters [B, N, letters], padded with 0, to vectors [B, N, 2 x hidden]."""
        letters = spellings.flatten(0, 1).long()
        forwards, backwards = self.lstm(self.embedding(letters), letters > 0).chunk(2, -1)
        last = ((letters > 0).sum(1) - 1).clamp_min(0)
        states = torch.cat([forwards.take_along_dim(last[:, None, None], 1)[:, 0], backwards[:, 0]], -1)
        return states.unflatten(0, spellings.shape[:2])


class TokenInputs(nn.Module):
    """Embeds the context and the question, with `size` features for each token."""

    def __init__(
        self, settings: WordReaderSettings, vector_size: int, encoder: Path | None, character_hidden: int = 0
    ) -> None:
        super().__init__()
        self.settings = settings
        self.contextual = ContextualVectors(encoder) if encoder else None
        self.speller = CharacterEncoder(character_hidden) if character_hidden else None
        self.word_features = settings.word_features
        self.dropout = SequenceDropout(settings.dropout)
        self.word_dropout = settings.word_dropout
        contextual_size = self.contextual.size if self.contextual else 0
        self.size = vector_size + contextual_size + 2 * character_hidden + _WORD_FEATURES * self.word_features

    def forward(self, batch: Batch) -> Embedded:
        """Embed whole contexts and not windows, so that the matching features see all of the context."""
        tokens = (batch["context_token"], batch["question_token"])
        sides = [batch["vectors"][side].float() for side in tokens]
        if self.training and self.word_dropout:
            # Whole words are dropped and the rest are not rescaled, so a dropped word looks like an unknown one.
            sides[0] = sides[0] * (torch.rand_like(sides[0][..., :1]) >= self.word_dropout)
        if self.contextual:
            sides = _joined(sides, self.contextual(batch))
        if self.speller:
            sides = _joined(sides, [self.speller(batch["spellings"][side]) for side in tokens])
        sides = [self.dropout(side) for side in sides]
        if self.word_features:
            same = batch["forms"][tokens[0]][:, :, None] == batch["forms"][tokens[1]][:, None]
            sides = _joined(sides, [same.any(2), same.any(1)], [batch["shapes"][side] for side in tokens])
        return Embedded(sides[0], sides[1], batch["context_mask"], batch["question_mask"])


def _joined(*pairs: Sequence[Tensor]) -> list[Tensor]:
    """Concatenate features. Each pair holds those of the context and those of the question."""
    return [torch.cat(features, -1) for features in zip(*pairs, strict=True)]
