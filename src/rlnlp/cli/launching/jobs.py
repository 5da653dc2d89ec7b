"""Runs one job for the command line, and tells the user about it."""

import gc
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from functools import cache

from rlnlp.cli.launching.gpus import take_gpus
from rlnlp.cli.launching.slurm import check_tasks
from rlnlp.cli.process import exit_quickly
from rlnlp.cli.summary import show_method, show_scores, show_summary
from rlnlp.cli.terminal import BestEffortStream, say
from rlnlp.config.registry import find_task
from rlnlp.errors import Interrupted, UserError
from rlnlp.runs.folder import RunFolder, RunIsLiveError
from rlnlp.runs.plan import Plan
from rlnlp.runs.signals import interrupt
from rlnlp.runs.sweep import Job
from rlnlp.training.spec import TaskSpec


def train(plan: Plan, run: RunFolder, brief: bool = False) -> None:
    spec = find_task(plan.task)
    check_tasks(plan.trainer.num_nodes)
    show_method(plan, spec)
    if _run_under_launcher(plan, spec, run):
        (show_scores if brief else show_summary)(run)


def run_in_sweep(job: Job, plan: Callable[[], Plan]) -> None:
    """Run the job unless it has finished or is damaged. A failure is shown and recorded, so that the others go on."""
    if job.status not in ("finished", "unreadable"):
        with _recording_failure(job.folder):
            resolved = plan()
            if resolved.trainer.accelerator != "cpu":
                take_gpus(job.folder.path.parent, resolved.trainer.devices)
            train(resolved, job.folder, brief=True)


def _run_under_launcher(plan: Plan, spec: TaskSpec, run: RunFolder) -> bool:
    """After a signal has made the run save a checkpoint, pass that signal on to its earlier handler.

    submitit's handlers either requeue the job and exit, or return, meaning that it should carry on.
    """
    while True:
        try:
            with redirect_stderr(BestEffortStream(sys.stderr)):
                return _load_trainer()(plan, spec, run)
        except Interrupted as stop:
            handler = signal.getsignal(stop.signal)
            if not callable(handler) or handler in (signal.default_int_handler, interrupt):
                raise
            handler(stop.signal, None)


@cache
def _load_trainer() -> Callable[[Plan, TaskSpec, RunFolder], bool]:
    exit_quickly()  # a launcher's worker process starts here
    gc.disable()  # importing makes a million objects and no garbage
    try:
        from rlnlp.jobs.job import run_job
    finally:
        # The collection after each stage then skips the libraries' objects, which are most of its work.
        gc.freeze()
        gc.enable()
    return run_job


@contextmanager
def _recording_failure(run: RunFolder) -> Iterator[None]:
    try:
        yield
    except RunIsLiveError as live:
        say(str(live))
    except Exception as error:
        say(f"Job {run.path.name} failed: {error if isinstance(error, UserError) else traceback.format_exc()}")
        if not run.holds_run():
            with suppress(OSError, UserError):  # the failure may be a full disk
                run.path.mkdir(exist_ok=True)
                run.update_result(status="failed", error=str(error))
