"""What is known about each job, however far it got."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rlnlp.analysis.series import is_finite
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.identity import NOT_SETTINGS, identity
from rlnlp.runs.selection import picking_split
from rlnlp.runs.settings import flatten, parse_override
from rlnlp.runs.sweep import SweepFolder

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
    def identity(self) -> dict[str, str]:
        """Everything but its settings that fed it. Empty if it never read its data."""
        parts = identity(self.result)
        if parts and "inputs" not in self.result and self._has_outside_inputs():
            # Format 1 does not say what those held, so only the jobs of one sweep are taken to have had the same.
            parts["folder"] = _short_hash(bytes(self.source.resolve()))
        return parts

    @property
    def picked_on(self) -> str | None:
        """The split whose score picked the weights."""
        settings = self.settings or {}
        keep, patience = settings.get("trainer.keep", "last"), settings.get("trainer.patience")
        return None if self._only_scores() else picking_split(keep, patience, self.fingerprints)

    @property
    def weights(self) -> str:
        """Equal for runs that scored the very same weights."""
        return self.result.get("weights") or ("the starting ones" if self._only_scores() else str(self.folder.path))

    @cached_property
    def vocabulary(self) -> str:
        """A fingerprint of the tokens that a per-token score is over."""
        files = sorted(self.folder.model.rglob("tokenizer.json"))
        size = (self.settings or {}).get("model.vocabulary")
        return _short_hash(b"".join(map(Path.read_bytes, files)) or repr(size).encode())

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
        if self.result.get("status") == "unreadable":
            return "unreadable"
        return "unfinished" if self.result else "not started"

    def series(self) -> list[dict[str, Any]]:
        """None of them if the file is damaged, which leaves the scores good."""
        return _unless_damaged(self.folder.series)

    def samples(self) -> list[dict[str, Any]]:
        return _unless_damaged(self.folder.samples)

    def _only_scores(self) -> bool:
        settings = self.settings or {}
        stages = [key.removesuffix("epochs") for key in settings if re.fullmatch(r"stages\.[^.]+\.epochs", key)]
        units = ["epochs" if settings.get(f"{stage}steps") is None else "steps" for stage in stages]
        lengths = [settings[stage + unit] for stage, unit in zip(stages, units, strict=True)]
        return bool(lengths) and not any(lengths)

    def _has_outside_inputs(self) -> bool:
        named = {key: value for key, value in (self.settings or {}).items() if value}
        own_baseline = any(key.endswith(".baseline.name") and ":" in str(value) for key, value in named.items())
        return own_baseline or any(key.endswith(("init_from", "task_source", ".reward.function")) for key in named)


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _unless_damaged(read: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]]:
    try:
        return read()
    except UserError:
        return []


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
    if all(run.result.get("status") == "unreadable" for run in runs.values()):
        raise UserError(next(iter(runs.values())).result["error"])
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
    try:
        result = folder.result() if folder.holds_run() else {}
        config = complete(folder.config()) if folder.holds_plan() else {}
    except UserError as error:
        result, config = {"status": "unreadable", "error": str(error)}, {}
    typed = dict(map(parse_override, overrides or config.get("overrides") or []))
    seed = result.get("seed", config.get("seed"))
    if seed is None and typed.get("seed", "").isdecimal():
        seed = int(typed["seed"])
    choices = {key: value for key, value in typed.items() if key.replace("/", ".").split(".")[0] not in _NOT_SWEPT}
    settings = flatten({key: value for key, value in config.items() if key not in NOT_SETTINGS})
    if settings:
        settings |= _chosen(result)
    if _CPU_PRECISION not in choices:
        settings.pop(_CPU_PRECISION, None)
    return Run(folder, source, seed, choices, settings or None, result)
