"""Continues a run, or the unfinished jobs of a sweep, from the folder where its command was typed."""

from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path

from rlnlp.cli.jobs import recording_failure, train
from rlnlp.cli.summary import finish_sweep, show_summary
from rlnlp.cli.terminal import say
from rlnlp.runs.folder import RunFolder, RunIsLiveError
from rlnlp.runs.sweep import Job, SweepFolder


def resume(path: Path) -> int:
    if (sweep := SweepFolder(path)).holds_sweep():
        for job in sweep.jobs():
            if job.status != "finished":
                _resume_job(job, sweep)
        return finish_sweep(sweep)
    run = RunFolder.open(path)
    if run.result()["status"] == "finished":
        say("This run had already finished.")
    else:
        plan = run.plan()
        with _working_in(plan.runtime.directory):
            train(plan, run, brief=True)
    show_summary(run)
    return 0


def _resume_job(job: Job, sweep: SweepFolder) -> None:
    from rlnlp.cli.composing import plans_for

    with recording_failure(job.folder), _working_in(sweep.directory()):
        plan = job.folder.plan() if (job.folder.path / "config.json").exists() else plans_for(job.overrides)[0]
        try:
            train(plan, job.folder, brief=True)
        except RunIsLiveError as live:
            say(str(live))


def _working_in(directory: str) -> AbstractContextManager:
    """If the directory is gone, as it is on another machine, relative paths start from the current one."""
    return chdir(directory) if Path(directory).is_dir() else nullcontext()
