import numpy as np
import pytest
from scipy import stats

from rlnlp.analysis.statistics.intervals import Evidence, estimate, paired_difference, two_groups, unseen_share


def test_interval_worked_by_hand():
    # Mean 2, standard deviation 1, and t(0.975, 2) = 4.303 from a printed table.
    assert estimate([1, 2, 3]).interval == pytest.approx((2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)


@pytest.mark.parametrize("comparisons", [1, 3, 7])
@pytest.mark.parametrize("seeds", [5, 10])
def test_differences_and_claims_agree_with_scipy(seeds, comparisons):
    random = np.random.default_rng(seeds)
    seen = set()
    for shift in np.linspace(-4, 4, 25):
        reference = random.normal(80, 10, seeds)
        scores = reference + random.normal(shift, 1, seeds)
        expected = stats.ttest_rel(scores, reference)
        difference, evidence = paired_difference(scores, reference, comparisons)
        assert difference.interval == pytest.approx(tuple(expected.confidence_interval(1 - 0.05 / comparisons)))
        assert evidence is (Evidence.FIRM if expected.pvalue * comparisons < 0.05 else Evidence.NONE)
        seen.add(evidence)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("scores", "reference", "comparisons", "expected"),
    [
        ([99], [10], 1, Evidence.ONE_SEED),
        ([99, 98, 99.5, 99], [50, 51, 50, 49], 1, Evidence.TENTATIVE),
        ([100] * 9, [100] * 9, 1, Evidence.NONE),
        ([0.1 + 0.2] * 9, [0.3] * 9, 1, Evidence.NONE),
        # Equal but for rounding. The sign test gives 2/32 for five seeds and 2/64 for six.
        ([90.2, 80.4, 70.7, 60.3, 99.9], [90.1, 80.3, 70.6, 60.2, 99.8], 1, Evidence.TENTATIVE),
        ([100] * 6, [50] * 6, 1, Evidence.FIRM),
        ([100] * 6, [50] * 6, 2, Evidence.TENTATIVE),
    ],
)
def test_few_seeds_and_no_spread(scores, reference, comparisons, expected):
    assert paired_difference(scores, reference, comparisons)[1] is expected


@pytest.mark.parametrize("stuck", [0, 0.5])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_equal_settings_rarely_give_a_claim(seeds, stuck):
    random = np.random.default_rng(0)
    shape = (2000, 4, seeds)
    sweeps = (random.normal(95, 1, shape) - 45 * (random.random(shape) < stuck)).tolist()
    claims = [any(paired_difference(each, first, 3)[1] is Evidence.FIRM for each in rest) for first, *rest in sweeps]
    assert np.mean(claims) < 0.06


def test_unseen_share_is_the_exact_binomial_bound():
    assert unseen_share(5) == pytest.approx(stats.binomtest(0, 5, alternative="less").proportion_ci(0.95).high)


def test_two_groups():
    assert two_groups([99, 50, 98, 51, 97]) == ([50, 51], [97, 98, 99])
    assert two_groups([80, 81, 83, 84, 88]) is None
    assert two_groups([100] * 5) is None
