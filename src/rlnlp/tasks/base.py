"""The data module that every task shares. It goes from the names and settings that users type to prepared data."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, ClassVar

from rlnlp.config.models import default_settings
from rlnlp.config.registry import TASKS, find_task
from rlnlp.data.cache import Cache
from rlnlp.errors import UserError
from rlnlp.runs.plan import ModelSettings
from rlnlp.training.datamodule import PreparedDataModule
from rlnlp.training.preparing.overlap import refuse_overlap
from rlnlp.training.preparing.prepare import prepare_data
from rlnlp.training.preparing.task_data import TaskData
from rlnlp.training.spec import TaskSpec

type Values = dict[str, Any]


class TaskDataModule(PreparedDataModule):
    """Reads and encodes a task's data, and serves it to a `PolicyGradientModule`. Its `task` builds the network.

    Args:
        task: The name of a built-in task, or your own `TaskSpec`.
        model: The model that the data is encoded for, as in `model=NAME`. The default is the task's first.
        data: The data, as in `data=NAME`.
        size: `small` or `paper`. The default is `small` for demo data, and `paper` for any other.
        model_settings: Changes to the `model.*` settings, such as `{"hidden": 32}`.
        data_settings: Changes to the `data.*` settings, such as `{"train": "train.jsonl"}`.
        batch_size: The number of examples in one update, over all devices. The default is the model's.
        accumulate: Splits each batch into this many micro-batches, to save memory. The update stays the same.
        evaluation_batch_size: The default is `batch_size`.
        seed: Decides the order of the batches. The default is the seed of Lightning's `seed_everything`, or zero.
        cache_dir: Where downloads and prepared data are kept. The default is `$RLNLP_CACHE`, or `~/.cache/rlnlp`.
        prepared: The `data` of another data module, to use in place of reading any.
    """

    default_task: ClassVar[str | None] = None

    def __init__(
        self,
        task: str | TaskSpec | None = None,
        *,
        model: str | None = None,
        data: str = "demo",
        size: str | None = None,
        model_settings: Mapping[str, Any] | None = None,
        data_settings: Mapping[str, Any] | None = None,
        batch_size: int | None = None,
        accumulate: int = 1,
        evaluation_batch_size: int | None = None,
        seed: int | None = None,
        cache_dir: str | Path | None = None,
        prepared: TaskData | None = None,
    ) -> None:
        default_batch_size = prepared.task.settings.training.batch_size if prepared else 0
        if prepared is None:
            if not (task := task or self.default_task):
                raise UserError(f"A TaskDataModule needs a task: one of {', '.join(TASKS)}, or your own TaskSpec.")
            spec = find_task(task) if isinstance(task, str) else task
            model_values, data_values, default_batch_size = _defaults(spec, model, data, size)
            model_values.update(_with_paths_as_text(model_settings))
            data_values.update(_with_paths_as_text(data_settings))
            prepared = _prepare(spec, model_values, data_values, cache_dir)
        super().__init__(
            prepared,
            batch_size or default_batch_size,
            accumulate=accumulate,
            evaluation_batch_size=evaluation_batch_size,
            seed=seed,
        )


def _with_paths_as_text(settings: Mapping[str, Any] | None) -> Values:
    return {name: str(value) if isinstance(value, Path) else value for name, value in (settings or {}).items()}


def _defaults(spec: TaskSpec, model: str | None, data: str, size: str | None) -> tuple[Values, Values, int]:
    """The settings of the model and of the data, and the batch size."""
    if spec.name in TASKS:
        model_values, data_values, trainer = default_settings(spec.name, model, data, size)
        return model_values, data_values, trainer["batch_size"]
    # The user's task has no YAML files. Its model's defaults are in its class, and its data's are every task's.
    model = model or next(iter(spec.models))
    batch_size = spec.models.get(model, ModelSettings).training.batch_size
    return {"name": model}, default_settings("babi", data=data)[1], batch_size


def _prepare(spec: TaskSpec, model: Values, data: Values, cache_dir: str | Path | None) -> TaskData:
    folder = Path(cache_dir or os.environ.get("RLNLP_CACHE", "~/.cache/rlnlp")).expanduser()
    if spec.name not in TASKS:  # its code may be a notebook's cell, so nothing would show that the cache is stale
        folder = Path(mkdtemp(dir=_scratch_folder().name))
    settings = spec.data_settings(data)
    prepared = prepare_data(spec, model, settings, Cache(folder))
    refuse_overlap(prepared.overlap_with(prepared.trained_inputs()), prepared.summary()["examples"], settings, None)
    return TaskData(prepared.task(spec, model), prepared, Cache(folder))


@cache
def _scratch_folder() -> TemporaryDirectory:
    """It is deleted when the process ends."""
    return TemporaryDirectory(prefix="rlnlp-")
