"""Student's t intervals over seeds, and the strength of the evidence for a difference.

docs/reports.md gives their measured error rates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise

from scipy.special import stdtrit

ALPHA = 0.05
# With fewer seeds, two settings too often land in different modes by chance, however small the p-value.
SEEDS_FOR_A_CLAIM = 5


@dataclass(frozen=True)
class Estimate:
    """A mean over `count` seeds, with the half-width of its confidence interval."""

    mean: float
    margin: float | None  # None if all the values are equal
    count: int

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)


class Evidence(Enum):
    """How strongly the paired seeds support a difference."""

    ONE_SEED = "one seed"
    NONE = "none"
    TENTATIVE = "tentative"
    FIRM = "firm"


def estimate(values: Sequence[float], alpha: float = ALPHA) -> Estimate:
    count = len(values)
    mean = math.fsum(values) / count
    # A spread this small is rounding error, as when each seed gains the same number of correct answers.
    if math.isclose(min(values), max(values), rel_tol=1e-9, abs_tol=1e-9):
        return Estimate(mean if abs(mean) > 1e-9 else 0.0, None, count)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    return Estimate(mean, float(stdtrit(count - 1, 1 - alpha / 2)) * math.sqrt(variance / count), count)


def paired_difference(
    scores: Sequence[float], reference: Sequence[float], comparisons: int
) -> tuple[Estimate, Evidence]:
    """Estimate the mean difference.

    Bonferroni's correction is used because it gives simultaneous intervals, which agree with the verdicts.
    """
    alpha = ALPHA / comparisons
    difference = estimate([a - b for a, b in zip(scores, reference, strict=True)], alpha)
    if difference.count == 1:
        return difference, Evidence.ONE_SEED
    if abs(difference.mean) <= (difference.margin or 0):
        return difference, Evidence.NONE
    # The t statistic is undefined if all the differences are equal, so the exact sign test decides.
    fails_sign_test = difference.margin is None and 2.0 ** (1 - difference.count) > alpha
    weak = difference.count < SEEDS_FOR_A_CLAIM or fails_sign_test
    return difference, Evidence.TENTATIVE if weak else Evidence.FIRM


def unseen_share(seeds: int) -> float:
    """The highest rate of an outcome that this many seeds would all miss with a probability of at least ALPHA."""
    return 1 - ALPHA ** (1 / seeds)


def two_groups(values: Sequence[float]) -> tuple[list[float], list[float]] | None:
    """Split the values at a gap that takes up most of their range, if there is one.

    Fewer than five values are never split, because they often have such a gap by chance.
    """
    ordered = sorted(values)
    if len(ordered) < 5 or estimate(ordered).margin is None:
        return None
    gaps = [high - low for low, high in pairwise(ordered)]
    split = gaps.index(max(gaps)) + 1
    return (ordered[:split], ordered[split:]) if max(gaps) > 0.8 * (ordered[-1] - ordered[0]) else None
