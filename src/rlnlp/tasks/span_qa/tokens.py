"""Splits texts into the tokens at which an answer may start or end."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_SPACED_WORD = re.compile(rf"[^\W_{_UNSPACED}]+")
# To `re` these are not letters, which would cut a word at each accent, or at each of Hindi's vowel signs.
_COMBINING = "".join(mark for mark in map(chr, range(0x10000)) if unicodedata.category(mark).startswith("M"))
_TOKEN = re.compile(rf"[^\W_]+(?:[{_COMBINING}]+[^\W_]*)*|\S")
_LATIN = "A-Za-z\u00c0-\u024f\u1e00-\u1eff"
_LATIN_LETTER = re.compile(f"[{_LATIN}]")
_OTHER_LETTER = re.compile(rf"[^\W\d_{_LATIN}]")
UNSPACED_TOKEN = re.compile(rf"{_SPACED_WORD.pattern}|\S")
CHUNK = re.compile(r"\S+")


def is_unspaced(text: str) -> bool:
    """Whether characters of scripts written without spaces outnumber the other words. A quoted name does not."""
    characters = 0 if text.isascii() else len(_UNSPACED_CHARACTER.findall(text))
    return characters > 0 and characters > len(_SPACED_WORD.findall(text))


def is_non_latin(text: str) -> bool:
    """Whether it is unspaced, or most of its letters are of another alphabet."""
    others = 0 if text.isascii() else len(_OTHER_LETTER.findall(text))
    return others > 0 and (others > len(_LATIN_LETTER.findall(text)) or is_unspaced(text))


def as_bounds(pairs: Iterable[tuple[int, int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)


class Texts:
    """Texts joined into one, so that one sorted search serves them all.

    *Bounds* are [n, 2] offsets into `joined`, in order. A *chunk* is a run of characters between spaces.
    """

    def __init__(self, texts: Sequence[str], unspaced: Sequence[bool]) -> None:
        self.texts = texts
        self.unspaced = np.array(unspaced, bool)
        self.joined = "\n".join(texts)
        self.offsets = np.cumsum([0, *(len(text) + 1 for text in texts)])

    @cached_property
    def chunks(self) -> np.ndarray:
        return as_bounds(match.span() for match in CHUNK.finditer(self.joined))

    def words(self) -> np.ndarray:
        """The bounds of each word and punctuation mark, and in an unspaced text of each such character."""
        return as_bounds(
            match.span()
            for unspaced, start, end in zip(self.unspaced, self.offsets[:-1], self.offsets[1:], strict=True)
            for match in (UNSPACED_TOKEN if unspaced else _TOKEN).finditer(self.joined, start, end)
        )

    def fitted(self, pieces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tokens for the bounds of a tokenizer's pieces, and the piece that each is.

        A piece of nothing but space is no token. The others lose their spaces, and gain any characters at their
        chunk's edges that the tokenizer dropped.
        """
        chunk = np.searchsorted(self.chunks[:, 1], pieces[:, 0], "right").clip(max=len(self.chunks) - 1)
        tokens = pieces.clip(self.chunks[chunk, :1], self.chunks[chunk, 1:])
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
        """[texts + 1]: text i has `bounds[edges[i] : edges[i + 1]]`."""
        return np.searchsorted(bounds[:, 0], self.offsets)

    def owners(self, bounds: np.ndarray) -> np.ndarray:
        """The text that each lies in."""
        return np.repeat(np.arange(len(self.texts)), np.diff(self.edges(bounds)))
