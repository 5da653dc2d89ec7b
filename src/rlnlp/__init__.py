"""Policy-gradient training for NLP. Importing the package loads no torch."""

__lazy_modules__ = ["rlnlp.api", "rlnlp.model", "rlnlp.config.registry"]

from pathlib import Path

from rlnlp import metrics
from rlnlp.api import train
from rlnlp.config.registry import TASKS, load_task
from rlnlp.errors import UserError
from rlnlp.model import Model
from rlnlp.version import __version__

__all__ = ["__version__", "load", "metrics", "train"]


def load(run: str | Path, accelerator: str = "auto", task: str | None = None, **decoding: object) -> "Model":
    """The trained model in a run folder. `accelerator` is `auto`, `cpu` or `cuda`.

    `task` is `FILE.py:NAME` or `MODULE:NAME`, for a task of your own that is not installed.
    `decoding` changes the model settings that only affect prediction, such as `trigram_blocking=True`.
    """
    named = load_task(task).name if task and task not in TASKS else task
    model = Model(run, accelerator, **decoding)
    if named and named != model.plan.task:
        raise UserError(f"{run} was trained for task={model.plan.task}, not task={task}.")
    return model
