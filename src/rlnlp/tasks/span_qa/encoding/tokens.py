"""Splits texts into the tokens at which an answer may start or end."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from rlnlp.tasks.span_qa.data.scripts import CHUNK, KOREAN, SPACED, Script


def as_bounds(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)


class Texts:
    """Texts joined into one string, so that one sorted search serves them all.

    *Bounds* are [n, 2] offsets into `joined`, in order. A *chunk* is a run of characters between spaces.
    """

    def __init__(self, texts: Sequence[str], scripts: Sequence[Script]) -> None:
        self.texts = texts
        self.scripts = scripts
        self.joined = "\n".join(texts)
        self.offsets = np.cumsum([0, *(len(text) + 1 for text in texts)])

    @cached_property
    def chunks(self) -> np.ndarray:
        return as_bounds(match.span() for match in CHUNK.finditer(self.joined))

    def words(self, korean_syllables: bool) -> np.ndarray:
        """Return the bounds of each word and punctuation mark or, in a script without spaces, of each character."""
        return as_bounds(
            match.span()
            for script, start, end in self._ranges()
            for match in (SPACED if script is KOREAN and not korean_syllables else script).token.finditer(
                self.joined, start, end
            )
        )

    def scored_apart(self, tokens: np.ndarray) -> np.ndarray:
        """The chunks, cut further between any two tokens that the scorer never joins into one word."""
        stands_alone = np.zeros(len(self.joined) + 1, bool)
        for script, start, end in self._ranges():
            for match in script.standing_alone.finditer(self.joined, start, end) if script.standing_alone else ():
                stands_alone[match.start() : match.end()] = True
        seams = tokens[1:, 0][tokens[1:, 0] == tokens[:-1, 1]]
        cuts = seams[stands_alone[seams - 1] | stands_alone[seams]]
        return np.sort(np.concatenate([self.chunks, np.stack([cuts, cuts], 1)]), 0, kind="stable")

    def fitted(self, subwords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn the bounds of subword tokens into answer tokens, and return each one's index among the subword tokens.

        A subword token that is only whitespace is dropped. The others lose their spaces, and gain any characters at
        their chunk's edges that the tokenizer dropped.
        """
        chunk = np.searchsorted(self.chunks[:, 1], subwords[:, 0], "right").clip(max=len(self.chunks) - 1)
        tokens = subwords.clip(self.chunks[chunk, :1], self.chunks[chunk, 1:])
        (kept,) = np.nonzero(tokens[:, 0] < tokens[:, 1])
        tokens, chunk = tokens[kept], chunk[kept]
        first, last = np.diff(chunk, prepend=-1) > 0, np.diff(chunk, append=len(self.chunks)) > 0
        tokens[first, 0], tokens[last, 1] = self.chunks[chunk[first], 0], self.chunks[chunk[last], 1]
        # A text of which the tokenizer dropped everything still needs a token to answer with.
        edges = self.edges(tokens)
        (bare,) = np.nonzero(np.diff(edges) == 0)
        return (
            np.insert(tokens, edges[bare], self.chunks[self.edges(self.chunks)[bare]], 0),
            np.insert(kept, edges[bare], 0),
        )

    def edges(self, bounds: np.ndarray) -> np.ndarray:
        """Return offsets [texts + 1] such that text i has `bounds[edges[i] : edges[i + 1]]`."""
        return np.searchsorted(bounds[:, 0], self.offsets)

    def owners(self, bounds: np.ndarray) -> np.ndarray:
        """Return the index of the text that each of the bounds lies in."""
        return np.repeat(np.arange(len(self.texts)), np.diff(self.edges(bounds)))

    def _ranges(self) -> Iterator[tuple[Script, int, int]]:
        return zip(self.scripts, self.offsets[:-1], self.offsets[1:], strict=True)
