"""Continues a run, or the unfinished jobs of a sweep, from the folder where its command was typed."""

from contextlib import AbstractContextManager, chdir, nullcontext
from functools import partial
from pathlib import Path

from rlnlp.cli.composing import plans_for
from rlnlp.cli.jobs import run_in_sweep, train
from rlnlp.cli.summary import finish_sweep, show_summary
from rlnlp.cli.terminal import say
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.sweep import Job, SweepFolder


def resume(path: Path) -> int:
    if (sweep := SweepFolder(path)).holds_sweep():
        with _working_in(sweep.directory()):
            for job in sweep.jobs():
                run_in_sweep(job, partial(_plan_of, job))
        return finish_sweep(sweep)
    run = RunFolder.open(path)
    if run.result()["status"] == "finished":
        say("This run had already finished.")
    elif not run.holds_plan():
        raise UserError(f"{path} never started, so there is nothing to continue. {run.result().get('error', '')}")
    else:
        with _working_in(run.plan().runtime.directory):
            train(run.plan(), run, brief=True)
    if run.result()["status"] == "finished":  # on a node that only helped, it may not be yet
        show_summary(run)
    return 0


def _plan_of(job: Job) -> Plan:
    return job.folder.plan() if job.folder.holds_plan() else plans_for(job.overrides)[0]


def _working_in(directory: str) -> AbstractContextManager:
    """If the directory is gone, as it is on another machine, relative paths start from the current one."""
    return chdir(directory) if Path(directory).is_dir() else nullcontext()
