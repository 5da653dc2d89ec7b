"""Splits texts into tokens, and works out what the official scorer would make of any run of them.

The scorer splits only at spaces, so "U.S.-led" is one word to it and six tokens here. A span can start or end
inside such a *chunk*. Each run of tokens within a chunk is a *fragment*, and its scored words are worked out once.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rlnlp.data.corpus import numbering
from rlnlp.metrics.squad import normalized_words

CHUNK = re.compile(r"\S+")
_TOKEN = re.compile(r"[^\W_]+|\S")
_FIELDS = ("token", "from", "to", "fragment", "before", "after")


def _runs(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges first, first + 1, ... of those lengths, end to end."""
    return np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def _lengths_by_text(lengths: np.ndarray, chunks_per_text: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, np.cumsum(lengths))[np.append(0, np.cumsum(chunks_per_text))])


class Tokenized:
    """Texts end to end. Each array in `tokens` has one entry per token:

    - `token`: its number in `vocabulary`
    - `from`, `to`: its character offsets in its text
    - `before`, `after`: how many tokens of its chunk lie on each side of it
    - `fragment`: the row of `fragments` for this token alone; the next rows add one following token each
    - `words_before`, `words_through`: its text's scored words before its chunk, and up to the end of it
    - `scored`: its text's scored words, packed to the left (there are never more words than tokens)
    """

    def __init__(
        self, texts: Sequence[str], vocabulary: defaultdict[str, int], words: defaultdict[str, int], longest_span: int
    ) -> None:
        self._vocabulary, self._words, self._longest_span = vocabulary, words, longest_span
        self._fragments: list[list[int]] = [[]]
        kinds = numbering()
        found = [[(kinds[match[0]] - 1, match.start()) for match in CHUNK.finditer(text)] for text in texts]
        kind, offset = np.array([chunk for chunks in found for chunk in chunks], np.int64).reshape(-1, 2).T
        chunks_per_text = np.array([len(chunks) for chunks in found])

        # Each distinct chunk is analysed once, and the results are spread over its occurrences.
        analysed = [self._analyse(chunk) for chunk in kinds]
        rows, token_counts = self._spread([rows for rows, _ in analysed], kind)
        scored, word_counts = self._spread([scored for _, scored in analysed], kind)
        self.lengths = _lengths_by_text(token_counts, chunks_per_text)
        tokens = dict(zip(_FIELDS, rows.reshape(-1, len(_FIELDS)).T, strict=True))
        for key in ("from", "to"):
            tokens[key] = tokens[key] + np.repeat(offset, token_counts)

        words_per_text = _lengths_by_text(word_counts, chunks_per_text)
        through = np.cumsum(word_counts) - np.repeat(np.cumsum(words_per_text) - words_per_text, chunks_per_text)
        tokens["words_through"] = np.repeat(through, token_counts)
        tokens["words_before"] = np.repeat(through - word_counts, token_counts)
        self.starts = np.cumsum(self.lengths) - self.lengths
        tokens["scored"] = np.zeros(self.lengths.sum(), np.int64)
        tokens["scored"][_runs(self.starts, words_per_text)] = scored
        self.tokens = {key: values.astype(np.int32) for key, values in tokens.items()}

    def fragments(self) -> np.ndarray:
        """[fragment, word]: each fragment's scored words, padded with 0. Row 0 is empty."""
        width = max(1, *map(len, self._fragments))
        return np.array([words + [0] * (width - len(words)) for words in self._fragments], np.int32)

    def of(self, key: str, text: int) -> np.ndarray:
        return self.tokens[key][self.starts[text] : self.starts[text] + self.lengths[text]]

    def _analyse(self, chunk: str) -> tuple[list[tuple[int, ...]], list[int]]:
        spans = [match.span() for match in _TOKEN.finditer(chunk)]
        rows: list[tuple[int, ...]] = []
        for index, (start, end) in enumerate(spans):
            rows.append(
                (self._vocabulary[chunk[start:end]], start, end, len(self._fragments), index, len(spans) - index - 1)
            )
            self._fragments += [self._scored(chunk[start:to]) for _, to in spans[index : index + self._longest_span]]
        return rows, self._fragments[-1] if len(spans) == 1 and self._longest_span else self._scored(chunk)

    def _scored(self, text: str) -> list[int]:
        return [self._words[word] for word in normalized_words(text)] if self._longest_span else []

    @staticmethod
    def _spread(per_kind: list[list], kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.array([len(items) for items in per_kind], np.int64)
        flat = np.array([item for items in per_kind for item in items], np.int64)
        return flat[_runs((np.cumsum(sizes) - sizes)[kind], sizes[kind])], sizes[kind]
