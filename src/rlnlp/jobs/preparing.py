"""Prepares the data that a plan names."""

from pathlib import Path

from rlnlp.data.cache import Cache
from rlnlp.jobs.methods import build_method
from rlnlp.jobs.records.inputs import code_of, hashes_of
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.identity import code_identity
from rlnlp.runs.plan import Plan
from rlnlp.training.preparing.overlap import refuse_overlap
from rlnlp.training.preparing.prepare import Prepared, prepare_data
from rlnlp.training.preparing.targets import with_targets
from rlnlp.training.preparing.task_data import TaskData
from rlnlp.training.spec import TaskSpec
from rlnlp.training.step.rewards import TaskReward


def cache_of(plan: Plan) -> Cache:
    return Cache(Path(plan.runtime.cache_dir).expanduser())


def prepare(plan: Plan, spec: TaskSpec, run: RunFolder | None = None) -> Prepared:
    """A `run` that has trained holds all that it took from `init_from`, and so stands in for that folder."""
    is_resumed = run is not None and run.has_trained()
    source = (run if is_resumed else RunFolder.open(plan.init_from)) if plan.init_from else None
    data = spec.data_settings(plan.data)
    prepared = prepare_data(
        spec,
        plan.model,
        data,
        cache_of(plan),
        selection_share=plan.trainer.selection_share if plan.picking_split(["validation"]) else None,
        limit=plan.limit.examples,
        accelerator=plan.trainer.accelerator,
        source=source,
        own_code=code_identity(hashes_of(code_of(plan, spec))),
    )
    if not is_resumed:
        overlap = prepared.overlap_with(prepared.trained_inputs(source, trains=not plan.only_scores))
        refuse_overlap(overlap, prepared.summary()["examples"], data, plan.init_from)
    return prepared


def prepare_targets(plan: Plan, spec: TaskSpec, prepared: Prepared) -> None:
    """Put the training targets of every stage into the cache."""
    data = TaskData(prepared.task(spec, plan.model), prepared, cache_of(plan))
    for stage in plan.stages.values():
        with_targets(data, build_method(stage, feature_size=1), TaskReward(data.task, stage.reward))
