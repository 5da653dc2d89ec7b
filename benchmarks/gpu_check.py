"""Check every task, model and method on this machine's GPU, without the network, and print one table."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from cases import CASES, Case, matching
from processes import isolated
from verdicts import TABLE_HEADER, Verdict, conclude
from workloads import WORKLOADS, Size

from rlnlp.cli.process import tune_process

_STEPS, _STEPS_ON_CPU = 32, 2
_SECONDS_PER_PROCESS = 240
_LOG_LINES_SHOWN = 25


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("replay", "rates"), help="run only this part")
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="only the rows whose name contains one of these")
    parser.add_argument("--cpu", action="store_true", help="try the check itself on the CPU, at a tiny size")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the runs and logs in this new folder")
    parser.add_argument("--processes", type=int, default=min(16, os.cpu_count() or 1), help="cases checked at once")
    asked = parser.parse_args(arguments)
    if not matching(CASES, asked.only):
        parser.error(f"no row's name contains {' or '.join(asked.only)}")
    if asked.keep and asked.keep.exists():
        parser.error(f"{asked.keep} exists already")
    return asked


class Check:
    """Each row runs in processes of its own, so a crash or a CUDA error fails that row alone."""

    def __init__(self, folder: Path, on_gpu: bool) -> None:
        self.folder, self.on_gpu = folder, on_gpu
        self.cache = f"cache_dir='{folder / 'cache'}'"
        self.stand_ins = isolated("stand_ins:save_stand_ins", folder / "models")

    def replay(self, case: Case) -> Verdict:
        folder = self.folder / f"case_{CASES.index(case)}"
        log = folder.with_suffix(".log")
        overrides = [*case.overrides(_STEPS if self.on_gpu else _STEPS_ON_CPU, self.stand_ins), self.cache]

        def check() -> tuple[str, list[str]]:
            findings = isolated("replay_check:check_case", overrides, folder, log=log, seconds=_SECONDS_PER_PROCESS)
            faults = findings.faults(should_replay=self.on_gpu and case.replays)
            if "without torch.compile" in log.read_text(errors="replace"):
                faults.append("torch.compile failed")
            return findings.describe(), faults

        return verdict_of(case.name, check, log)

    def rate(self, task: str) -> Verdict:
        """The package at the paper's size, beside the plain loop on the same batches in its faster precision."""
        workload, log = WORKLOADS[task], self.folder / f"rate_{task}.log"
        size = workload.on_gpu if self.on_gpu else Size(2, 1, 1)
        overrides = [*workload.on_demo_data(task, size.batch, self.stand_ins, tiny=not self.on_gpu), self.cache]

        def measure(function: str, *arguments: object) -> float:
            rounds = overrides, workload.stage, size.plain_steps, 3
            return 1 / isolated(function, *rounds, *arguments, log=log, seconds=_SECONDS_PER_PROCESS).cost

        def check() -> tuple[str, list[str]]:
            ours = measure("loops:time_package")
            precisions = ["float32", "bfloat16"] if self.on_gpu else ["float32"]
            plain = {name: measure("loops:time_plain", f"plain_{task}:build", True, name) for name in precisions}
            best = max(plain, key=plain.__getitem__)
            found = f"{ours:,.0f} examples/s; tuned plain loop {plain[best]:,.0f} ({best}); {ours / plain[best]:.2f}x"
            return found, ["slower than the plain loop"] if self.on_gpu and ours < plain[best] else []

        return verdict_of(f"{task}: rate at batch {size.batch}", check, log)


def verdict_of(name: str, check: Callable[[], tuple[str, list[str]]], log: Path) -> Verdict:
    started = time.perf_counter()
    try:
        verdict = Verdict(name, *check())
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        verdict = Verdict(name, "", [f"{type(error).__name__}: {cause}"])
        output = log.read_text(errors="replace") if log.exists() else ""
        print(*output.splitlines()[-_LOG_LINES_SHOWN:], sep="\n", file=sys.stderr)
    print(f"{'FAILED' if verdict.faults else 'ok'} in {time.perf_counter() - started:.0f} s: {name}", file=sys.stderr)
    return verdict


def main(arguments: list[str]) -> int:
    asked, started = parse_arguments(arguments), time.perf_counter()
    tune_process()
    os.environ["HF_HUB_OFFLINE"] = "1"
    if asked.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    hardware, on_gpu, _ = isolated("timing:hardware")
    if not (on_gpu or asked.cpu):
        print("PyTorch sees no GPU, so nothing was checked. --cpu tries the check itself on the CPU.", file=sys.stderr)
        return 2
    cases = matching(CASES, asked.only)
    verdicts: list[Verdict] = []
    with nullcontext(asked.keep) if asked.keep else tempfile.TemporaryDirectory() as folder:
        check = Check(Path(folder).absolute(), on_gpu)
        if asked.part != "rates":
            with ThreadPoolExecutor(asked.processes) as pool:
                verdicts += pool.map(check.replay, cases)
        if asked.part != "replay":  # one at a time, so that nothing else disturbs a timing
            verdicts += map(check.rate, dict.fromkeys(case.task for case in cases))
    print(
        f"\n{hardware}; {time.perf_counter() - started:.0f} s\n", TABLE_HEADER, *map(Verdict.line, verdicts), sep="\n"
    )
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
