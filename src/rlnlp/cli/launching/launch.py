"""The training command: it composes the config, and then trains one run or starts a sweep."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import run_job
from omegaconf import DictConfig

from rlnlp.cli.arguments import Arguments
from rlnlp.cli.launching import slurm
from rlnlp.cli.launching.hydra_context import HydraCallbacks, hydra_context
from rlnlp.cli.launching.jobs import train
from rlnlp.cli.launching.sweeps import Sweep
from rlnlp.cli.show_config import ask_hydra, show_job_config
from rlnlp.config.composing import (
    as_typed,
    compose_run,
    composing,
    is_sweep,
    plan_from,
    with_plugin_settings,
    with_quoted_paths,
)
from rlnlp.runs.folder import RunFolder


def launch(arguments: Arguments) -> int:
    """Returns the exit code."""
    slurm.register_resolvers()
    arguments = replace(arguments, overrides=with_plugin_settings(with_quoted_paths(arguments.overrides)))
    if arguments.only_shows and arguments.cfg != "job":
        ask_hydra(arguments)
        return 0
    with composing(arguments.overrides, arguments.config_dirs, arguments.config_name):
        if arguments.cfg:
            show_job_config(arguments)
        elif arguments.multirun or is_sweep(arguments.overrides):
            return Sweep(arguments).run()
        else:
            config, _ = compose_run(arguments.overrides)
            _run(config)
    return 0


def _run(config: DictConfig) -> None:
    """Train as a Hydra job, so that settings such as `hydra.job.env_set` and `hydra.callbacks` apply."""
    errors: list[Exception] = []

    def job(job_config: DictConfig) -> None:
        try:
            _train_current_job(job_config)
        except Exception as error:
            errors.append(error)  # Hydra catches it, and would give it back only with a message of its own
            raise

    callbacks = HydraCallbacks(config)
    callbacks.notify("on_run_start", config=config, config_name=config.hydra.job.config_name)
    outcome = run_job(job, config, "hydra.run.dir", None, hydra_context(callbacks))
    callbacks.notify("on_run_end", config=config, config_name=config.hydra.job.config_name, job_return=outcome)
    if errors:
        raise errors[0]


def _train_current_job(config: DictConfig) -> None:
    current = HydraConfig.get()
    run = RunFolder(Path(current.runtime.output_dir))
    try:
        train(plan_from(config, as_typed(current.overrides.task)), run)
    finally:
        with suppress(OSError):
            run.path.rmdir()  # Hydra made the folder, which is still empty if the config was refused
