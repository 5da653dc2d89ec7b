"""Precomputes the words that the official scorer would see in any span, so that rewards need no text.

The official scorer splits only at spaces, so "U.S.-led" is one word to it and six tokens here. A span can start or end
inside such a chunk. Each run of tokens within a chunk is a *fragment*, and its scored words are computed once. Where
characters are scored singly, a chunk also ends beside each, so only numbers and the like have fragments.
"""

from collections import defaultdict

import numpy as np

from rlnlp.data.corpus import id_table
from rlnlp.tasks.span_qa.data.scripts import Script
from rlnlp.tasks.span_qa.encoding.tokens import Texts

_FIELDS = ("fragment", "before", "after", "middle_from", "middle_to")


class ScoredWords:
    """`words` holds every text's scored words end to end, and `lengths` how many each has.

    Each array in `per_token` has one entry per token:

    - `before`, `after`: how many tokens of its chunk lie on each side of it
    - `fragment`: the row of `fragments` for this token alone; the next rows add one following token each
    - `middle_from`, `middle_to`: where in its text's words those outside the fragments begin, if a span starts at this
      token, and where they stop, if a span ends at it
    """

    def __init__(self, texts: Texts, tokens: np.ndarray, word_ids: defaultdict[str, int], longest_span: int) -> None:
        self._word_ids, self._longest_span = word_ids, longest_span
        self._fragments: list[list[int]] = [[]]
        chunks = texts.scored_apart(tokens)
        kinds, kind = _distinct_chunks(texts, chunks, tokens)
        # Each distinct chunk is analysed once, and the results are spread over its occurrences.
        analysed = [
            self._analysed(chunk, np.frombuffer(cuts, np.int64).reshape(-1, 2), script) for chunk, cuts, script in kinds
        ]
        rows, token_counts = _spread([rows for rows, _ in analysed], kind)
        self.words, word_counts = _spread([words for _, words in analysed], kind)
        words_before = np.append(0, np.cumsum(word_counts))
        text_edges = words_before[texts.edges(chunks)]
        self.lengths = np.diff(text_edges)
        self.per_token = dict(zip(_FIELDS, rows.reshape(-1, len(_FIELDS)).T, strict=True))
        in_text = words_before[:-1] - text_edges[texts.owners(chunks)]
        for key in ("middle_from", "middle_to"):
            self.per_token[key] = self.per_token[key] + np.repeat(in_text, token_counts)

    def fragments(self) -> np.ndarray:
        """[fragment, word]: each fragment's scored words, padded with 0. Row 0 is empty."""
        width = max(1, *map(len, self._fragments))
        return np.array([words + [0] * (width - len(words)) for words in self._fragments], np.int32)

    def _analysed(self, chunk: str, cuts: np.ndarray, script: Script) -> tuple[list[tuple[int, ...]], list[int]]:
        whole, bounds = self._to_ids(script.scored_words(chunk)), cuts.tolist()
        if len(bounds) == 1:  # a span has all of it or none
            return [(0, 0, 0, 0, len(whole))], whole
        rows: list[tuple[int, ...]] = []
        for index, (start, _) in enumerate(bounds):
            rows.append((len(self._fragments), index, len(bounds) - index - 1, len(whole), 0))
            for _, end in bounds[index : index + self._longest_span]:
                is_whole = end - start == len(chunk)
                self._fragments.append(whole if is_whole else self._to_ids(script.scored_words(chunk[start:end])))
        return rows, whole

    def _to_ids(self, words: list[str]) -> list[int]:
        return [self._word_ids[word] for word in words]


def _distinct_chunks(
    texts: Texts, chunks: np.ndarray, tokens: np.ndarray
) -> tuple[list[tuple[str, bytes, Script]], np.ndarray]:
    """Return the distinct triples of text, token bounds and script, and each chunk's index among them."""
    joined, scripts = texts.joined, texts.scripts
    edges = np.append(np.searchsorted(tokens[:, 0], chunks[:, 0]), len(tokens))
    within = tokens - np.repeat(chunks[:, :1], np.diff(edges), 0)
    cuts, edges = within.tobytes(), edges * 2 * within.itemsize
    columns = (*chunks.T, edges[:-1], edges[1:], texts.owners(chunks))
    kinds: defaultdict = id_table()
    kind = [
        kinds[joined[start:end], cuts[first:beyond], scripts[owner]]
        for start, end, first, beyond, owner in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return list(kinds), np.array(kind) - 1


def _spread(per_kind: list[list], kind: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the items of each kind in `kind`, and also return how many items each has."""
    sizes = np.array([len(items) for items in per_kind], np.int64)
    flat = np.array([item for items in per_kind for item in items], np.int32)
    firsts, lengths = (np.cumsum(sizes) - sizes)[kind], sizes[kind]
    return flat[np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())], lengths
