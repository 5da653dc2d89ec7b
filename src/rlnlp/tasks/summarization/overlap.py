"""Articles as the counts that their rewards are computed from."""

# Numba is slow to import, and predicting has no need of it.
__lazy_modules__ = ["rlnlp.tasks.summarization.matching"]

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, chain

import numpy as np
import torch

from rlnlp.data.corpus import Axis, Corpus
from rlnlp.data.progress_bar import progress_bar
from rlnlp.metrics.rouge_scores import rouge_words, stem
from rlnlp.tasks.summarization.matching import describe_slots, match_sentences
from rlnlp.tasks.summarization.reader import Article

_ARTICLES_AT_ONCE = 256
_USUAL_SLOTS = 80
_USUAL_MATCHES = 1024


class _StemNumbers(dict[str, int]):
    """From a word to its stem's number. Numbers start at 1, as 0 is padding."""

    def __init__(self) -> None:
        self._stems: dict[str, int] = {}

    def __missing__(self, word: str) -> int:
        self[word] = self._stems.setdefault(stem(word), len(self._stems) + 1)
        return self[word]

    def of(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The numbers end to end, and where each sentence ends."""
        words = [rouge_words(sentence) for sentence in sentences]
        ends = np.cumsum([len(row) for row in words], dtype=np.int64)
        return np.fromiter(map(self.__getitem__, chain.from_iterable(words)), np.int32), ends


def overlap_corpus(articles: Sequence[Article], max_sentences: int) -> Corpus:
    numbers = _StemNumbers()
    texts = ((*numbers.of(article.sentences[:max_sentences]), *numbers.of(article.summary)) for article in articles)
    # This thread numbers the words while the others match them, which Numba does without Python's lock.
    shares: list[Future] = []
    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress_bar("matching", len(articles), "article", delay=1) as bar,
    ):
        for share in batched(texts, _ARTICLES_AT_ONCE):
            shares.append(pool.submit(lambda share: [_overlap(*text) for text in share], share))
            bar.update(len(share))
    sentences, slots, matches = zip(*chain.from_iterable(future.result() for future in shares), strict=True)

    def axis(name: str, parts: Sequence[np.ndarray], usual: int | None) -> Axis:
        return Axis.of([len(part) for part in parts], usual, **{name: np.concatenate(parts)})

    return Corpus(
        {
            "sentence": axis("sentence_words", sentences, None),
            "slot": axis("slots", slots, _USUAL_SLOTS),
            "match": axis("matches", matches, _USUAL_MATCHES),
        }
    )


def _overlap(
    words: np.ndarray, ends: np.ndarray, reference: np.ndarray, reference_ends: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Per sentence its length, first word and last word; the slots; the matches."""
    lengths, spare = np.diff(ends, prepend=0), np.append(words, 0)
    edges = np.stack([lengths, spare[ends - lengths], spare[ends - 1]], 1).astype(np.int32)
    if not len(reference):
        return edges, np.zeros((0, 4), np.int32), np.zeros((0, 5), np.int16)
    matches = match_sentences(words, ends, reference, reference_ends)
    # With the slots of each word side by side, a running sum counts within the word.
    by_word = reference.argsort(kind="stable")
    matches[:, 1] = by_word.argsort()[matches[:, 1]]
    return edges, describe_slots(reference)[by_word], matches
