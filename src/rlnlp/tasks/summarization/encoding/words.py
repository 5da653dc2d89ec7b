"""Encodes each article as one sequence of words, so that no sentence is padded to the length of another."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from rlnlp.data.corpus import Axis, Corpus, id_table
from rlnlp.data.vectors.word_vectors import WordVectors
from rlnlp.tasks.summarization.data.reader import Article

WIDEST_WINDOW = 7

# Each Chinese or Japanese character is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_STEM_LETTERS = 5


class _Stream(NamedTuple):
    tokens: np.ndarray
    lengths: np.ndarray  # the length of each sentence
    is_cut: bool


def split_words(sentence: str) -> list[str]:
    """Punctuation marks count as words."""
    return _TOKEN.findall(sentence)


def rough_stem(word: str) -> str:
    return word.lower()[:_STEM_LETTERS]


def word_corpus(
    articles: Sequence[Article], vectors: WordVectors, max_sentences: int, max_words: int
) -> tuple[Corpus, np.ndarray]:
    """Return the corpus and, for each article, whether one of its sentences was cut.

    Each position has its `token` and its `places`. The five columns of `places` are its sentence, the positions left in
    that sentence, the article's first position with the same stem, the count of that stem in the article, and the count
    of the pair of stems that starts here.
    """
    vocabulary, stems = id_table(), id_table()
    vocabulary[""] = 0  # pads a short sentence to the widest convolution
    streams = [_stream(article.sentences[:max_sentences], max_words, vocabulary) for article in articles]
    words = list(vocabulary)[1:]
    stem_of = np.array([0, *(stems[rough_stem(word)] for word in words)])
    places = np.concatenate([_places(stem_of[tokens], lengths) for tokens, lengths, _ in streams])
    tokens = np.concatenate([stream.tokens for stream in streams])
    shapes = [(False,) * 3, *((word[0].isupper(), word[0].isdigit(), word[0].isalnum()) for word in words)]
    tables = {
        "vectors": torch.cat([torch.zeros(1, vectors.size), vectors.lookup(words)]).half(),
        "shapes": torch.tensor(shapes),
    }
    axis = Axis.of([len(stream.tokens) for stream in streams], token=tokens, places=places)
    return Corpus({"word": axis}, tables=tables), np.array([stream.is_cut for stream in streams])


def _stream(sentences: Sequence[str], max_words: int, vocabulary: dict[str, int]) -> _Stream:
    whole = [split_words(sentence) for sentence in sentences]
    rows = [row[:max_words] for row in whole]
    rows = [row + [""] * (WIDEST_WINDOW - len(row)) for row in rows]
    tokens = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(rows)), np.int32)
    return _Stream(tokens, np.array([len(row) for row in rows], np.int64), any(len(row) > max_words for row in whole))


def _places(stems: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    left = np.cumsum(lengths)[sentence] - np.arange(len(stems))
    _, first, kind, counts = np.unique(stems, return_index=True, return_inverse=True, return_counts=True)
    _, pair, pair_counts = np.unique(kind * len(stems) + np.roll(kind, -1), return_inverse=True, return_counts=True)
    return np.stack([sentence, left, first[kind], counts[kind], pair_counts[pair]], 1).astype(np.int32)
