"""The confidence interval of a share of independent trials."""

from scipy.special import betaincinv

from rlnlp.analysis.statistics.intervals import ALPHA


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval. Unlike Student's, it stays within 0 to 1, and has a width at both ends."""
    low = 0.0 if count == 0 else betaincinv(count, total - count + 1, ALPHA / 2)
    high = 1.0 if count == total else betaincinv(count + 1, total - count, 1 - ALPHA / 2)
    return float(low), float(high)
