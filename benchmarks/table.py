"""What a benchmark finds, and the one table that shows it. No torch here: `processes` says why."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

COLUMNS = ("Work", "Contender", "Result", "Range", "rlnlp is", "Target", "Warm-up", "Peak GiB", "GPU busy", "Notes")
HEADER = f"| {' | '.join(COLUMNS)} |\n|:--|:--|{'--:|' * 7}:--|"


@dataclass
class Measurement:
    seconds: list[float]  # one per round
    peak_bytes: int  # the GPU's memory where one does the work, and otherwise the process's
    count: int | None = None  # how much a round gets done, if the result is a rate
    warm_up: float | None = None  # what the first rounds took beyond the others: compiling and capturing
    gpu_busy: float | None = None  # the share of wall time in which a kernel or a copy runs
    notes: list[str] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return median(self.seconds) / (self.count or 1)


class Entry(NamedTuple):
    contender: str
    result: Measurement | str  # or why there is none
    target: str = ""


class Comparison(NamedTuple):
    work: str
    entries: list[Entry]
    unit: str = "examples"
    ratios: bool = True  # of each later entry's time to the first's


def lines(comparison: Comparison) -> Iterator[str]:
    ours = comparison.entries[0].result
    for number, (contender, result, target) in enumerate(comparison.entries):
        cells = {"Work": "" if number else comparison.work, "Contender": contender, "Target": target}
        if isinstance(result, str):
            cells |= {"Result": "not measured", "Notes": result.replace("|", "/")}
        else:
            cells |= _cells(result, comparison.unit)
            if number and comparison.ratios and isinstance(ours, Measurement):
                cells["rlnlp is"] = f"{_figure(result.cost / ours.cost)}x"
        yield f"| {' | '.join(cells.get(column, '') for column in COLUMNS)} |"


def _cells(result: Measurement, unit: str) -> dict[str, str]:
    def shown(seconds: float) -> float:
        return result.count / seconds if result.count else seconds

    values = sorted(map(shown, result.seconds))
    return {
        "Result": f"{_figure(shown(median(result.seconds)))} {f'{unit}/s' if result.count else 's'}",
        "Range": f"{_figure(values[0])} to {_figure(values[-1])}" if len(values) > 1 else "one run",
        "Warm-up": "" if result.warm_up is None else f"{result.warm_up:.1f} s",
        "Peak GiB": f"{result.peak_bytes / 2**30:.2f}",
        "GPU busy": "" if result.gpu_busy is None else f"{result.gpu_busy:.0%}",
        "Notes": "; ".join(result.notes),
    }


def _figure(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
