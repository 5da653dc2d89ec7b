"""What a sweep saves over separate commands, what sharing a warm start saves, and whether killed runs resume exactly.

python benchmarks/sweeps.py ARCHIVE [--parts overhead sharing kills]
"""

import argparse
import contextlib
import io
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch

from rlnlp.cli import main as run_here
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder
from rlnlp.training.checkpoints import load_checkpoint

PROGRAM = [sys.executable, str(Path(__file__).parents[1] / "run.py")]


def timed(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([*PROGRAM, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def start(*arguments: str) -> subprocess.Popen:
    return subprocess.Popen([*PROGRAM, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_until(condition: Callable[[], bool], process: subprocess.Popen) -> float:
    while process.poll() is None and not condition():
        time.sleep(0.02)
    if not condition():
        sys.exit(f"This ended too soon: {shlex.join(process.args)}")  # type: ignore[arg-type]
    return time.perf_counter()


def has_finished(run: RunFolder) -> bool:
    return run.holds_run() and run.result()["status"] == "finished"


def resident_megabytes(process: subprocess.Popen) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def same_result(run: RunFolder, other: RunFolder) -> bool:
    ours, theirs = (
        [weight for name in ("last", "best") for weight in load_checkpoint(each.checkpoint(name))["weights"].values()]
        for each in (run, other)
    )
    same_weights = all(torch.equal(*pair) for pair in zip(ours, theirs, strict=True))
    return same_weights and run.result()["metrics"] == other.result()["metrics"]


def overhead(task: list[str], folder: Path, options: argparse.Namespace) -> None:
    job, count = [*task, "stages.main.epochs=2"], options.jobs
    runs = [RunFolder(folder / "sweep" / str(number)) for number in range(count)]
    started, memory = time.perf_counter(), []
    with start("-m", *job, f"seed=range({count})", f"hydra.sweep.dir={folder}/sweep") as process:
        for run in runs:
            wait_until(lambda run=run: has_finished(run), process)  # type: ignore[misc]
            memory.append(resident_megabytes(process))
    together = time.perf_counter() - started
    working = sum(run.result()["seconds"][part] for run in runs for part in ("train", "evaluate"))
    apart = sum(timed(*job, f"seed={seed}", f"hydra.run.dir={folder}/{seed}") for seed in range(count))
    print(f"{count} jobs: {together:.1f} s as a sweep, {apart:.1f} s as commands, ratio {together / apart:.2f}")
    print(f"Per job: {working / count:.2f} s training and evaluating, {(together - working) / count:.2f} s besides")
    print("Resident MB after each job:", " ".join(f"{each:.0f}" for each in memory))


def sharing(task: list[str], folder: Path, options: argparse.Namespace) -> None:
    lengths = [f"stages.warm_start.steps={options.steps * 4 // 5}", f"stages.main.steps={options.steps // 5}"]
    sweep = ["-m", *task, *lengths, "baseline=none,moving_average,self_critical,leave_one_out", "estimator.samples=4"]
    on, off = (timed(*sweep, f"share_stages={s}", f"hydra.sweep.dir={folder}/{s}") for s in ("true", "false"))
    shared, unshared = ([job.folder for job in SweepFolder(folder / name).jobs()] for name in ("true", "false"))
    warm = sum([row["seconds"] for row in run.metric_rows() if row["stage"] == "warm_start"][-1] for run in unshared)
    whole = sum(run.result()["seconds"]["train"] for run in unshared)
    print(f"4 baselines, warm start 80% of the steps and {warm / whole:.0%} of the training time")
    print(f"{on:.1f} s with sharing, {off:.1f} s without, {off / on:.2f} times as fast")
    print(f"Identical results: {sum(map(same_result, shared, unshared))} of {len(shared)}")


def kills(task: list[str], folder: Path, options: argparse.Namespace) -> None:
    method = ["model.dropout=0.1", "objective=uncertainty", "objective.kl=0.01", "baseline=moving_average"]
    # Saving ten times a second lets some kills land in a save.
    job = [*task, *method, "stages.warm_start.epochs=5", "stages.main.epochs=5", f"checkpoint_minutes={0.1 / 60}"]
    expected = RunFolder(folder / "whole")
    with start(*job, f"hydra.run.dir={expected.path}") as process:
        started = wait_until(expected.holds_plan, process)
        duration = wait_until(lambda: has_finished(expected), process) - started
    places: Counter[str] = Counter()
    identical = 0
    while places.total() < options.kills:
        run = RunFolder(Path(tempfile.mkdtemp(dir=folder)))
        with start(*job, f"hydra.run.dir={run.path}") as process:
            wait_until(run.holds_plan, process)
            time.sleep(random.uniform(0, duration))
            process.send_signal(signal.SIGKILL)
        if not has_finished(run):
            places[last_saved(run)] += 1
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
                identical += run_here(["resume", str(run.path)]) == 0 and same_result(run, expected)
    print(f"Identical after kill -9 and resume: {identical} of {options.kills}")
    print("Last checkpoint:", ", ".join(f"{place} ({count})" for place, count in places.most_common()))


def last_saved(run: RunFolder) -> str:
    if not run.checkpoint("last").exists():
        return "none yet"
    position = load_checkpoint(run.checkpoint("last"))["position"]
    return f"{'end of' if position['finished'] else 'within'} {position['stage']}"


def main() -> None:
    parts = {part.__name__: part for part in (overhead, sharing, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the bAbI 1.2 archive, or its unpacked folder")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--jobs", type=int, default=30, help="for overhead")
    parser.add_argument("--steps", type=int, default=4000, help="of one run, for sharing")
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    task = ["task=babi", "data=babi", f"data.path='{options.archive.absolute()}'", "data.variant=1k"]
    task += ["trainer.accelerator=cpu", "trainer.threads=1"]
    timed("prepare", *task)
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](task, Path(folder), options)


if __name__ == "__main__":
    main()
