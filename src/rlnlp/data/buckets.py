"""Groups examples of similar length into batches that have only a few different shapes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlnlp.data.corpus import Corpus

type Widths = tuple[int, ...]  # one per axis of the corpus

# Evaluation batches hold fewer rows once examples are longer than this, so that memory use stays constant.
_FULL_BATCH_WIDTH = 256


class Rows(NamedTuple):
    """A batch, as the indices of its examples and the padded width of each axis."""

    numbers: np.ndarray
    widths: Widths


def bucket_size(lengths: np.ndarray) -> np.ndarray:
    """Round lengths up to the next bucket size. There are four sizes per doubling: 64, 80, 96, 112, 128, 160, ..."""
    lengths = np.maximum(lengths, 1)
    step = np.maximum(2, 2 ** np.floor(np.log2(lengths)).astype(np.int64) // 4)
    return -(-lengths // step) * step


def _coarse_bucket_size(lengths: np.ndarray, usual: int) -> np.ndarray:
    doublings = np.ceil(np.log2(np.maximum(lengths, usual) / usual)).astype(np.int64)
    return np.minimum(usual * 2**doublings, bucket_size(lengths.max()))


class Buckets:
    """Makes batches of examples with similar lengths.

    `few_shapes` pads the cheap axes more, because a GPU records one CUDA graph for each shape.
    """

    def __init__(self, corpus: Corpus, few_shapes: bool = False) -> None:
        axes = [(axis.lengths.cpu().numpy(), axis.usual) for axis in corpus.axes.values()]
        self._keys = np.stack([bucket_size(n) if usual is None else _coarse_bucket_size(n, usual) for n, usual in axes])
        self._widths = self._keys if few_shapes else np.stack([bucket_size(lengths) for lengths, _ in axes])

    def __len__(self) -> int:
        return self._keys.shape[1]

    def shuffled(self, batch_size: int, random: np.random.Generator) -> list[Rows]:
        """Return one epoch's batches. Every example appears once, and all batches but one are full."""
        order = np.lexsort([random.permutation(len(self)), *self._keys[::-1]])
        if random.integers(2):
            # Otherwise the short batch, in which each example weighs more, would always hold the longest examples.
            order = order[::-1]
        batches = [self.rows(order[first : first + batch_size]) for first in range(0, len(order), batch_size)]
        return [batches[index] for index in random.permutation(len(batches))]

    def largest(self, batch_size: int) -> Rows:
        """Return a batch that is at least as wide as any other."""
        return Rows(np.argsort(-self._widths[0])[:batch_size], tuple(self._widths.max(1).tolist()))

    def in_order(self, batch_size: int) -> Iterator[Rows]:
        """Yield every example once, the longest first."""
        order = np.lexsort(self._widths[::-1])[::-1]
        while len(order):
            width = max(self._widths[0, order[0]], _FULL_BATCH_WIDTH)
            numbers, order = np.split(order, [max(1, batch_size * _FULL_BATCH_WIDTH // width)])
            yield self.rows(numbers)

    def rows(self, numbers: np.ndarray) -> Rows:
        return Rows(numbers.copy(), tuple(self._widths[:, numbers].max(1).tolist()))
