"""Training through Hydra: one run, or a sweep with any of its launchers and sweepers."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from rlnlp.cli.composing import CONFIG_MODULE, expand, plain_errors, plan_from
from rlnlp.cli.jobs import recording_failure, train
from rlnlp.cli.summary import finish_sweep
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import Job, SweepFolder


class _Refusal(BaseException):
    """Carries a UserError out of a Hydra callback, where an Exception would become a mere warning."""


class SweepRecorder(Callback):
    """Lists a sweep's jobs before any starts, so that `resume` and `report` know of those that never did."""

    sweep: SweepFolder | None = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        sweep = SweepFolder(Path(config.hydra.sweep.dir).absolute())
        try:
            with plain_errors():
                sweep.create(self._planned_jobs(config, sweep))
        except UserError as error:
            raise _Refusal from error
        SweepRecorder.sweep = sweep

    @staticmethod
    def _planned_jobs(config: DictConfig, sweep: SweepFolder) -> list[Job]:
        """A search picks its jobs as it goes, and each then adds itself."""
        if config.hydra.sweep._get_node("subdir")._value() != "${hydra.job.num}":
            raise UserError("A sweep numbers its jobs' folders itself. Choose the place with hydra.sweep.dir=FOLDER.")
        if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
            return []
        recorded = [f"{key}={values}" for key, values in (config.hydra.sweeper.params or {}).items()]
        jobs = expand(recorded + list(config.hydra.overrides.task))
        return [Job(RunFolder(sweep.path / str(number)), overrides) for number, overrides in enumerate(jobs)]


def launch(arguments: list[str]) -> int:
    SweepRecorder.sweep = None
    application = hydra.main(f"pkg://{CONFIG_MODULE}", "config", version_base="1.3")(_job)
    try:
        # Hydra reads sys.argv, and would print a traceback of its own for any error.
        with patch.object(sys, "argv", [sys.argv[0], *arguments]), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
            with plain_errors():
                application()
    except _Refusal as refusal:
        raise refusal.__cause__ from None  # type: ignore[misc]
    except _JobFailedError:
        pass  # each job has told its own story, and the report counts them
    except UserError:
        if SweepRecorder.sweep:
            SweepRecorder.sweep.discard_if_unused()
        raise
    return finish_sweep(SweepRecorder.sweep) if SweepRecorder.sweep else 0


class _JobFailedError(Exception):
    pass


def _job(config: DictConfig) -> float:
    """Returns the validation score, which a search maximises."""
    state = HydraConfig.get()
    run, overrides = RunFolder(Path(state.runtime.output_dir)), list(state.overrides.task)
    if state.mode == RunMode.RUN:
        try:
            return train(plan_from(config, overrides), run)
        finally:
            with suppress(OSError):
                run.path.rmdir()  # Hydra made it before the config could be refused
    SweepFolder(run.path.parent).add(Job(run, overrides))
    with recording_failure(run):
        return train(plan_from(config, overrides), run, brief=True)
    raise _JobFailedError(f"job {run.path.name} failed")
