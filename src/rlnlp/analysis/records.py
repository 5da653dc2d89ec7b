"""What is known about each job, however far it got."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlnlp.analysis.series import is_finite
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.settings import flatten, parse_override
from rlnlp.runs.sweep import SweepFolder

_NOT_SETTINGS = {"seed", "runtime", "overrides"}
_NOT_SWEPT = {"seed", "runtime", "hydra", "logger", "diagnostics"}
# Like the hardware, it only says what `precision=auto` comes to. So it parts two runs only if it was typed.
_CPU_PRECISION = "trainer.cpu_bfloat16"

type Completion = Callable[[dict[str, Any]], dict[str, Any]]  # adds to a config the defaults that it leaves out


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    source: Path  # the sweep or run folder that the user named
    seed: int | None
    choices: dict[str, str]  # the typed overrides that can affect results
    settings: dict[str, Any] | None  # resolved, under dotted names; None if the job never wrote them
    result: dict[str, Any]

    @property
    def finished(self) -> bool:
        return self.result.get("status") == "finished"

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.result.get("data") or {}

    @property
    def chosen(self) -> dict[str, Any]:
        return _chosen(self.result)

    @property
    def metrics(self) -> dict[str, float]:
        found = self.result.get("metrics") or {}
        return {name: value for name, value in found.items() if self.finished and is_finite(value)}

    def outcome(self, metric: str) -> str:
        """`finished` if the run has a score, or else why it has none."""
        if self.finished:
            return "finished" if metric in self.metrics else "unscored"
        if self.result.get("status") == "failed":
            return "diverged" if self.result.get("diverged") else "failed"
        return "unfinished" if self.result else "not started"


def canonical(value: Any) -> str:
    """Text that is equal for equal settings: key order is ignored, and 1 is 1.0."""
    return json.dumps(json.loads(json.dumps(value), parse_float=_number), sort_keys=True, ensure_ascii=False)


def _number(text: str) -> float:
    value = float(text)
    return int(value) if value.is_integer() else value


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value)


def load_runs(paths: Sequence[Path], complete: Completion = dict) -> list[Run]:
    """Every job under `paths`, in order. A folder that is named twice is read once."""
    runs: dict[Path, Run] = {}
    for source in (Path(path).expanduser() for path in paths):
        for folder, overrides in _jobs(source):
            if folder.path.resolve() not in runs:
                runs[folder.path.resolve()] = _load_run(folder, source, overrides, complete)
    if not runs:
        raise UserError("There are no jobs to report on. Name at least one sweep or run folder that has some.")
    return list(runs.values())


def _jobs(source: Path) -> list[tuple[RunFolder, list[str] | None]]:
    if SweepFolder(source).holds_sweep():
        return [(job.folder, job.overrides) for job in SweepFolder(source).jobs()]
    if RunFolder(source).holds_run():
        return [(RunFolder(source), None)]
    raise UserError(f"{source} is neither a sweep folder nor a run folder: it has no sweep.json or result.json.")


def _chosen(result: dict[str, Any]) -> dict[str, Any]:
    """The settings that the config left to the training data."""
    return {f"model.{key}": value for key, value in (result.get("chosen") or {}).items()}


def _load_run(folder: RunFolder, source: Path, overrides: list[str] | None, complete: Completion) -> Run:
    result = folder.result() if folder.holds_run() else {}
    config = complete(folder.config()) if folder.holds_plan() else {}
    typed = dict(map(parse_override, overrides or config.get("overrides") or []))
    seed = result.get("seed", config.get("seed"))
    if seed is None and typed.get("seed", "").isdecimal():
        seed = int(typed["seed"])
    choices = {key: value for key, value in typed.items() if key.replace("/", ".").split(".")[0] not in _NOT_SWEPT}
    settings = flatten({key: value for key, value in config.items() if key not in _NOT_SETTINGS})
    if settings:
        settings |= _chosen(result)
    if _CPU_PRECISION not in choices:
        settings.pop(_CPU_PRECISION, None)
    return Run(folder, source, seed, choices, settings or None, result)
