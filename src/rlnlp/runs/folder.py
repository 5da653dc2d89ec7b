"""The run folder. docs/runs.md describes each file."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rlnlp.errors import UserError
from rlnlp.runs.atomic import read_json, write_json, write_text
from rlnlp.runs.plan import Plan

FORMAT = 2


class RunIsLiveError(UserError):
    """Another process is training in this folder."""


def check_format(found: object, path: Path) -> None:
    if found not in range(1, FORMAT + 1):
        raise UserError(f"{path} has format {found}, but this rlnlp reads up to {FORMAT}. Upgrade rlnlp to open it.")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        folder = cls(Path(path).expanduser())
        if not folder.holds_run():
            raise UserError(f"{path} is not a run folder: it has no result.json.")
        return folder

    @property
    def model(self) -> Path:
        """Everything a model needs besides its trained weights: vocabulary, word vectors, frozen encoder."""
        return self.path / "model"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def code(self) -> Path:
        """A copy of the user's code, for people to read. It is never imported."""
        return self.path / "user_code"

    @property
    def trained_inputs(self) -> Path:
        """Hashes of the inputs that the weights were trained on, in this run and in those that it started from."""
        return self.path / "trained_inputs.npy"

    def checkpoint(self, name: str) -> Path:
        return self.path / "checkpoints" / f"{name}.pt"

    def reported_weights(self) -> Path:
        if not (path := self.checkpoint("best")).is_file():
            raise UserError(f"{path} does not exist. A run has weights to use from its first validation on.")
        return path

    def has_weights(self) -> bool:
        return self.has_trained() or (self.holds_run() and self.checkpoint("best").exists())

    def has_trained(self) -> bool:
        """Whether it has finished or saved a checkpoint. If not, starting it again starts from scratch."""
        return self.holds_run() and (self.checkpoint("last").exists() or self.result().get("status") == "finished")

    def holds_run(self) -> bool:
        return (self.path / "result.json").is_file()

    def holds_plan(self) -> bool:
        return (self.path / "config.json").is_file()

    @contextmanager
    def locked(self, holder: str = "job") -> Iterator[None]:
        """Hold the folder for one job. The system releases the lock however the process ends."""
        lock = FileLock(self.path / f".{holder}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise RunIsLiveError(f"{self.path} is in use by a job that is still running; it was left alone.") from None
        try:
            yield
        finally:
            lock.release()

    def config(self) -> dict[str, Any]:
        if not isinstance(config := read_json(self.path / "config.json"), dict):
            raise UserError(f"{self.path / 'config.json'} is damaged: it holds no settings.")
        return config

    def write_config(self, config: dict[str, Any]) -> None:
        write_json(self.path / "config.json", config)

    def plan(self) -> Plan:
        self.result()  # refuses a format from the future
        return Plan.checked(self.config(), "config")

    def model_settings(self) -> dict[str, Any]:
        """The plan's model settings, with the values that the training data decided filled in."""
        return self.plan().model | self.result().get("chosen", {})

    def result(self) -> dict[str, Any]:
        result = read_json(self.path / "result.json")
        check_format(result.get("format") if isinstance(result, dict) else None, self.path / "result.json")
        return result

    def update_result(self, **fields: Any) -> None:
        """Set the given fields of result.json. A value of None removes its field."""
        known = self.result() if self.holds_run() else {"format": FORMAT}
        write_json(self.path / "result.json", {k: v for k, v in (known | fields).items() if v is not None})

    def metric_rows(self) -> list[dict[str, Any]]:
        """Metrics over time: rows of `step`, `stage`, `seconds` and whichever metrics were logged at that step."""
        return _read_lines(self.metrics_file)

    def append_metric_row(self, row: dict[str, Any]) -> None:
        try:
            with self.metrics_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        except OSError as error:
            raise UserError(f"Could not write {self.metrics_file}: {error.strerror}.") from error

    def write_metric_rows(self, rows: Iterable[dict[str, Any]]) -> None:
        _write_lines(self.metrics_file, rows)

    def samples(self) -> list[dict[str, Any]]:
        """A few validation examples: `id`, `input`, `reference`, `greedy`, `sample` and the two rewards."""
        return _read_lines(self.path / "samples.jsonl")

    def write_samples(self, rows: Iterable[dict[str, Any]]) -> None:
        _write_lines(self.path / "samples.jsonl", rows)

    def write_predictions(self, split: str, rows: Iterable[dict[str, Any]]) -> None:
        _write_lines(self.path / f"predictions.{split}.jsonl", rows)


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def _read_lines(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        return []
    # What follows the last newline is a row that a killed or live job has not finished writing.
    *lines, _ = path.read_bytes().split(b"\n")
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise UserError(f"Could not read {path}: {error}") from error
