"""Encodes articles as the counts that their ROUGE rewards are computed from."""

# Numba is slow to import, and predicting has no need of it.
__lazy_modules__ = ["rlnlp.tasks.summarization.encoding.matching"]

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import torch

from rlnlp.data.corpus import Axis, Corpus
from rlnlp.data.progress_bar import progress_bar
from rlnlp.metrics.rouge_scores import Tokenizer, TokenizerChoice, rouge_words, stem
from rlnlp.tasks.summarization.data.reader import Article
from rlnlp.tasks.summarization.encoding.matching import describe_slots, match_sentences

_ARTICLES_AT_ONCE = 256
_USUAL_SLOTS = 80
_USUAL_MATCHES = 1024


class _Text(NamedTuple):
    words: np.ndarray  # stem ids, end to end
    ends: np.ndarray  # where each sentence ends


class _StemIds(dict[str, int]):
    """Maps a word to the id of its stem. Ids start at 1, because 0 is padding."""

    def __init__(self) -> None:
        self._stems: dict[str, int] = {}

    def __missing__(self, word: str) -> int:
        self[word] = self._stems.setdefault(stem(word), len(self._stems) + 1)
        return self[word]

    def of(self, sentences: Sequence[str], tokenizer: Tokenizer) -> _Text:
        words = [rouge_words(sentence, tokenizer) for sentence in sentences]
        ends = np.cumsum([len(row) for row in words], dtype=np.int64)
        return _Text(np.fromiter(map(self.__getitem__, chain.from_iterable(words)), np.int32), ends)


def overlap_corpus(articles: Sequence[Article], max_sentences: int, choice: TokenizerChoice = "auto") -> Corpus:
    """Encode the counts.

    An article's slots list its references in order, and `reference_ends` [B, R] has their ends.
    """
    stem_ids = _StemIds()

    def as_stem_ids(article: Article) -> list[_Text]:
        tokenizer = article.tokenizer(choice)
        return [stem_ids.of(text, tokenizer) for text in (article.sentences[:max_sentences], *article.references)]

    texts = map(as_stem_ids, articles)
    # This thread looks up stem ids while the others match them, which Numba does without holding the GIL.
    shares: list[Future] = []
    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress_bar("matching", len(articles), "article", delay=1) as bar,
    ):
        for share in batched(texts, _ARTICLES_AT_ONCE):
            shares.append(pool.submit(lambda share: [_overlap(*text) for text in share], share))
            bar.update(len(share))
    sentences, slots, matches, ends = zip(*chain.from_iterable(future.result() for future in shares), strict=True)
    most = max(map(len, ends))

    def axis(name: str, parts: Sequence[np.ndarray], usual: int | None) -> Axis:
        return Axis.of([len(part) for part in parts], usual, **{name: np.concatenate(parts)})

    return Corpus(
        {
            "sentence": axis("sentence_words", sentences, None),
            "slot": axis("slots", slots, _USUAL_SLOTS),
            "match": axis("matches", matches, _USUAL_MATCHES),
        },
        {"reference_ends": torch.tensor([own + own[-1:] * (most - len(own)) for own in ends], dtype=torch.int32)},
    )


def _overlap(article: _Text, *references: _Text) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[int]]:
    """Return each sentence's length, first word and last word; the slots; the matches; and the reference ends."""
    words, ends = article
    lengths, spare = np.diff(ends, prepend=0), np.append(words, 0)
    edges = np.stack([lengths, spare[ends - lengths], spare[ends - 1]], 1).astype(np.int32)
    slots, matches, slot_ends = [np.zeros((0, 4), np.int32)], [np.zeros((0, 5), np.int16)], [0]
    for reference in references:
        if len(reference.words):
            # The slots are sorted by word, so that a cumulative sum can count the occurrences of each word.
            by_word = reference.words.argsort(kind="stable")
            slots.append(describe_slots(reference.words)[by_word])
            matches.append(match_sentences(*article, *reference))
            matches[-1][:, 1] = slot_ends[-1] + by_word.argsort()[matches[-1][:, 1]]
        slot_ends.append(slot_ends[-1] + len(reference.words))
    return edges, np.concatenate(slots), np.concatenate(matches), slot_ends[1:]
