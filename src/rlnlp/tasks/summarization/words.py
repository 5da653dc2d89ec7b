"""Articles as one stream of words each, so that no sentence is padded to the length of another."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from rlnlp.data.corpus import Axis, Corpus, numbering
from rlnlp.data.vectors import WordVectors
from rlnlp.tasks.summarization.reader import Article

WIDEST_WINDOW = 7

# Chinese and Japanese go character by character.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_STEM_LETTERS = 5


def word_corpus(articles: Sequence[Article], vectors: WordVectors, max_sentences: int, max_words: int) -> Corpus:
    """Each position has its `token`, and `places`, whose columns are:

    its sentence; the positions left in that sentence; the article's first position with the same stem; and how often
    that stem, and the pair of stems that starts here, occur in the article.
    """
    vocabulary, stems = numbering(), numbering()
    vocabulary[""] = 0  # fills a short sentence out to the widest window
    streams = [_stream(article.sentences[:max_sentences], max_words, vocabulary) for article in articles]
    words = list(vocabulary)[1:]
    stem_of = np.array([0, *(stems[word.lower()[:_STEM_LETTERS]] for word in words)])
    places = np.concatenate([_places(stem_of[tokens], lengths) for tokens, lengths in streams])
    tokens = np.concatenate([tokens for tokens, _ in streams])
    shapes = [(False,) * 3, *((word[0].isupper(), word[0].isdigit(), word[0].isalnum()) for word in words)]
    tables = {
        "vectors": torch.cat([torch.zeros(1, vectors.size), vectors.lookup(words)]).half(),
        "shapes": torch.tensor(shapes),
    }
    return Corpus({"word": Axis.of([len(row) for row, _ in streams], token=tokens, places=places)}, tables=tables)


def _stream(sentences: Sequence[str], max_words: int, vocabulary: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
    rows = [_TOKEN.findall(sentence)[:max_words] for sentence in sentences]
    rows = [row + [""] * (WIDEST_WINDOW - len(row)) for row in rows]
    tokens = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(rows)), np.int32)
    return tokens, np.array([len(row) for row in rows], np.int64)


def _places(stems: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    left = np.cumsum(lengths)[sentence] - np.arange(len(stems))
    _, first, kind, counts = np.unique(stems, return_index=True, return_inverse=True, return_counts=True)
    _, pair, pair_counts = np.unique(kind * len(stems) + np.roll(kind, -1), return_inverse=True, return_counts=True)
    return np.stack([sentence, left, first[kind], counts[kind], pair_counts[pair]], 1).astype(np.int32)
