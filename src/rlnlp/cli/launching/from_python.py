"""Trains one run inside the caller's process, and leaves that process as it found it."""

__lazy_modules__ = ["numpy", "torch", "tqdm", "rlnlp.jobs.job"]

import multiprocessing
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from tqdm import tqdm

import rlnlp
from rlnlp.cli.arguments import read_arguments, take_config_dirs
from rlnlp.cli.summary import show_method, show_scores
from rlnlp.cli.terminal import say
from rlnlp.config.composing import (
    as_typed,
    compose_run,
    composing,
    has_swept_values,
    is_sweep,
    plan_from,
    with_quoted_paths,
)
from rlnlp.config.registry import find_task
from rlnlp.errors import Interrupted, UserError
from rlnlp.jobs.job import run_job
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.signals import never_exiting

if TYPE_CHECKING:
    from rlnlp.model import Model

# Hydra's state and torch's random numbers belong to the whole process, so calls from several threads take turns.
_one_at_a_time = threading.RLock()


def train_and_load(words: list[str]) -> "Model":
    with _one_at_a_time:
        plan, run = _resolve(words)
        show_method(plan, find_task(plan.task))
        with never_exiting(), _keeping_random_state(), _keeping_settings():
            _train(plan, run)
            show_scores(run)
            return rlnlp.load(run.path, plan.trainer.accelerator, model=plan.model.get("_target_"))


def _resolve(words: list[str]) -> tuple[Plan, RunFolder]:
    arguments = read_arguments(*take_config_dirs(words))
    if arguments.only_shows:
        raise UserError("rlnlp.train always trains. Use --cfg and --info on the command line.")
    overrides = with_quoted_paths(arguments.overrides)
    with composing(overrides, arguments.config_dirs, arguments.config_name):
        if arguments.multirun or has_swept_values(overrides) or is_sweep(overrides):
            raise UserError(
                "rlnlp.train trains one run, but these arguments ask for a sweep. Call it once for each value, or "
                'sweep on the command line with -m. To run an experiment without its sweep, add "hydra.mode=RUN".'
            )
        config, run = compose_run(overrides)
        for override in as_typed(config.hydra.overrides.hydra):
            if not override.lstrip("+").startswith(("hydra.run.dir=", "hydra.mode=", "hydra.searchpath=")):
                raise UserError(f"{override} works only on the command line. rlnlp.train takes hydra.run.dir=FOLDER.")
        plan = plan_from(config, as_typed(config.hydra.overrides.task))
    if plan.trainer.num_nodes > 1:
        raise UserError("trainer.num_nodes works only on the command line, which each node must run.")
    return plan, run


def _train(plan: Plan, run: RunFolder) -> None:
    """A signal makes the run save a checkpoint, and then goes to the caller's handler. If that returns, go on."""
    while True:
        try:
            run_job(plan, find_task(plan.task), run)
            return
        except Interrupted as stop:
            received = stop.signal
        say(f"Stopped. To continue, call rlnlp.train with the same arguments and hydra.run.dir={run.path}")
        signal.raise_signal(received)


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    """A run seeds the global generators, which would make the caller's next random numbers the same every time."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _keeping_settings() -> Iterator[None]:
    start_method = multiprocessing.get_start_method(allow_none=True)  # training on several devices sets it
    monitor_interval, tqdm.monitor_interval = tqdm.monitor_interval, 0  # or tqdm would leave a thread running
    try:
        with torch.enable_grad():
            yield
    finally:
        multiprocessing.set_start_method(start_method, force=True)
        tqdm.monitor_interval = monitor_interval
