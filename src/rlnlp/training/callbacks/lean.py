"""A base class for callbacks that are in every run, and so must not slow a small model's step."""

from typing import Any

from pytorch_lightning import Callback


class LeanCallback(Callback):
    """Lightning times every hook that it calls, even an empty one. It skips a hook that is None."""

    on_train_batch_start: Any = None
    on_before_optimizer_step: Any = None
    on_train_batch_end: Any = None
