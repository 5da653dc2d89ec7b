"""One run from start to end: claim the folder, prepare the data, train each stage, evaluate."""

import gc
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import torch

from rlnlp.analysis.curves import write_curves
from rlnlp.data.cache import link_tree
from rlnlp.errors import DivergedError, UserError
from rlnlp.runs.claim import claim
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.signals import handle_stops, restoring_handlers, stop_at_once
from rlnlp.runs.sweep import SweepFolder
from rlnlp.runs.text import printable
from rlnlp.training.checkpoints import load_checkpoint, load_weights, save_checkpoint, trained_weights
from rlnlp.training.choices import describe_method
from rlnlp.training.devices import choose_device, explaining_lack_of_memory
from rlnlp.training.prepare import prepare
from rlnlp.training.probes import sample_outputs
from rlnlp.training.progress import saved_position, unfinished_stages
from rlnlp.training.provenance import hardware, software
from rlnlp.training.session import Session
from rlnlp.training.sharing import share_stage
from rlnlp.training.spec import TaskSpec
from rlnlp.training.stage import build_module, train_stage
from rlnlp.training.tracking import tracking
from rlnlp.training.user_reward import UserReward
from rlnlp.training.workers import node_rank, train_in_workers

_SPLIT_PREFIXES = {"validation": "val", "test": "test"}


def run_job(plan: Plan, spec: TaskSpec, run: RunFolder) -> bool:
    """Start the run, or continue it if the folder holds it unfinished. False on a node that only helped."""
    with restoring_handlers():
        handle_stops(stop_at_once(run.path))
        if plan.trainer.num_nodes > 1 and node_rank() > 0:
            train_in_workers(Session(plan, spec, run, prepare(plan, spec)), list(plan.stages), lambda: None)
            return False
        with claim(run, plan):
            _check_unchanged(plan, spec, run)
            with _recording_status(plan, spec, run), tracking(plan, run) as on_rows, _keeping_threads(plan, run):
                _train_and_evaluate(_open_session(plan, spec, run), on_rows)
    return True


def _check_unchanged(plan: Plan, spec: TaskSpec, run: RunFolder) -> None:
    """Nothing has been written yet, so a refusal leaves the run as it was."""
    earlier = run.result() if run.holds_run() else {}
    if "data" not in earlier:
        return
    now = prepare(plan, spec).summary()
    splits = now["data"] | earlier["data"]
    changed = [f"{split} data" for split in splits if now["data"].get(split) != earlier["data"].get(split)]
    changed += ["word vectors or encoder"] if now["assets"] != earlier["assets"] else []
    if changed:
        raise UserError(
            f"{run.path} cannot be resumed: its {' and '.join(changed)} changed since it started. "
            "Put the original back, or start a new run."
        )


@contextmanager
def _recording_status(plan: Plan, spec: TaskSpec, run: RunFolder) -> Iterator[None]:
    method = "; ".join(f"{name}: {describe_method(spec, plan, name)}" for name in plan.stages)
    identity = {"task": plan.task, "seed": plan.seed, "method": method, "demo": plan.data["name"] == "demo"}
    run.update_result(status="running", error=None, diverged=None, **identity)
    run.write_config(plan.model_dump(mode="json"))
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        with suppress(UserError):  # on a full disk, the first error is the one to show
            run.update_result(status="failed", error=message, diverged=isinstance(error, DivergedError) or None)
        raise


@contextmanager
def _keeping_threads(plan: Plan, run: RunFolder) -> Iterator[None]:
    """Sums depend on the number of threads, so a resumed run keeps the number it had."""
    default = torch.get_num_threads()
    torch.set_num_threads(plan.trainer.threads or run.result().get("hardware", {}).get("threads") or default)
    try:
        yield
    finally:
        torch.set_num_threads(default)


def _open_session(plan: Plan, spec: TaskSpec, run: RunFolder) -> Session:
    started = time.perf_counter()
    device = choose_device(plan.trainer.accelerator, plan.trainer.devices)
    for stage in plan.stages.values():
        if stage.reward and stage.reward.function:
            UserReward(stage.reward.function)  # a misspelt name should not cost a warm start
    session = Session(plan, spec, run, prepare(plan, spec))
    summary = session.prepared.summary()
    if not run.checkpoint("last").exists():
        link_tree(session.prepared.assets, run.model)
        run.checkpoint("last").parent.mkdir(exist_ok=True)
    for note in summary["notes"]:
        print(f"Note: {printable(note)}", file=sys.stderr)
    split = "test" if "test" in summary["examples"] else "val"
    run.update_result(
        **summary,
        **software(),
        hardware=hardware(device),
        output=session.task.output,
        headline=f"{split}/{session.task.headline}",
        selected_by=f"val/{session.task.headline}",
        scorer=session.task.describe_scorer(session.examples("test" if split == "test" else "validation")),
        seconds={"prepare": time.perf_counter() - started},
    )
    return session


def _train_and_evaluate(session: Session, on_rows: Callable[[], None]) -> None:
    plan, run = session.plan, session.run
    # Rows logged after the last checkpoint belong to steps that will be taken again.
    run.write_series(run.series()[: saved_position(plan, run).series_rows])
    _train(session, on_rows)
    started = time.perf_counter()
    with explaining_lack_of_memory(plan.trainer.accumulate):
        metrics = _evaluate(session)
    seconds = {"train": saved_position(plan, run).seconds, "evaluate": time.perf_counter() - started}
    write_curves(run)
    run.update_result(status="finished", metrics=metrics, seconds=run.result()["seconds"] | seconds)


def _train(session: Session, on_rows: Callable[[], None]) -> None:
    plan = session.plan
    if all(stage.is_empty for stage in plan.stages.values()):
        contents = {"weights": trained_weights(session.network), "stage": next(iter(plan.stages)), "step": 0}
        save_checkpoint(session.run.checkpoint("best"), contents)
        return
    stages = unfinished_stages(plan, session.run)
    if plan.trainer.num_nodes > 1:
        train_in_workers(session, list(plan.stages), on_rows)
        return
    sweep = SweepFolder.around(session.run) if plan.runtime.share_stages else None
    for stage in stages:
        train = partial(train_stage, session, stage, on_rows)
        if plan.trainer.devices > 1:
            train = partial(train_in_workers, session, [stage], on_rows)
        if sweep and stage != stages[-1]:
            share_stage(session, stage, sweep.path, train)
        else:
            train()
        gc.collect()  # a trainer and its module refer to each other, and hold the optimiser's memory


def _evaluate(session: Session) -> dict[str, float]:
    run, task = session.run, session.task
    module = build_module(session, list(session.plan.stages)[-1]).to(session.device)
    load_weights(module.network, load_checkpoint(run.checkpoint("best"))["weights"])
    metrics: dict[str, float] = {}
    for split, prefix in _SPLIT_PREFIXES.items():
        if split in session.prepared.summary()["examples"]:
            corpus, examples = session.corpus(split), session.examples(split)
            predictions, scores = task.evaluate(module.network, corpus, examples, session.plan.trainer)
            run.write_predictions(split, predictions)
            metrics |= {f"{prefix}/{name}": value for name, value in scores.items()}
    run.write_samples(sample_outputs(module))
    return metrics
