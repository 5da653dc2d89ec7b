"""Keeps a job's loggers in step with its run folder, through resumes, shared stages and worker processes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

from pytorch_lightning.loggers import Logger

from rlnlp.jobs.components import build
from rlnlp.jobs.loggers.run_folder import RunFolderLogger
from rlnlp.jobs.loggers.wandb import RunWandbLogger
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan


class RunLoggers:
    """The loggers of one process. `on_row` is called whenever metrics.jsonl has grown."""

    def __init__(
        self, plan: Plan, run: RunFolder, wandb: RunWandbLogger | None = None, on_row: Callable[[], None] = lambda: None
    ) -> None:
        self._plan, self._run, self._wandb, self._on_row = plan, run, wandb, on_row
        self._rows_logged = 0
        self.folder = RunFolderLogger(run, self.after_row)

    def after_row(self) -> None:
        self._on_row()
        if self._wandb:
            self._wandb.send_rows()

    @contextmanager
    def for_trainer(self) -> Iterator[list[Logger]]:
        """The user's loggers come first, so that `trainer.logger` is one of them."""
        self._catch_up()
        yield [*self._chosen, *filter(None, [self._wandb]), self.folder]
        if self._chosen:
            self._rows_logged = len(self._run.metric_rows())

    def finish(self, scores: dict[str, float]) -> None:
        """Log the scores of the reported weights."""
        self._catch_up()
        for logger in self._chosen:
            last_step = max((row["step"] for row in self._run.metric_rows()), default=0)
            logger.log_metrics({f"final/{name}": score for name, score in scores.items()}, last_step)
            logger.finalize("success")

    @cached_property
    def _chosen(self) -> list[Logger]:
        loggers = [build(each, save_dir=str(self._run.path)) for each in self._plan.runtime.loggers.values()]
        for logger in loggers:
            logger.log_hyperparams(self._run.config())
        return loggers

    def _catch_up(self) -> None:
        """Log the rows that an earlier attempt, another job or another process wrote."""
        rows = self._run.metric_rows() if self._chosen else []
        for row in rows[self._rows_logged :]:
            metrics = {name: value for name, value in row.items() if name not in ("step", "stage", "seconds")}
            for logger in self._chosen:
                logger.log_metrics(metrics, row["step"])
        self._rows_logged = len(rows)
