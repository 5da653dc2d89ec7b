"""The logger that writes metrics.jsonl."""

import math
from collections.abc import Callable, Mapping
from typing import Any, override

from pytorch_lightning.loggers import Logger

from rlnlp.runs.folder import RunFolder


class RunFolderLogger(Logger):
    """Gathers whatever is logged into one row, which is written once it has the metrics of training steps."""

    def __init__(self, run: RunFolder, after_row: Callable[[], None]) -> None:
        super().__init__()
        self._run, self._after_row = run, after_row
        self._row: dict[str, float] = {}

    @property
    @override
    def name(self) -> str:
        return "lightning"  # a ModelCheckpoint writes to the run's folder of this name

    @property
    @override
    def version(self) -> str:
        return ""

    @property
    @override
    def save_dir(self) -> str:
        return str(self._run.path)

    @override
    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """They are in config.json."""

    @override
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._row |= {name: value for name, value in metrics.items() if _is_json_number(value) and name != "epoch"}

    @property
    def has_row(self) -> bool:
        return "train/examples_per_second" in self._row

    def write_row(self, step: int, stage: str, seconds: float) -> None:
        where = {"step": step, "stage": stage, "seconds": seconds}
        self._run.append_metric_row(where | {name: value for name, value in self._row.items() if name not in where})
        self._row = {}
        self._after_row()


def _is_json_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
