"""Finds out which of Lightning's hooks anybody uses. Showing them a step costs time, so unused ones get nothing."""

from typing import NamedTuple

from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar
from pytorch_lightning.utilities.model_helpers import is_overridden


class UsedHooks(NamedTuple):
    before_backward: bool
    gradients: bool  # `on_after_backward` or `on_before_optimizer_step`
    step_metrics: bool  # `on_train_batch_end`


def used_hooks(module: LightningModule) -> UsedHooks:
    callbacks = [callback for callback in module.trainer.callbacks if not _needs_nothing(callback)]  # type: ignore[attr-defined]

    def is_used(hook: str) -> bool:
        by_callback = any(is_overridden(hook, callback, Callback) for callback in callbacks)
        return by_callback or is_overridden(hook, module, LightningModule)

    return UsedHooks(
        before_backward=is_used("on_before_backward"),
        gradients=is_used("on_after_backward") or is_used("on_before_optimizer_step"),
        step_metrics=is_used("on_train_batch_end"),
    )


def _needs_nothing(callback: Callback) -> bool:
    """Lightning's default callbacks are content with the metrics of the last logged step."""
    return isinstance(callback, ProgressBar) or (type(callback) is ModelCheckpoint and callback.monitor is None)
