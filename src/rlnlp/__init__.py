"""Policy-gradient training for NLP. Importing the package loads no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from rlnlp import metrics

if TYPE_CHECKING:
    from rlnlp.model import Model

__all__ = ["load", "metrics"]


def load(run: str | Path, accelerator: str = "auto", task: str | None = None, **decoding: object) -> "Model":
    """The trained model in a run folder. `accelerator` is `auto`, `cpu` or `cuda`.

    `task` is `FILE.py:NAME` or `MODULE:NAME`, for a task of your own that is not installed.
    `decoding` changes the model settings that only affect prediction, such as `trigram_blocking=True`.
    """
    from rlnlp.model import Model
    from rlnlp.tasks import load_task

    if task:
        load_task(task)
    return Model(run, accelerator, **decoding)
