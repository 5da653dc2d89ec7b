"""Networks as a user would write them, one for each task family, and some with mistakes."""

import torch
from torch import nn

from rlnlp.tasks.babi import Classifier
from rlnlp.tasks.dialogue import LanguageModel
from rlnlp.tasks.span_qa import SpanNetwork, WordNetwork
from rlnlp.tasks.summarization import SentenceRanker


class BagOfWords(Classifier):
    def __init__(self, vocabulary_size, answers, width=8, hidden=5):
        super().__init__(width, answers)
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=0)
        self.hidden = hidden

    def features(self, batch):
        return self.embedding(batch["word"]).sum(1)


class Capturable(BagOfWords):
    capturable = True


class LinearRanker(SentenceRanker):
    def __init__(self, sentence_encoder, extracts):
        super().__init__(extracts, sentence_encoder.size)
        self.encoder, self.output = sentence_encoder, nn.Linear(sentence_encoder.size, 1)

    def rank(self, batch):
        sentences = self.encoder(batch)
        return self.output(sentences)[..., 0], sentences[:, 0]


class SubwordReader(SpanNetwork):
    def __init__(self, spans):
        super().__init__(spans, 2)
        self.by_position = nn.Embedding(512, 2)

    def point(self, batch):
        mask = batch["context_mask"]
        logits = self.by_position.weight[: mask.shape[1]].expand(len(mask), -1, -1)
        return logits.where(mask[..., None], -torch.inf).log_softmax(1), logits[:, 0]


class Gru(LanguageModel):
    def __init__(self, vocabulary_size, end, hidden=8):
        super().__init__(vocabulary_size, hidden, end)
        self.embedding = nn.Embedding(vocabulary_size, hidden)
        self.gru = nn.GRU(hidden, hidden, batch_first=True)
        self.output = nn.Linear(hidden, vocabulary_size)

    def encoded(self, source):
        return self.embedding(source.tokens), source.mask

    def read(self, source):
        return self.summary(source)

    def advance(self, state, tokens):
        hidden, last = self.gru(self.embedding(tokens), state[None])
        return hidden, last[0]

    def select(self, state, rows):
        return state[rows]

    def logits(self, hidden, state, rows):
        return self.output(hidden)


class Unfinished(Classifier):
    pass


class NeedsDepth(BagOfWords):
    def __init__(self, vocabulary_size, answers, depth):
        super().__init__(vocabulary_size, answers)


class Failing(BagOfWords):
    def __init__(self):
        raise RuntimeError("no such layer")


class Unpooled(BagOfWords):
    def features(self, batch):
        return self.embedding(batch["word"])


class UnsqueezedRanker(LinearRanker):
    def rank(self, batch):
        logits, features = super().rank(batch)
        return logits[..., None], features


class OnlyLogits(WordNetwork):
    def __init__(self, inputs, spans):
        super().__init__(inputs, spans, 2)
        self.output = nn.Linear(inputs.size, 2)

    def read(self, inputs):
        return self.output(inputs.context)


class Transposed(OnlyLogits):
    def read(self, inputs):
        logits = super().read(inputs)
        return logits.mT, logits[:, 0]


class ShortVocabulary(Gru):
    def logits(self, hidden, state, rows):
        return self.output(hidden)[:, 1:]
