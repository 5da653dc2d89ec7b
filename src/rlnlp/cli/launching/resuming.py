"""Continues a run, or the unfinished jobs of a sweep, from the folder where its command was typed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

from rlnlp.cli.launching.jobs import run_in_sweep, train
from rlnlp.cli.summary import finish_sweep, show_summary
from rlnlp.cli.terminal import say
from rlnlp.config.choices import baseline_facts
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import load_task
from rlnlp.errors import UserError
from rlnlp.plugins import own_code
from rlnlp.runs import trust
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.sweep import Job, SweepFolder


def resume(path: Path, trusted: Sequence[str] = ()) -> int:
    """Of the code that the folder names, only what the user has named before, or names in `trusted`, is run."""
    if (sweep := SweepFolder(path)).holds_sweep():
        if sweep.is_from_an_earlier_format() and not all(
            job.damage or job.folder.has_trained() for job in sweep.jobs()
        ):
            say(
                "Note: an earlier rlnlp began this sweep. The jobs that have not trained yet will use today's method, "
                "so the report will not pool them with the others. For one comparison, start the sweep anew."
            )
        with _continuing_in(sweep.directory(), trusted):
            for job in sweep.jobs():
                run_in_sweep(job, partial(_plan_of, job))
        return finish_sweep(sweep)
    run = RunFolder.open(path)
    if run.result()["status"] == "finished":
        say("This run had already finished.")
    elif not run.holds_plan():
        raise UserError(f"{path} never started, so there is nothing to continue. {run.result().get('error', '')}")
    else:
        with _continuing_in(run.plan().runtime.directory, trusted):
            train(_admitted(run.plan()), run, brief=True)
    if run.result()["status"] == "finished":  # on a node that only helped, it may not be yet
        show_summary(run)
    return 0


def _plan_of(job: Job) -> Plan:
    if job.folder.holds_plan():
        return _admitted(job.folder.plan())
    if any("hydra.searchpath" in override for override in job.overrides):
        raise UserError("Its overrides set hydra.searchpath, which would import code. No sweep records that.")
    return _admitted(plans_for(job.overrides)[0])


def _admitted(plan: Plan) -> Plan:
    """Now, so that a refusal leaves the run as it was, and no worker process has to make one."""
    if plan.task_source:
        load_task(plan.task_source)
    for stage in plan.stages.values():
        if stage.baseline:
            baseline_facts(stage.baseline.name)
        if stage.reward and stage.reward.function:
            own_code.admit("reward", stage.reward.function)
    return plan


@contextmanager
def _continuing_in(directory: str, trusted: Sequence[str]) -> Iterator[None]:
    """If the directory is gone, as it is on another machine, relative paths start from the current one."""
    with (
        chdir(directory) if Path(directory).is_dir() else nullcontext(),
        patch.dict(os.environ, PYTHONSAFEPATH="1"),  # or a worker process would import from that directory first
        trust.stored_names(trusted),
    ):
        yield
