"""The end-to-end memory network (Sukhbaatar et al. 2015), with adjacent tying and temporal encoding.

B counts rows, M memories (newest first), J words per sentence, V the vocabulary and D features. A memory's vector is
the sum of its words' vectors, each weighted for its position, plus a vector for its age. Those vectors are never built.
A hop scores the vocabulary and looks the scores up, which avoids a [B, M, J, D] tensor.
"""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.data.corpus import Batch
from rlnlp.tasks.babi.data.vocabulary import Vocabulary
from rlnlp.tasks.babi.models.classifier import Classifier
from rlnlp.tasks.babi.spec import MemorySettings

# The training data may need more. Words beyond the last position share it, as memories do the last age.
_MIN_POSITIONS = 16
_MIN_AGES = 50


class MemoryNetwork(Classifier):
    """Attends to the story's sentences in several hops, each of which updates the question's vector."""

    def __init__(self, settings: MemorySettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings.hidden, len(vocabulary.answers))
        size = settings.hidden
        # One hop's values are the next one's keys, and the first also embeds the question.
        self.embeddings = nn.ModuleList(SentenceEmbedding(settings, vocabulary) for _ in range(settings.hops + 1))
        self.updates = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * size, 2 * size), nn.ReLU(), nn.Linear(2 * size, size))
            for _ in range(settings.hops if settings.nonlinear else 0)
        )
        self.memories = settings.memories

    @override
    def features(self, batch: Batch) -> Tensor:
        # A batch's width is rounded up, perhaps past the limit.
        mask = batch["memories_mask"][:, : self.memories]
        story = batch["sentences"][batch["memory"][:, : self.memories]].mT.contiguous()  # [B, J, M]
        tables = [embedding(story.shape[1], story.shape[2]) for embedding in self.embeddings]
        state = tables[0].embed(batch["sentences"][batch["question"]])
        for hop in range(len(tables) - 1):
            scores = tables[hop].scores(state, story).where(mask, -torch.inf)
            # An extra empty memory with score zero lets a hop read nothing, and allows an empty story.
            attention = F.pad(scores, (0, 1)).softmax(1)[:, :-1]
            found = tables[hop + 1].read(attention, story)
            update = self.updates[hop](torch.cat([state, found], 1)) if self.updates else 0
            state = state + found + update
        return state


class Tables(NamedTuple):
    """One embedding of sentences, cut to a batch's shape."""

    words: Tensor  # [V, D], zero for padding
    positions: Tensor  # [J, D]
    ages: Tensor  # [M, D]

    def embed(self, sentence: Tensor) -> Tensor:
        """Embed sentences [B, J] as vectors [B, D]."""
        return (F.embedding(sentence, self.words) * self.positions).sum(1)

    def scores(self, state: Tensor, story: Tensor) -> Tensor:
        """The dot product [B, M] of the state [B, D] with each memory of the story [B, J, M]."""
        by_word = (state[:, None] * self.positions) @ self.words.T  # [B, J, V]
        return by_word.gather(2, story).sum(1) + state @ self.ages.T

    def read(self, attention: Tensor, story: Tensor) -> Tensor:
        """The sum [B, D] of the memories, weighted by attention [B, M]."""
        by_word = attention.new_zeros(*story.shape[:2], len(self.words))
        by_word = by_word.scatter_add(2, story, attention[:, None].expand_as(story))  # [B, J, V]
        return (by_word @ self.words * self.positions).sum(1) + attention @ self.ages


class SentenceEmbedding(nn.Module):
    """The word, position and age embeddings of one hop."""

    def __init__(self, settings: MemorySettings, vocabulary: Vocabulary) -> None:
        super().__init__()
        size, words = settings.hidden, len(vocabulary.words)
        ages = settings.memories or max(_MIN_AGES, vocabulary.longest_story)
        places = max(_MIN_POSITIONS, vocabulary.longest_sentence)
        self.words = nn.Parameter(0.1 * torch.randn(words - 1, size))  # all but word 0, the padding
        self.ages = nn.Parameter(0.1 * torch.randn(ages, size))
        learned = settings.learned_positions
        self.positions = nn.Parameter(torch.randn(places, size) if learned else fixed_positions(places, size), learned)

    def forward(self, sentence_length: int, memories: int) -> Tables:
        words = F.pad(self.words, (0, 0, 1, 0))
        return Tables(words, _first_rows(self.positions, sentence_length), _first_rows(self.ages, memories))


def _first_rows(table: Tensor, count: int) -> Tensor:
    """Return the first `count` rows, repeating the last one if the table is too short."""
    if count <= len(table):
        return table[:count]
    return torch.cat([table, table[-1:].expand(count - len(table), -1)])


def fixed_positions(places: int, size: int) -> Tensor:
    """The position weights [J, D] of the authors' code, which centres the paper's formula on one."""
    place, feature = (((torch.arange(count) + 0.5) / count - 0.5) for count in (places, size))
    return 1 + 4 * place[:, None] * feature
