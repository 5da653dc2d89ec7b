"""Continues a run, or the unfinished jobs of a sweep, from the folder where its command was typed."""

from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from hydra.core.utils import env_override

from rlnlp.cli.launching.admitting import admitted
from rlnlp.cli.launching.jobs import run_in_sweep, train
from rlnlp.cli.summary import finish_sweep, show_summary
from rlnlp.cli.terminal import quoted, say
from rlnlp.config.composing import plans_for
from rlnlp.errors import UserError
from rlnlp.runs import trust
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.sweep import Job, SweepFolder


def resume(path: Path, trusted: Sequence[str] = (), config_dirs: Sequence[Path] = ()) -> int:
    """Code that the folder names runs only if the user has named it before, or names it in `trusted`.

    `config_dirs` take the place of the directories that a sweep recorded.
    """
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
                run_in_sweep(job, partial(_plan_of, job, sweep, config_dirs))
        return finish_sweep(sweep)
    run = RunFolder.open(path)
    if run.result()["status"] == "finished":
        say("This run had already finished.")
    elif not run.holds_plan():
        raise UserError(f"{path} never started, so there is nothing to continue. {run.result().get('error', '')}")
    else:
        with _continuing_in(run.plan().runtime.directory, trusted):
            train(admitted(run.plan()), run, brief=True)
    if run.result()["status"] == "finished":  # on a node other than the first, it may not be yet
        show_summary(run)
    return 0


def _plan_of(job: Job, sweep: SweepFolder, config_dirs: Sequence[Path]) -> Plan:
    if job.folder.holds_plan():
        return admitted(job.folder.plan())
    if any("hydra.searchpath" in override for override in job.overrides):
        raise UserError("Its overrides set hydra.searchpath, which would import code. A sweep never records that.")
    directories = config_dirs or _recorded_config_dirs(sweep)
    return admitted(plans_for(job.overrides, config_dirs=directories, config_name=sweep.config_name())[0])


def _recorded_config_dirs(sweep: SweepFolder) -> list[Path]:
    for directory in sweep.config_dirs():
        if not Path(directory).is_dir():
            raise UserError(f"The sweep's config directory {directory} is gone. Give its place with --config-dir DIR.")
        if not trust.is_trusted(directory):
            raise UserError(
                f"The sweep used the config directory {directory}, whose files can name code to run. "
                f"If it is yours, or you have read it, add: {quoted('--config-dir', directory)}"
            )
    return [Path(directory) for directory in sweep.config_dirs()]


@contextmanager
def _continuing_in(directory: str, trusted: Sequence[str]) -> Iterator[None]:
    """Work where the command was typed or, if that directory is gone, in the current one."""
    with (
        chdir(directory) if Path(directory).is_dir() else nullcontext(),
        env_override({"PYTHONSAFEPATH": "1"}),  # keeps that directory off a worker's sys.path
        trust.stored_names(trusted),
    ):
        yield
