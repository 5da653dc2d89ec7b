"""Lets the jobs of a sweep train a stage once when everything that feeds it is the same."""

import shutil
from collections.abc import Callable
from pathlib import Path

from rlnlp.data.cache import Cache, code_digest
from rlnlp.data.files import fingerprint
from rlnlp.runs.atomic import replacing
from rlnlp.runs.folder import RunFolder
from rlnlp.training.provenance import hardware, software
from rlnlp.training.session import Session


def share_stage(session: Session, stage: str, sweep: Path, train: Callable[[], None]) -> None:
    """Call `train`, or take up the checkpoint of the job that did. Going on from it is then an ordinary resume."""
    files = [session.run.series_file, session.run.checkpoint("last")]
    trained = False

    def build(folder: Path) -> None:
        nonlocal trained
        train()
        trained = True
        for path in files:
            shutil.copyfile(path, folder / path.name)

    entry = Cache(sweep).entry(".stages", _inputs(session, stage), build)
    if not trained:
        for path in files:
            with (entry / path.name).open("rb") as source, replacing(path) as target:
                shutil.copyfileobj(source, target)


def _inputs(session: Session, stage: str) -> dict:
    plan = session.plan
    so_far = list(plan.stages)[: list(plan.stages).index(stage) + 1]
    wanted = {"seed": True, "model": True, "trainer": True, "limit": True, "runtime": {"log_every", "diagnostics"}}
    return {
        "plan": plan.model_dump(mode="json", include=wanted | {"stages": set(so_far)}),  # type: ignore[arg-type]
        "order": so_far,
        "data": session.prepared.path.name,
        "start": plan.init_from and fingerprint(RunFolder.open(plan.init_from).checkpoint("best")),
        "code": code_digest("rlnlp"),
        "machine": [software()["versions"], hardware(session.device)],
    }
