"""Decides whether a run may write to a folder."""

from collections.abc import Iterator
from contextlib import contextmanager

from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan

_NAMES_IN_USE = (
    "config.json",
    "result.json",
    "model",
    "checkpoints",
    "metrics.jsonl",
    "samples.jsonl",
    "curves.svg",
    "predictions.validation.jsonl",
    "predictions.test.jsonl",
    "trained_inputs.npy",
    "user_code",
    "sweep.json",
)


@contextmanager
def claim(run: RunFolder, plan: Plan) -> Iterator[None]:
    """Lock a folder that is free, or that holds this same run unfinished, as it does when a job is requeued."""
    try:
        run.path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Could not make the run folder {run.path}: {error.strerror}.") from error
    with run.locked():
        with run.locked("worker0"):
            _check_free(run, plan)
        yield


def _check_free(run: RunFolder, plan: Plan) -> None:
    taken = {name for name in _NAMES_IN_USE if (run.path / name).exists()}
    advice = "Nothing was changed. Choose another folder with hydra.run.dir=FOLDER."
    if taken and not run.holds_run():
        raise UserError(f"{run.path} already has files that a run would replace: {', '.join(sorted(taken))}. {advice}")
    # A run that stopped before it had data, say over a misspelt path, leaves nothing worth keeping.
    if taken <= {"config.json", "result.json"} and (not taken or run.result()["status"] != "finished"):
        return
    if run.result()["status"] == "finished":
        raise UserError(f"{run.path} already holds a finished run. {advice}")
    ignored = {"runtime", "overrides"}
    if run.plan().model_dump(exclude=ignored) != plan.model_dump(exclude=ignored):
        raise UserError(f"{run.path} holds another run, which `resume` would continue. {advice}")
