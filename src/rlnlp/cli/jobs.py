"""Runs one job, and tells the user about it."""

import math
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from rlnlp.cli.summary import show_method, show_scores, show_summary
from rlnlp.cli.terminal import say
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.tasks import find_task


def train(plan: Plan, run: RunFolder, brief: bool = False) -> float:
    """Returns the validation score."""
    spec = find_task(plan.task)
    show_method(plan, spec)
    from rlnlp.training.job import run_job

    if not run_job(plan, spec, run):
        return math.nan
    (show_scores if brief else show_summary)(run)
    result = run.result()
    return result["metrics"][result["selected_by"]]


@contextmanager
def recording_failure(run: RunFolder) -> Iterator[None]:
    """Within a sweep, one job's failure is shown and recorded, and the others go on."""
    try:
        yield
    except Exception as error:
        say(f"Job {run.path.name} failed: {error if isinstance(error, UserError) else traceback.format_exc()}")
        if not run.holds_run():
            run.path.mkdir(exist_ok=True)
            run.update_result(status="failed", error=str(error))
