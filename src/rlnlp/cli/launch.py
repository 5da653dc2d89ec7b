"""Training through Hydra: one run, or a sweep with any of its launchers and sweepers."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, override
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from rlnlp.cli.composing import (
    CONFIG_DIR,
    composing_jobs_once,
    expand,
    plain_errors,
    plan_from,
    with_quoted_paths,
    with_ready_settings,
)
from rlnlp.cli.jobs import run_in_sweep, train
from rlnlp.cli.summary import finish_sweep
from rlnlp.cli.terminal import say
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.signals import handle_stops, restoring_handlers, stop_at_once
from rlnlp.runs.sweep import Job, SweepFolder


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which makes a callback's Exception a warning, and comments on a job's."""


class SweepRecorder(Callback):
    """Lists a sweep's jobs before any starts, so that `resume` and `report` know of those that never did."""

    sweep: SweepFolder | None = None

    @override
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        sweep = SweepFolder(Path(config.hydra.sweep.dir).absolute())
        try:
            with plain_errors():
                _check_sweep(config)
                sweep.create(_planned_jobs(config, sweep))
        except UserError as error:
            raise _Refusal from error
        SweepRecorder.sweep = sweep
        # An exception, unlike the default death, lets a launcher stop its workers.
        handle_stops(stop_at_once(sweep.path))


def _check_sweep(config: DictConfig) -> None:
    if config.hydra.sweep._get_node("subdir")._value() != "${hydra.job.num}":
        raise UserError("A sweep numbers its jobs' folders itself. Choose the place with hydra.sweep.dir=FOLDER.")
    if config.trainer.num_nodes != 1 and config.hydra.launcher.get("nodes") != config.trainer.num_nodes:
        raise UserError("A sweep with trainer.num_nodes needs hydra/launcher=submitit_slurm to start its nodes.")
    if "minimize" in str(config.hydra.sweeper.get("direction")):
        raise UserError("A higher validation score is a better one. Set hydra.sweeper.direction=maximize.")


def _planned_jobs(config: DictConfig, sweep: SweepFolder) -> list[Job]:
    """A search picks its jobs as it goes, and each then adds itself."""
    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        return []
    recorded = [f"{key}={values}" for key, values in (config.hydra.sweeper.params or {}).items()]
    jobs = expand(recorded + list(config.hydra.overrides.task))
    return [Job(RunFolder(sweep.path / str(number)), overrides) for number, overrides in enumerate(jobs)]


def launch(arguments: list[str]) -> int:
    SweepRecorder.sweep = None
    try:
        _run_hydra(arguments)
    except _Refusal as refusal:
        raise refusal.__cause__ from None  # type: ignore[misc]
    except Exception as error:
        sweep = SweepRecorder.sweep
        if sweep is None or (isinstance(error, UserError) and sweep.discard_if_unused()):
            raise
        # A launcher was refused or lost a worker, or no trial of a search finished. What the jobs did is on disk.
        say(f"The sweep ended early. {type(error).__name__}: {error}")
        finish_sweep(sweep)
        return 1
    return finish_sweep(SweepRecorder.sweep) if SweepRecorder.sweep else 0


def _run_hydra(arguments: list[str]) -> None:
    application = hydra.main(CONFIG_DIR, "config", version_base="1.3")(_job)
    # Hydra reads sys.argv, and would print a traceback of its own for any error.
    with (
        patch.object(sys, "argv", [sys.argv[0], *with_ready_settings(with_quoted_paths(arguments))]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
        composing_jobs_once(),
        restoring_handlers(),
        plain_errors(),
    ):
        application()


def _job(config: DictConfig) -> float | None:
    """In a search, returns the validation score to maximise."""
    state = HydraConfig.get()
    run, overrides = RunFolder(Path(state.runtime.output_dir)), list(state.overrides.task)
    if state.mode == RunMode.RUN:
        _run_alone(config, overrides, run)
        return None
    sweep, job = SweepFolder(run.path.parent), Job(run, overrides)
    sweep.add(job)
    run_in_sweep(job, lambda: plan_from(config, overrides))
    if sweep.is_search() and job.score is None:
        raise UserError(f"job {run.path.name} has no score")
    return job.score


def _run_alone(config: DictConfig, overrides: list[str], run: RunFolder) -> None:
    try:
        train(plan_from(config, overrides), run)
    except UserError as error:
        raise _Refusal from error
    finally:
        with suppress(OSError):
            run.path.rmdir()  # Hydra made it before the config could be refused
