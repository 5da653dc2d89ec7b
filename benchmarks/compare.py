"""Compare two checkouts of the package: whether seeded runs give equal numbers, and how fast each task trains."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from cases import CASES, Case, matching
from checkouts import Checkout
from outcomes import RATE, differing_names, logged_rows, seeded_metrics
from timed_runs import TimedRun, timed_runs
from verdicts import TABLE_HEADER, Verdict, conclude

_STEPS = 10  # of each stage, which is more than one epoch of a case's data
_LEAST_RATIO = 0.95


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=_checkout, help="the folder of the earlier checkout")
    parser.add_argument("after", type=_checkout, help="the folder of the later checkout")
    parser.add_argument("part", nargs="?", choices=("losses", "rates"), help="run only this part")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="only the rows whose name contains one of these")
    parser.add_argument("--rounds", type=int, default=7, help="how many times each checkout is timed")
    parser.add_argument("--paper", action="store_true", help="time the papers' sizes too, as is always done on a GPU")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the runs here, and reuse BEFORE's seeded runs if it has them"
    )
    return parser.parse_args(arguments)


def _checkout(text: str) -> Path:
    if not ((path := Path(text).resolve()) / "src" / "rlnlp").is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a checkout: it has no src/rlnlp")
    return path


def compare_losses(before: Checkout, after: Checkout, case: Case, stand_ins: dict[str, Path]) -> Verdict:
    """On the CPU, where a seeded run repeats bit for bit. The two checkouts train at the same time."""
    name, overrides = f"case_{CASES.index(case)}", [*case.overrides(_STEPS, stand_ins), "trainer.accelerator=cpu"]
    first, second = before.folder / name, after.folder / name
    record, command = first.with_suffix(".command"), " ".join([str(before.source), *overrides])
    is_recorded = record.exists() and record.read_text() == command
    runs = {side: _train_afresh(side, name, overrides) for side in ([after] if is_recorded else [before, after])}
    if faults := _failures(runs):
        return Verdict(case.name, "", faults)
    record.write_text(command)
    faults = list(_metric_differences(first, second))
    for checkpoint in ("last", "best"):
        if distance := after.call("outcomes:weight_distance", first, second, checkpoint).result():
            faults.append(f"the weights in {checkpoint}.pt are {distance:.0e} apart")
    return Verdict(case.name, "different" if faults else f"{len(logged_rows(first))} steps and weights equal", faults)


def _metric_differences(first: Path, second: Path) -> Iterator[str]:
    rows, others = seeded_metrics(first), seeded_metrics(second)
    if len(rows) != len(others):
        yield f"{len(rows)} logged rows became {len(others)}"
    for row, other in zip(rows, others, strict=False):
        if names := differing_names(row, other):
            yield f"at step {row['step']}, {names[0]} was {row.get(names[0])} and is {other.get(names[0])}"
            return


def compare_rates(before: Checkout, after: Checkout, run: TimedRun, rounds: int, on_gpu: bool) -> Verdict:
    """A machine's speed drifts, which must favor neither checkout.

    On a CPU they train at the same time, on one thread each. On a GPU they take turns, and swap who goes first.
    """
    rates: dict[Checkout, list[float]] = {before: [], after: []}
    overrides = run.overrides if on_gpu else [*run.overrides, "++trainer.threads=1"]
    for number in range(rounds):
        sides = [after, before] if number % 2 else [before, after]
        for turn in [[side] for side in sides] if on_gpu else [sides]:
            if faults := _failures({side: _train_afresh(side, "timed", overrides) for side in turn}):
                return Verdict(run.name, "", faults)
        for side in sides:
            rows = [row for row in logged_rows(side.folder / "timed") if row["stage"] == run.stage]
            rates[side].append(median(row[RATE] for row in rows[run.warm_up_rows :]))
    ratios = [new / old for old, new in zip(rates[before], rates[after], strict=True)]
    found = (
        f"{median(rates[before]):,.1f} examples/s before and {median(rates[after]):,.1f} after: {median(ratios):.0%} "
        f"({min(ratios):.0%} to {max(ratios):.0%} by round)"
    )
    return Verdict(run.name, found, [f"below {_LEAST_RATIO:.0%}"] if median(ratios) < _LEAST_RATIO else [])


def _train_afresh(side: Checkout, name: str, overrides: list[str]) -> Future:
    shutil.rmtree(side.folder / name, ignore_errors=True)
    return side.train(name, overrides)


def _failures(runs: dict[Checkout, Future]) -> list[str]:
    """Wait for the runs, and describe each one that failed."""
    wait(runs.values())
    faults = []
    for side, run in runs.items():
        if error := run.exception():
            print(*side.log.read_text(errors="replace").splitlines()[-3:], error.__cause__, sep="\n", file=sys.stderr)
            faults.append(f"{side.folder.name}: {error!r}")
    return faults


def compare(asked: argparse.Namespace, folder: Path, stack: ExitStack) -> Iterator[Verdict]:
    with closing(Checkout(Path(__file__).resolve().parents[1], folder / "models")) as own:
        stand_ins = own.call("stand_ins:save_stand_ins", own.folder).result()
        hardware, on_gpu, _ = own.call("timing:hardware").result()
    print(f"{hardware}\n\n{TABLE_HEADER}", flush=True)
    before = stack.enter_context(closing(Checkout(asked.before, folder / "before")))
    after = stack.enter_context(closing(Checkout(asked.after, folder / "after")))
    if asked.part != "rates":
        for case in matching(CASES, asked.only):
            yield compare_losses(before, after, case, stand_ins)
    if asked.part != "losses":
        for run in matching(timed_runs(stand_ins, on_gpu, asked.paper or on_gpu), asked.only):
            yield compare_rates(before, after, run, asked.rounds, on_gpu)


def main(arguments: list[str]) -> int:
    asked, verdicts = parse_arguments(arguments), []
    with ExitStack() as stack:
        folder = asked.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for verdict in compare(asked, folder.resolve(), stack):
            print(verdict.line(), flush=True)
            verdicts.append(verdict)
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
