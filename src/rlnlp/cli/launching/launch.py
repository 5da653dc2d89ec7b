"""Training through Hydra: one run, or a sweep with any of its launchers and sweepers."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, override
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from rlnlp.cli.launching import slurm
from rlnlp.cli.launching.gpus import pass_on_visible_gpus
from rlnlp.cli.launching.jobs import run_in_sweep, train
from rlnlp.cli.launching.sweeper import check_nodes, use_grid_sweeper
from rlnlp.cli.summary import finish_sweep
from rlnlp.cli.terminal import say
from rlnlp.config.composing import (
    CONFIG_DIR,
    plain_errors,
    plan_from,
    suggesting_keys,
    with_quoted_paths,
    with_ready_settings,
)
from rlnlp.config.grid import overrides_of
from rlnlp.config.resolve import refuse_empty
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.signals import handle_stops, restoring_handlers, stop_at_once
from rlnlp.runs.sweep import Job, SweepFolder
from rlnlp.training.spec import UnusedSettingError


class _Refusal(BaseException):
    """Carries a UserError past Hydra, which makes a callback's Exception a warning, and comments on a job's."""


@dataclass
class _Command:
    """What was typed, and how far Hydra has got with it."""

    arguments: list[str]
    # Before a sweep, Hydra composes the arguments that are not swept. These fit only some jobs, so they wait.
    held_back: dict[str, UnusedSettingError] = field(default_factory=dict)
    started: bool = False
    sweep: SweepFolder | None = None  # once it lists this command's jobs
    on_exit: ExitStack = field(default_factory=ExitStack)


class SweepRecorder(Callback):
    """Checks a run or a sweep before Hydra starts it. Hydra makes this object, so the command is on the class."""

    command: _Command

    @override
    def on_run_start(self, config: DictConfig, **_: Any) -> None:
        with self._starting():
            self._refuse_held_back()
            refuse_empty("hydra.run.dir", config.hydra.run.dir)

    @override
    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        command = self.command
        with self._starting():
            _check_sweep(config)
            sweep = SweepFolder(Path(config.hydra.sweep.dir).absolute())
            if config.hydra.sweeper._target_.endswith(".BasicSweeper"):
                overrides = {*config.hydra.overrides.task, *command.held_back}
                config.hydra.overrides.task = [each for each in command.arguments if each in overrides]
                use_grid_sweeper(config, lambda: setattr(command, "sweep", sweep))
            else:  # a search picks its jobs as it goes, and each then adds itself
                self._refuse_held_back()
                check_nodes(config)
                sweep.create([])
                command.sweep = sweep
        if slurm.is_launcher(config):
            command.on_exit.enter_context(slurm.cancelling_on_interrupt(config))
        elif config.hydra.launcher._target_.endswith(".LocalLauncher"):
            pass_on_visible_gpus()
        # An exception, unlike the default death, lets a launcher stop its workers.
        handle_stops(stop_at_once(sweep.path))

    def _refuse_held_back(self) -> None:
        for refusal in self.command.held_back.values():
            raise refusal

    @contextmanager
    def _starting(self) -> Iterator[None]:
        self.command.started = True
        try:
            with plain_errors():
                yield
        except (UserError, OSError) as error:
            raise _Refusal from error


def _check_sweep(config: DictConfig) -> None:
    refuse_empty("hydra.sweep.dir", config.hydra.sweep.dir)
    if config.hydra.sweep._get_node("subdir")._value() != "${hydra.job.num}":
        raise UserError("A sweep numbers its jobs' folders itself. Choose the place with hydra.sweep.dir=FOLDER.")
    if "minimize" in str(config.hydra.sweeper.get("direction")):
        raise UserError("A higher validation score is a better one. Set hydra.sweeper.direction=maximize.")


def launch(arguments: list[str]) -> int:
    slurm.offer_resolvers()
    command = SweepRecorder.command = _Command(with_ready_settings(with_quoted_paths(arguments)))
    try:
        with suggesting_keys(command.arguments), command.on_exit:
            _run_holding_back(command)
    except Exception as error:
        sweep = command.sweep
        if sweep is None or (isinstance(error, UserError) and sweep.discard_if_unused()):
            raise
        # A launcher was refused or lost a worker, or no trial of a search finished. What the jobs did is on disk.
        say(f"The sweep ended early. {type(error).__name__}: {error}")
        finish_sweep(sweep)
        return 1
    return finish_sweep(command.sweep) if command.sweep else 0


def _run_holding_back(command: _Command) -> None:
    words = {argument.partition("=")[0] for argument in command.arguments}
    may_sweep = words & {"-m", "--multirun", "experiment", "hydra.mode"} and not words & {"-c", "--cfg", "-i", "--info"}
    while True:
        arguments = [each for each in command.arguments if each not in command.held_back]
        try:
            return _run_hydra(arguments)
        except _Refusal as refusal:
            raise refusal.__cause__ from None  # type: ignore[misc]
        except UnusedSettingError as error:
            culprits = overrides_of(error.key, arguments)
            if command.started or not may_sweep or not culprits or error.key.startswith("hydra"):
                raise
            command.held_back |= dict.fromkeys(culprits, error)


def _run_hydra(arguments: list[str]) -> None:
    application = hydra.main(CONFIG_DIR, "config", version_base="1.3")(_job)
    # Hydra reads sys.argv, and would print a traceback of its own for any error.
    with (
        patch.object(sys, "argv", [sys.argv[0], *arguments]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),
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
    except (UserError, OSError) as error:
        raise _Refusal from error
    finally:
        with suppress(OSError):
            run.path.rmdir()  # Hydra made it before the config could be refused
