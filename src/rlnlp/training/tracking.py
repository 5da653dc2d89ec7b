"""Mirrors a run folder to Weights & Biases. The client is imported only if the run asks for it."""

import os
import shlex
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan, WandbSettings
from rlnlp.runs.settings import flatten
from rlnlp.runs.sweep import SweepFolder

# What is in the run folder is all that is sent.
_CLIENT_SETTINGS = {
    "console": "off",
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_machine_info": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


@contextmanager
def tracking(plan: Plan, run: RunFolder) -> Iterator[Callable[[], None]]:
    """Yields the function to call whenever the run's series have grown."""
    if plan.runtime.wandb is None:
        yield lambda: None
        return
    mirror = _Mirror(plan.runtime.wandb, run)
    exit_code = 1
    try:
        yield mirror.send_rows
        mirror.send_results()
        exit_code = 0
    finally:
        mirror.finish(exit_code)


class _Mirror:
    def __init__(self, settings: WandbSettings, run: RunFolder) -> None:
        self._run = run
        self._remote = remote = _start(settings, run)
        # W&B's own step is ours, so a run that is resumed online knows which rows the server already has.
        self._next_step = remote.step
        remote.define_metric("step")
        remote.define_metric("*", step_metric="step")
        where = {"group": remote.group or None, "project": remote.project, "entity": remote.entity or None}
        run.update_result(wandb={"id": remote.id} | where)
        if not remote.offline:
            print(f"  W&B: {remote.url}", file=sys.stderr)

    def send_rows(self) -> None:
        for row in self._run.series():
            if row["step"] >= self._next_step:
                self._remote.log(row, step=row["step"], commit=True)
                self._next_step = row["step"] + 1

    def send_results(self) -> None:
        import wandb

        self.send_rows()
        samples = self._run.samples()
        table = wandb.Table(columns=list(samples[0]), data=[list(row.values()) for row in samples])
        self._remote.log({"samples": table})
        self._remote.summary.update(self._run.result()["metrics"])

    def finish(self, exit_code: int) -> None:
        remote = self._remote
        offline, log, identity = remote.offline, Path(remote.dir).parent, remote.id
        try:
            self.send_rows()
        finally:
            remote.finish(exit_code)
        if offline:
            # This log holds the whole history, so syncing an earlier attempt's too would repeat rows.
            for earlier in set(log.parent.glob(f"offline-run-*-{identity}*")) - {log}:
                shutil.rmtree(earlier)
            print(f"  W&B logged offline. To upload: wandb sync {shlex.quote(str(log))}", file=sys.stderr)


def _start(settings: WandbSettings, run: RunFolder) -> Any:
    # Both are read before a run's own settings are. Error reports would go out even from an offline run.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    from rlnlp.analysis.account import has_credentials

    sweep, earlier = SweepFolder.around(run), run.result().get("wandb", {})
    group = settings.group or earlier.get("group") or (sweep.path.name if sweep else None)
    try:
        return wandb.init(
            id=earlier.get("id") or uuid.uuid4().hex[:12],
            project=settings.project,
            entity=settings.entity,
            group=group,
            name=f"{sweep.path.name}/{run.path.name}" if sweep else run.path.name,
            config=flatten(run.config()),
            dir=run.path,
            mode="online" if not settings.offline and has_credentials() else "offline",
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(**_CLIENT_SETTINGS),
        )
    except wandb.Error as error:
        raise UserError(
            f"W&B could not start: {str(error).rstrip('.')}. wandb.offline=true needs no server."
        ) from error
