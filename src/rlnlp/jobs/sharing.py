"""Lets the jobs of a sweep train a stage once when everything that feeds it is the same."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from rlnlp.data.cache import code_digest, digest
from rlnlp.jobs.records.inputs import code_of, hashes_of
from rlnlp.jobs.records.provenance import hardware, software
from rlnlp.jobs.session import Session
from rlnlp.runs.atomic import replacing
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.identity import code_identity


def share_stage(session: Session, stage: str, sweep: Path, train: Callable[[], None]) -> None:
    """Call `train`, or take up the checkpoint of the job that did. Going on from it is then an ordinary resume."""
    store = RunFolder(sweep / ".stages" / digest(_inputs(session, stage)))
    store.checkpoint("last").parent.mkdir(parents=True, exist_ok=True)
    with FileLock(store.path / ".lock"):
        if store.checkpoint("last").exists():
            print(f"  stage {stage}: shared with an earlier job", file=sys.stderr)
            _copy_progress(store, session.run)
        else:
            train()
            _copy_progress(session.run, store)


def _copy_progress(source: RunFolder, target: RunFolder) -> None:
    target.write_metric_rows(source.metric_rows())
    for name in ("best", "last"):  # in this order, since `last` says that the rest is there
        with source.checkpoint(name).open("rb") as original, replacing(target.checkpoint(name)) as copy:
            shutil.copyfileobj(original, copy)


def _inputs(session: Session, stage: str) -> dict:
    plan = session.plan
    so_far = list(plan.stages)[: list(plan.stages).index(stage) + 1]
    unread = set() if any(plan.stages[name].reward for name in so_far) else session.task.settings.rl_keys
    model = plan.model.keys() - unread
    whole = dict.fromkeys(("seed", "trainer", "optimizer", "scheduler", "limit"), True)
    wanted = whole | {"model": model, "runtime": {"log_every", "diagnostics"}}
    return {
        "plan": plan.model_dump(mode="json", include=wanted | {"stages": set(so_far)}),
        "order": so_far,
        "data": session.prepared.path.name,
        "start": {key: session.run.result()["inputs"].get(key) for key in ("starting_weights", "format")},
        "own_code": code_identity(hashes_of(code_of(plan, session.spec, so_far))),
        "code": code_digest("rlnlp"),
        "machine": [software()["versions"], hardware(session.device)],
    }
