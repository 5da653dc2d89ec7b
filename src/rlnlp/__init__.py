"""Policy-gradient training for NLP. Importing the package loads no torch."""

__lazy_modules__ = [
    "rlnlp.api",
    "rlnlp.config.registry",
    "rlnlp.data.cache",
    "rlnlp.data.corpus",
    "rlnlp.data.files",
    "rlnlp.model",
    "rlnlp.runs.atomic",
    "rlnlp.runs.plan",
    "rlnlp.training.spec",
    "rlnlp.training.task",
]

from pathlib import Path

from rlnlp import metrics
from rlnlp.api import train
from rlnlp.config.registry import TASKS, load_task
from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Axis, Batch, Corpus
from rlnlp.data.files import Record
from rlnlp.errors import UserError
from rlnlp.exports import lazy_exports
from rlnlp.model import Model
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.runs.plan import ModelSettings, TrainingDefaults
from rlnlp.training.spec import TaskSpec
from rlnlp.training.task import Act, Prediction, Task
from rlnlp.version import __version__

__all__ = [
    "Act",
    "Axis",
    "Batch",
    "Cache",
    "Corpus",
    "Model",
    "ModelSettings",
    "PolicyGradientModule",
    "Prediction",
    "Record",
    "Task",
    "TaskDataModule",
    "TaskSpec",
    "TrainingDefaults",
    "UserError",
    "WarmupDecay",
    "__version__",
    "load",
    "metrics",
    "read_json",
    "train",
    "write_json",
]

# These need Lightning, which predicting does not import on any Python.
__getattr__ = lazy_exports(
    __name__,
    {
        "PolicyGradientModule": ".training.module",
        "TaskDataModule": ".tasks.base",
        "WarmupDecay": ".training.optimization.schedule",
    },
)


def load(
    run: str | Path, accelerator: str = "auto", task: str | None = None, model: str | None = None, **decoding: object
) -> "Model":
    """The trained model in a run folder. `accelerator` is `auto`, `cpu` or `cuda`.

    `task` is `FILE.py:NAME` or `MODULE:NAME`, for a task of your own that is not installed. `model` names a network
    of your own in the same way. A run folder alone never causes such code to be imported.
    `decoding` changes the model settings that only affect prediction, such as `trigram_blocking=True`.
    """
    named = load_task(task).name if task and task not in TASKS else task
    loaded = Model(run, accelerator, model, **decoding)
    if named and named != loaded.plan.task:
        raise UserError(f"{run} was trained for task={loaded.plan.task}, not task={task}.")
    return loaded
