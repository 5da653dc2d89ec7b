"""Articles as the counts that their rewards are computed from."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from rlnlp.data.corpus import Axis, Corpus
from rlnlp.metrics.rouge_scores import rouge_words, stem
from rlnlp.tasks.summarization.reader import Article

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
    per_article = [_overlap(article.sentences[:max_sentences], article.summary, numbers) for article in articles]
    sentences, slots, matches = zip(*per_article, strict=True)

    def axis(name: str, parts: Sequence[np.ndarray], usual: int | None) -> Axis:
        return Axis.of([len(part) for part in parts], usual, **{name: np.concatenate(parts)})

    return Corpus(
        {
            "sentence": axis("sentence_words", sentences, None),
            "slot": axis("slots", slots, _USUAL_SLOTS),
            "match": axis("matches", matches, _USUAL_MATCHES),
        }
    )


def _overlap(sentences: Sequence[str], summary: Sequence[str], numbers: _StemNumbers) -> tuple[np.ndarray, ...]:
    """Per sentence its length, first word and last word; the slots; the matches."""
    words, ends = numbers.of(sentences)
    lengths, spare = np.diff(ends, prepend=0), np.append(words, 0)
    edges = np.stack([lengths, spare[ends - lengths], spare[ends - 1]], 1).astype(np.int32)
    if not summary:
        return edges, np.zeros((0, 4), np.int32), np.zeros((0, 5), np.int16)
    from rlnlp.tasks.summarization import matching  # Numba is slow to import, and predicting has no need of it

    reference, reference_ends = numbers.of(summary)
    matches = matching.match_sentences(words, ends, reference, reference_ends)
    # With the slots of each word side by side, a running sum counts within the word.
    by_word = reference.argsort(kind="stable")
    matches[:, 1] = by_word.argsort()[matches[:, 1]]
    return edges, matching.describe_slots(reference)[by_word], matches
