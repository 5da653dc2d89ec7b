"""One progress bar for a whole stage, on standard error."""

from typing import Any, override

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar

from rlnlp.data.progress_bar import progress_bar
from rlnlp.training.callbacks.lean import LeanCallback


class StageProgressBar(LeanCallback, ProgressBar):
    """Unlike Lightning's own bars, it leaves standard output to the results and writes little to a log file."""

    def __init__(self) -> None:
        super().__init__()
        self._is_disabled = False
        self._bar: Any = None

    @override
    def disable(self) -> None:
        self._is_disabled = True

    @override
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        done = trainer.fit_loop.total_batch_idx + 1
        self._bar = progress_bar(module.stage, module.steps, "step", initial=done, disable=self._is_disabled)

    @override
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if not module.metrics.unread:  # this step was logged
            self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
        self._bar.update()

    @override
    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    @override
    def on_exception(self, *_: Any) -> None:
        if self._bar is not None:
            self._bar.close()
