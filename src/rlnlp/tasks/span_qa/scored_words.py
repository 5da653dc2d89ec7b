"""Works out what the scorer would make of any run of tokens, so that rewards need no text.

The official scorer splits only at spaces, so "U.S.-led" is one word to it and six tokens here. A span can start or
end inside such a chunk. Each run of tokens within a chunk is a *fragment*, and its scored words are worked out once.
In an unspaced text the scored "words" are characters, which simply add up, so it needs no fragments.
"""

from collections import defaultdict
from itertools import accumulate

import numpy as np

from rlnlp.data.corpus import numbering
from rlnlp.metrics.squad import normalized_words, scored_characters
from rlnlp.tasks.span_qa.tokens import Texts

_FIELDS = ("fragment", "before", "after", "middle_from", "middle_to")


class ScoredWords:
    """`words` holds every text's scored words end to end, and `lengths` how many each has.

    Each array in `per_token` has one entry per token:

    - `before`, `after`: how many tokens of its chunk lie on each side of it
    - `fragment`: the row of `fragments` for this token alone; the next rows add one following token each
    - `middle_from`, `middle_to`: where in its text's words those outside the fragments begin, if a span starts at this
      token, and where they stop, if a span ends at it
    """

    def __init__(self, texts: Texts, tokens: np.ndarray, numbers: defaultdict[str, int], longest_span: int) -> None:
        self._numbers, self._longest_span = numbers, longest_span
        self._fragments: list[list[int]] = [[]]
        kinds, kind = _distinct_chunks(texts, tokens)
        # Each distinct chunk is analysed once, and the results are spread over its occurrences.
        analysed = [
            (self._by_character if unspaced else self._by_word)(chunk, np.frombuffer(cuts, np.int64).reshape(-1, 2))
            for chunk, cuts, unspaced in kinds
        ]
        rows, token_counts = _spread([rows for rows, _ in analysed], kind)
        self.words, word_counts = _spread([words for _, words in analysed], kind)
        words_before = np.append(0, np.cumsum(word_counts))
        text_edges = words_before[texts.edges(texts.chunks)]
        self.lengths = np.diff(text_edges)
        self.per_token = dict(zip(_FIELDS, rows.reshape(-1, len(_FIELDS)).T, strict=True))
        in_text = words_before[:-1] - text_edges[texts.owners(texts.chunks)]
        for key in ("middle_from", "middle_to"):
            self.per_token[key] = self.per_token[key] + np.repeat(in_text, token_counts)

    def fragments(self) -> np.ndarray:
        """[fragment, word]: each fragment's scored words, padded with 0. Row 0 is empty."""
        width = max(1, *map(len, self._fragments))
        return np.array([words + [0] * (width - len(words)) for words in self._fragments], np.int32)

    def _by_word(self, chunk: str, cuts: np.ndarray) -> tuple[list[tuple[int, ...]], list[int]]:
        whole, bounds = self._numbered(normalized_words(chunk)), cuts.tolist()
        rows: list[tuple[int, ...]] = []
        for index, (start, _) in enumerate(bounds):
            rows.append((len(self._fragments), index, len(bounds) - index - 1, len(whole), 0))
            for _, end in bounds[index : index + self._longest_span]:
                is_whole = end - start == len(chunk)
                self._fragments.append(whole if is_whole else self._numbered(normalized_words(chunk[start:end])))
        return rows, whole

    def _by_character(self, chunk: str, cuts: np.ndarray) -> tuple[list[tuple[int, ...]], list[int]]:
        scored = [scored_characters(character) for character in chunk]
        before = list(accumulate(map(len, scored), initial=0))
        rows: list[tuple[int, ...]] = [(0, 0, 0, before[start], before[end]) for start, end in cuts.tolist()]
        return rows, self._numbered([character for characters in scored for character in characters])

    def _numbered(self, words: list[str]) -> list[int]:
        return [self._numbers[word] for word in words]


def _distinct_chunks(texts: Texts, tokens: np.ndarray) -> tuple[list[tuple[str, bytes, bool]], np.ndarray]:
    """Each distinct (text, its tokens' bounds within it, whether it is unspaced), and which of them each chunk is."""
    chunks, joined = texts.chunks, texts.joined
    edges = np.append(np.searchsorted(tokens[:, 0], chunks[:, 0]), len(tokens))
    within = tokens - np.repeat(chunks[:, :1], np.diff(edges), 0)
    cuts, edges = within.tobytes(), edges * 2 * within.itemsize
    columns = (*chunks.T, edges[:-1], edges[1:], texts.unspaced[texts.owners(chunks)])
    kinds: defaultdict = numbering()
    kind = [
        kinds[joined[start:end], cuts[first:beyond], unspaced]
        for start, end, first, beyond, unspaced in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return list(kinds), np.array(kind) - 1


def _spread(per_kind: list[list], kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items of each of those kinds end to end, and how many each has."""
    sizes = np.array([len(items) for items in per_kind], np.int64)
    flat = np.array([item for items in per_kind for item in items], np.int32)
    firsts, lengths = (np.cumsum(sizes) - sizes)[kind], sizes[kind]
    return flat[np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())], lengths
