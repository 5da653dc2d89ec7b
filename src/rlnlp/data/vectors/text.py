"""GloVe's and word2vec's text format: on each line a word and then its numbers, separated by spaces."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from rlnlp.errors import UserError

_BLOCK_ROWS = 20_000


def parse_vectors(lines: Iterable[tuple[int, str]], name: str) -> Iterator[tuple[list[str], np.ndarray]]:
    """Words and their float32 vectors, a block at a time. `lines` are numbered, and `name` is for messages."""
    rows = ((number, text) for number, line in lines if (text := line.rstrip(" \r\n")))
    first = next(rows, None)
    if first is None:
        raise UserError(f"{name} holds no word vectors.")
    fields = first[1].split(" ")
    if len(fields) == 2 and all(field.isdecimal() for field in fields):  # word2vec's header
        promised, size = map(int, fields)
    else:
        promised, size = None, _count_numbers(first[1])
        rows = (row for row in itertools.chain([first], rows))
    if size == 0 or promised == 0:
        raise UserError(f"{name}, line {first[0]}: expected a word and then its numbers, separated by spaces.")
    count = 0
    for block in itertools.batched(rows, _BLOCK_ROWS):
        count += len(block)
        yield _parse_block(block, size, name)
    if promised not in (None, count):
        raise UserError(f"{name} holds {count:,} vectors, but its first line promises {promised:,}. Is it cut short?")


def _parse_block(block: Sequence[tuple[int, str]], size: int, name: str) -> tuple[list[str], np.ndarray]:
    words, texts = [], []
    for number, line in block:
        word, _, numbers = line.partition(" ")
        if not numbers or numbers.count(" ") != size - 1:
            # Either the word has spaces in it, as a few in GloVe 840B do, or the line is ragged.
            if (found := _count_numbers(line)) != size:
                raise UserError(f"{name}, line {number}: expected a word and {size} numbers, but found {found}.")
            word = line.rsplit(" ", size)[0]
            numbers = line[len(word) + 1 :]
        words.append(word)
        texts.append(numbers)
    vectors = _parse_numbers(texts)
    if vectors is None:
        number = next(number for (number, _), text in zip(block, texts, strict=True) if _parse_numbers([text]) is None)
        raise UserError(f"{name}, line {number}: the word must be followed by {size} finite numbers.")
    return words, vectors


def _parse_numbers(texts: list[str]) -> np.ndarray | None:
    try:
        vectors = np.loadtxt(texts, dtype=np.float32, delimiter=" ", comments=None, ndmin=2)
    except ValueError:
        return None
    return vectors if np.isfinite(vectors).all() else None


def _count_numbers(line: str) -> int:
    """How many numbers end the line. Its first field is the word, even if that looks like a number."""
    return sum(1 for _ in itertools.takewhile(_is_number, reversed(line.split(" ")[1:])))


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
