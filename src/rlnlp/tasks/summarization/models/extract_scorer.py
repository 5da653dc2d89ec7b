"""Our own model, which scores whole extracts and so also chooses how many sentences to take.

An extract's score has the form of an F1. The numerator is its predicted overlap with the reference, minus what its
sentences repeat. The denominator is its length plus the reference's predicted length. The reward alone trains it all.
"""

from itertools import combinations
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.core import TablePolicy
from rlnlp.core.subsets import list_subsets, take_items
from rlnlp.data.corpus import Batch
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.summarization.models.network import Summarized, Summarizer
from rlnlp.tasks.summarization.models.refresh import Convolutions, pool_sentences
from rlnlp.tasks.summarization.spec import ExtractScorerSettings

_WORD_FEATURES = 12
_SENTENCE_FEATURES = 5
_TYPICAL_REFERENCE_WORDS = 40
# The initial factor from the F1-shaped score to a logit.
_SHARPNESS = 50


class ExtractScorer(Summarizer):
    """Gives a softmax over the table of all extracts of the first `table_sentences` sentences."""

    def __init__(self, vector_size: int, settings: ExtractScorerSettings) -> None:
        super().__init__(2 * settings.hidden)
        self.settings = settings
        channels = settings.channels
        self.word_vector = nn.Linear(vector_size, channels)
        self.word_features = nn.Linear(_WORD_FEATURES, channels)
        self.word_output = nn.Linear(channels, channels)
        self.convolutions = Convolutions(channels, settings)
        self.reader = MaskedLSTM(self.convolutions.size + channels + _SENTENCE_FEATURES, settings.hidden)
        self.dropout = nn.Dropout(settings.dropout)
        self.word_heads = nn.Linear(channels, 2)  # a word's chance to match, and its cost when repeated
        self.sentence_head = nn.Linear(self.reader.size, 1)
        self.document_head = nn.Linear(self.reader.size, 2)  # the reference's length, and the sharpness

    @override
    def forward(self, batch: Batch) -> Summarized:
        vectors = F.embedding(batch["token"], batch["vectors"]).float()
        words = (self.word_vector(vectors) + self.word_features(_word_features(batch))).relu()
        words = self.word_output(words).relu() * (batch["token"] > 0)[..., None]
        mask, lengths = batch["sentence_mask"], batch["sentence_words"][..., 0].float()
        means = pool_sentences(words.float(), batch, "sum") / (lengths[..., None] + 1)
        inputs = self.dropout(torch.cat([self.convolutions(words, batch), means], -1))
        states = self.dropout(self.reader(torch.cat([inputs, _sentence_features(mask, lengths)], -1), mask)).float()
        document = states.sum(1) / mask.sum(1, keepdim=True).clamp_min(1)
        # Half precision is too coarse to rank extracts.
        with torch.autocast(states.device.type, enabled=False):
            return Summarized(self._table(batch, words.float(), states, document), document)

    def _table(self, batch: Batch, words: Tensor, states: Tensor, document: Tensor) -> TablePolicy:
        owner, listed = batch["places"][..., 0], self.settings.table_sentences
        word_logits, repeat_logits = self.word_heads(words).unbind(-1)
        is_word = batch["shapes"][batch["token"]][..., 2]
        chances = (word_logits + self.sentence_head(states)[..., 0].gather(1, owner) - 1).sigmoid() * is_word
        gains = pool_sentences(chances[..., None], batch, "sum")[..., 0]
        repeated = _shared_stems(chances * repeat_logits.sigmoid(), batch, listed).flatten(1)

        extracts, allowed = list_subsets(batch["sentence_mask"][:, :listed], range(1, self.settings.sentences + 1))
        overlap = take_items(gains, extracts).sum(-1)
        for first, second in combinations(extracts.unbind(-1), 2):
            overlap = overlap - take_items(repeated, (first * listed + second).where(second >= 0, -1))
        reference_words, sharpness = (0.1 * self.document_head(document)).exp()[:, None].unbind(-1)
        words_in_all = take_items(batch["sentence_words"][..., 0], extracts).sum(-1)
        scores = 2 * overlap / (words_in_all + _TYPICAL_REFERENCE_WORDS * reference_words)
        return TablePolicy(_SHARPNESS * sharpness * scores, allowed, extracts)


def _word_features(batch: Batch) -> Tensor:
    """Return each word's features: how often it occurs in the article, how early it first does, and its shape."""
    sentence, _, first, count, pair_count = batch["places"].unbind(-1)
    first_sentence = sentence.gather(1, first)
    total = batch["word_mask"].sum(1, keepdim=True).clamp_min(1)
    features = [count.log1p(), pair_count.log1p(), count == 1, (100 * count / total).log1p()]
    features += [first_sentence.log1p() / 2, first_sentence == 0, first_sentence < 3, first_sentence == sentence]
    features.append(sentence.log1p() / 2)
    return torch.cat([torch.stack([feature.float() for feature in features], -1), batch["shapes"][batch["token"]]], -1)


def _sentence_features(mask: Tensor, lengths: Tensor) -> Tensor:
    position = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
    count = mask.sum(1, keepdim=True).clamp_min(1).expand_as(mask)
    return torch.stack(
        [position.log1p() / 2, position == 0, position / count, count.log() - 3, lengths.log1p() - 3], -1
    )


def _shared_stems(weights: Tensor, batch: Batch, sentences: int) -> Tensor:
    """Sum the weights [B, W] of the stems that each pair of sentences shares, as [B, sentences, sentences]."""
    owner, _, stem, _, _ = batch["places"].unbind(-1)
    rows, width = weights.shape
    bags = weights.new_zeros(rows, (sentences + 1) * width)
    bags = bags.scatter_add(1, owner.clamp_max(sentences) * width + stem, weights).view(rows, -1, width)[:, :sentences]
    return (bags > 0).float() @ bags.mT
