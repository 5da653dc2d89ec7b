from math import comb

import pytest

from rlnlp.analysis.statistics.shares import share_interval


def chance_of(counts, total, share):
    return sum(comb(total, count) * share**count * (1 - share) ** (total - count) for count in counts)


def test_each_end_leaves_a_binomial_tail_of_two_and_a_half_percent():
    for count, total in [(1, 2), (1, 10), (7, 10), (50, 100), (99, 100)]:
        low, high = share_interval(count, total)
        assert chance_of(range(count, total + 1), total, low) == pytest.approx(0.025)
        assert chance_of(range(count + 1), total, high) == pytest.approx(0.025)


def test_none_and_all_have_intervals_within_zero_to_one():
    for total in (1, 5, 100):
        assert share_interval(0, total) == (0, pytest.approx(1 - 0.025 ** (1 / total)))
        assert share_interval(total, total) == (pytest.approx(0.025 ** (1 / total)), 1)
