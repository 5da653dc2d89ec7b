"""Mirrors a run folder to Weights & Biases. The client is imported only if the run asks for it."""

import os
import shlex
import shutil
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, override

from pytorch_lightning.loggers import WandbLogger

from rlnlp.errors import Interrupted
from rlnlp.runs.atomic import read_json, write_json
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan, WandbSettings
from rlnlp.runs.settings import parse_override
from rlnlp.runs.sweep import SweepFolder
from rlnlp.runs.text import printable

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
_FAILED, _STOPPED = 1, 255  # the exit codes that the client itself sends after an error and after Ctrl-C
_LONGEST_NAME, _LONGEST_TAG = 128, 64
# In each attempt's log folder: the step after the last row that it holds.
_NEXT_STEP = "next-step.json"


@contextmanager
def tracking(plan: Plan, run: RunFolder) -> Iterator["RunWandbLogger | None"]:
    """Yields the run's W&B logger, if it has one. No error of W&B's reaches the run."""
    logger = None
    if plan.runtime.wandb:
        with _noting_failure("start, so this run is not logged"):
            logger = RunWandbLogger(plan, plan.runtime.wandb, run)
    if logger is None:
        yield None
        return
    exit_code = _FAILED
    try:
        yield logger
        exit_code = 0
        logger.send_results()
    except (Interrupted, KeyboardInterrupt):
        exit_code = exit_code and _STOPPED
        raise
    finally:
        logger.finish(exit_code)


@contextmanager
def _noting_failure(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's errors have no common base class
        print(printable(f"Note: W&B could not {action}. {type(error).__name__}: {error}"), file=sys.stderr)


class RunWandbLogger(WandbLogger):
    """One attempt at a run. It continues the W&B run of the earlier attempts, after the rows that they uploaded."""

    def __init__(self, plan: Plan, settings: WandbSettings, run: RunFolder) -> None:
        self._run, self._sending = run, True
        uploaded = _keep_uploaded_logs(run)
        self._remote = remote = _start(plan, settings, run)
        super().__init__(save_dir=run.path, project=remote.project, experiment=remote)
        self._log = Path(remote.dir).parent
        # W&B's own step is ours, so a run that is resumed online hears from the server which rows it has.
        self._next_step = uploaded if remote.offline else remote.step
        remote.define_metric("step")
        remote.define_metric("*", step_metric="step")
        where = {"group": remote.group or None, "project": remote.project, "entity": remote.entity or None}
        run.update_result(wandb={"id": remote.id} | where)
        if not remote.offline:
            print(f"  W&B: {remote.url}", file=sys.stderr)

    @override
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Images, tables and the like join the next row. Numbers reach it through the run folder, by `send_rows`."""
        if media := {name: value for name, value in metrics.items() if not isinstance(value, int | float)}:
            with _noting_failure("log media"):
                self._remote.log(media, commit=False)

    def send_rows(self) -> None:
        if not self._sending:
            return
        self._sending = False  # unless this succeeds, so that a failure is noted once
        with _noting_failure("log the metrics, and gets no more of them"):
            rows = [row for row in self._run.metric_rows() if row["step"] >= self._next_step]
            for row in rows:
                self._remote.log(row, step=row["step"], commit=True)
            if rows:
                self._next_step = rows[-1]["step"] + 1
                write_json(self._log / _NEXT_STEP, self._next_step)
            self._sending = True

    def send_results(self) -> None:
        import wandb

        self.send_rows()
        with _noting_failure("log the samples"):
            samples = self._run.samples()
            table = wandb.Table(columns=list(samples[0]), data=[list(row.values()) for row in samples])
            self._remote.log({"samples": table}, step=self._next_step, commit=True)
        with _noting_failure("log the scores"):
            self._remote.summary.update(self._run.result()["metrics"])

    def finish(self, exit_code: int) -> None:
        import wandb

        self.send_rows()
        with _noting_failure("finish its run"):
            offline = self._remote.offline
            try:
                self._remote.finish(exit_code)
            except Exception:
                with suppress(Exception):
                    wandb.teardown()  # if its helper process has died, the next job of a sweep starts another
                raise
            if offline:
                print(f"  W&B logged offline. To upload: wandb sync {shlex.quote(str(self._log))}", file=sys.stderr)


def _keep_uploaded_logs(run: RunFolder) -> int:
    """The first step that W&B lacks. A log that was never synced goes, or it could later send a stale exit code."""
    for log in run.path.glob("wandb/offline-run-*"):
        if not any(log.glob("*.wandb.synced")):
            shutil.rmtree(log)
    return max(map(read_json, run.path.glob(f"wandb/*run-*/{_NEXT_STEP}")), default=0)


def _start(plan: Plan, settings: WandbSettings, run: RunFolder) -> Any:
    # Both are read before a run's own settings are. Error reports would go out even from an offline run.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    from rlnlp.analysis.account import has_credentials

    sweep, earlier = SweepFolder.around(run), run.result().get("wandb", {})
    identity = earlier.get("id") or uuid.uuid4().hex[:12]

    def start(mode: Any) -> Any:
        return wandb.init(
            id=identity,
            project=settings.project,
            entity=settings.entity,
            group=settings.group or earlier.get("group") or (sweep.path.name if sweep else None),
            name=_name(plan, sweep),
            tags=_tags(plan),
            config=_without_periods(run.config()),
            dir=run.path,
            mode=mode,
            resume="allow",
            reinit="create_new",
            settings=wandb.Settings(**_CLIENT_SETTINGS),
        )

    if not settings.offline:
        with _noting_failure("start online, so it logs offline"):
            if has_credentials():
                return start("online")
    return start("offline")


def _name(plan: Plan, sweep: SweepFolder | None) -> str:
    """The setting as it was typed, such as `baseline=none seed=0`, without what all the jobs of a sweep share."""
    jobs = [set(job.overrides) for job in sweep.jobs()] if sweep and not sweep.is_search() else []
    shared = set.intersection(*jobs) if jobs else set()
    typed = dict(parse_override(override) for override in plan.overrides if override not in shared)
    unshown = {"seed", "logger", *type(plan.runtime).model_fields}
    setting = " ".join(f"{key}={value}" for key, value in typed.items() if key.partition(".")[0] not in unshown)
    seed = f" seed={plan.seed}"
    return (setting or f"task={plan.task}")[: _LONGEST_NAME - len(seed)] + seed


def _tags(plan: Plan) -> list[str]:
    stage = list(plan.stages.values())[-1]
    choices = {"task": plan.task, "model": plan.model["name"], "data": plan.data["name"]}
    choices |= {
        group: getattr(stage, group).name for group in ("objective", "estimator", "baseline") if getattr(stage, group)
    }
    # A user's own baseline is named by its path, whose end says the most.
    tags = [f"{group}={name[len(group) + 1 - _LONGEST_TAG :]}" for group, name in choices.items()]
    return [*tags, *filter(None, os.environ.get("WANDB_TAGS", "").split(","))]  # ours would replace the user's


def _without_periods(value: Any) -> Any:
    """W&B joins nested keys with periods, so it allows none in a key."""
    if isinstance(value, dict):
        return {key.replace(".", "_"): _without_periods(each) for key, each in value.items()}
    return value
