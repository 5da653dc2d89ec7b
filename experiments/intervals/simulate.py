"""How often the report's intervals cover the truth, and how often its verdicts are wrong. Prints a Markdown table."""

import argparse
from dataclasses import dataclass

import numpy as np

from rlnlp.analysis.statistics.intervals import Estimate, Evidence, estimate, paired_difference

COMPARISONS = 3


@dataclass(frozen=True)
class Scores:
    """Normal around `solved`, except for a share of seeds that stay near 50."""

    solved: float
    spread: float = 1.0
    stuck: float = 0.0

    @property
    def mean(self) -> float:
        return (1 - self.stuck) * self.solved + self.stuck * 50

    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> list:
        solved, stuck = random.normal(self.solved, self.spread, shape), random.normal(50, 1, shape)
        return np.where(random.random(shape) < self.stuck, stuck, solved).tolist()


# The reference's scores, and those of each setting that is compared with it.
SCENARIOS = {
    "Normal": (Scores(90), Scores(90)),
    "Normal, others 3 SD higher": (Scores(90), Scores(93)),
    "Half stuck": (Scores(95, stuck=0.5), Scores(95, stuck=0.5)),
    "A tenth stuck": (Scores(95, stuck=0.1), Scores(95, stuck=0.1)),
    "A fifth stuck, the rest exactly 100": (Scores(100, 0, stuck=0.2), Scores(100, 0, stuck=0.2)),
    "Half stuck, others a tenth": (Scores(95, stuck=0.5), Scores(95, stuck=0.1)),
    "A tenth stuck, others normal with the same mean": (Scores(95, stuck=0.1), Scores(90.5)),
}
COLUMNS = ["Mean covered", "Difference covered", "False claim", "False claim or tentative", "True claim"]


def covers(found: Estimate, truth: float) -> bool:
    """No interval counts as an interval of zero width."""
    return abs(found.mean - truth) <= (found.margin or 0) + 1e-9


def trial(reference: list[float], others: list[list[float]], mean: float, gap: float) -> list[bool]:
    family = [paired_difference(scores, reference, len(others)) for scores in others]
    wrong = {evidence for difference, evidence in family if difference.mean * gap <= 1e-9}
    first, evidence = family[0]
    return [
        covers(estimate(reference), mean),
        covers(paired_difference(others[0], reference, 1)[0], gap),
        Evidence.FIRM in wrong,
        bool(wrong & {Evidence.FIRM, Evidence.TENTATIVE}),
        evidence is Evidence.FIRM and first.mean * gap > 1e-9,
    ]


def rates(reference: Scores, other: Scores, seeds: int, trials: int) -> np.ndarray:
    random = np.random.default_rng(0)
    draws = zip(reference.draw(random, (trials, seeds)), other.draw(random, (trials, COMPARISONS, seeds)), strict=True)
    return np.mean([trial(*draw, reference.mean, other.mean - reference.mean) for draw in draws], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    trials = parser.parse_args().trials
    print("| Scores | Seeds | " + " | ".join(COLUMNS) + " |\n|:--|" + "--:|" * (len(COLUMNS) + 1))
    for name, (reference, other) in SCENARIOS.items():
        for seeds in (3, 5, 10):
            cells = [f"{rate:.1%}" for rate in rates(reference, other, seeds, trials)]
            if np.isclose(reference.mean, other.mean):
                cells[-1] = "-"
            print(f"| {name} | {seeds} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
