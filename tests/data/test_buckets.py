import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.data.buckets import Buckets, bucket_size
from rlnlp.data.corpus import Axis, Corpus

_LENGTHS = st.lists(st.tuples(st.integers(1, 700), st.integers(0, 70)), min_size=1, max_size=60)


def corpus_of(lengths):
    long, short = np.array(lengths).T
    axes = {
        "long": Axis.of(long, token=np.arange(1, long.sum() + 1, dtype=np.int32)),
        "short": Axis.of(short, usual=8, word=np.ones(short.sum(), np.int32)),
    }
    return Corpus(axes)


def test_the_ladder():
    assert bucket_size(np.array([0, 1, 9, 64, 65, 129, 300])).tolist() == [2, 2, 10, 64, 80, 160, 320]


def test_a_batch_is_its_rows_padded_with_zeros():
    batch = corpus_of([(2, 0), (3, 0)]).batch(torch.tensor([1, 0]), (4, 2))
    assert batch["token"].tolist() == [[3, 4, 5, 0], [1, 2, 0, 0]]
    assert torch.equal(batch["long_mask"], batch["token"] > 0)
    assert not batch["short_mask"].any()


@settings(derandomize=True, deadline=None)
@given(_LENGTHS, st.integers(1, 9), st.booleans(), st.integers(0, 9))
def test_every_example_is_in_one_batch_that_is_wide_enough(lengths, size, few_shapes, seed):
    buckets = Buckets(corpus_of(lengths), few_shapes)
    epoch = buckets.shuffled(size, np.random.default_rng(seed))
    assert sum(len(rows.numbers) != size for rows in epoch) <= 1
    for batches in (epoch, list(buckets.in_order(size))):
        assert sorted(np.concatenate([rows.numbers for rows in batches])) == list(range(len(lengths)))
        for numbers, widths in batches:
            assert (np.array(lengths)[numbers] <= widths).all()
            assert (np.array(widths) <= buckets.largest(size).widths).all()
