"""Policy-gradient training for NLP. Importing the package loads no torch."""

from pathlib import Path
from typing import TYPE_CHECKING

from rlnlp import metrics

if TYPE_CHECKING:
    from rlnlp.model import Model

__all__ = ["load", "metrics"]


def load(run: str | Path, accelerator: str = "auto", **decoding: object) -> "Model":
    """The trained model in a run folder. `accelerator` is `auto`, `cpu` or `cuda`.

    `decoding` changes the model settings that only affect prediction, such as `trigram_blocking=True`.
    """
    from rlnlp.model import Model

    return Model(run, accelerator, **decoding)
