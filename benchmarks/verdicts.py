"""The rows that gpu_check.py and compare.py print, and what a row of the GPU check has to show in order to pass."""

from typing import NamedTuple

# Atomic additions come in no fixed order on a GPU, and a difference in the last bit can change a sampled action.
LEAST_AGREEING_SHARE = 0.8
MOST_WEIGHT_DISTANCE = 1e-3
TABLE_HEADER = "| Check | Found | Result |\n|:--|:--|:--|"


class Findings(NamedTuple):
    finite: bool  # whether every final score on the default path is
    replayed_share: float  # of the backward passes, in the stage that replayed the fewest
    agreeing_share: float  # of the steps, whose training metrics are the same with and without graphs
    weight_distance: float  # between the final weights with and without graphs, relative to their norm

    def describe(self) -> str:
        return (
            f"{self.replayed_share:.0%} replayed; {self.agreeing_share:.0%} of steps as in eager; "
            f"weights {self.weight_distance:.0e} apart"
        )

    def faults(self, should_replay: bool) -> list[str]:
        checks = {
            "a score is not finite": self.finite,
            "a stage replayed no graph": self.replayed_share > 0 or not should_replay,
            "the metrics differ from eager training's": self.agreeing_share >= LEAST_AGREEING_SHARE,
            "the weights differ from eager training's": self.weight_distance <= MOST_WEIGHT_DISTANCE,
        }
        return [fault for fault, passed in checks.items() if not passed]


class Verdict(NamedTuple):
    """One row of the table."""

    check: str
    found: str
    faults: list[str]

    def line(self) -> str:
        result = f"FAILED: {'; '.join(self.faults)}" if self.faults else "ok"
        return f"| {self.check} | {self.found} | {result} |"


def conclude(verdicts: list[Verdict]) -> int:
    """Print the count of failed rows, and return the exit status. Checking nothing is a failure too."""
    failed = sum(bool(verdict.faults) for verdict in verdicts)
    print(f"\n{failed} of {len(verdicts)} rows failed.")
    return 1 if failed or not verdicts else 0
