"""Trains one stage with Lightning, from wherever the run's last checkpoint left it."""

import math
from functools import partial
from itertools import product
from pkgutil import resolve_name
from typing import Any, override

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import BatchSizeFinder, Checkpoint, LearningRateFinder, ModelPruning, ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from rlnlp.core import Learned, NoBaseline
from rlnlp.errors import UserError
from rlnlp.jobs.callbacks.best_weights import BestWeights
from rlnlp.jobs.callbacks.checkpoints import ResumableRun
from rlnlp.jobs.callbacks.diagnostics import GradientDiagnostics
from rlnlp.jobs.callbacks.progress_bar import StageProgressBar
from rlnlp.jobs.components import build, build_scheduler, optimizer_factory
from rlnlp.jobs.containing import containing_lightning
from rlnlp.jobs.loggers.following import RunLoggers
from rlnlp.jobs.methods import build_method
from rlnlp.jobs.progress import saved_position
from rlnlp.jobs.session import Session
from rlnlp.runs.identity import first_format
from rlnlp.training.checks import AVERAGING_CALLBACKS
from rlnlp.training.datamodule import PreparedDataModule
from rlnlp.training.devices import explaining_lack_of_memory, training_precision
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.seeding import reseed

_UNSUITABLE_CALLBACKS = {
    AVERAGING_CALLBACKS: "a run reports its own EMA of the weights, which trainer.average_decay sets",
    (LearningRateFinder, BatchSizeFinder): "a run trains with the settings that its config.json records",
    (ModelPruning,): "a run's checkpoints must fit the unpruned network",
}


class FlatDDP(DDPStrategy):
    """Lightning's process group without its gradient hooks, which a graph cannot replay. The step reduces instead.

    Every process builds the same weights from the same seed or checkpoint, so there is nothing to broadcast.
    """

    @override
    def configure_ddp(self) -> None:
        pass


def train_stage(session: Session, stage: str, loggers: RunLoggers) -> None:
    position = saved_position(session.plan, session.run)
    position = position if position.stage == stage else position.next_stage(stage)
    with (
        containing_lightning(),
        explaining_lack_of_memory(session.plan.trainer.accumulate),
        loggers.for_trainer() as attached,
    ):
        module = build_module(session, stage)
        module.earlier_steps = position.earlier_steps
        callbacks = _callbacks(session, stage)
        # Lightning calls them in this order, so last.pt is written before a step starts and after best.pt.
        callbacks = [BestWeights(session, position), ResumableRun(session, position, loggers.folder), *callbacks]
        build_trainer(session, stage, callbacks, logger=attached).fit(module, build_datamodule(session, stage))


def build_module(session: Session, stage_name: str) -> PolicyGradientModule:
    plan, stage, network = session.plan, session.plan.stages[stage_name], session.network
    for name in network.built_trainable:  # a callback may have frozen it for the stage before
        network.get_parameter(name).requires_grad_(True)
    steps = _steps(session, stage_name)
    reseed(torch.device("cpu"), plan.seed, stage_name, "method")
    module = resolve_name(session.spec.module_class)(
        session.task,
        network,
        build_method(stage, network.feature_size),
        reward=stage.reward,
        optimizer=optimizer_factory(plan, stage),
        scheduler=partial(build_scheduler, plan, stage, steps),
        gradient_clip=plan.trainer.gradient_clip,
        ema_decay=plan.trainer.average_decay,
        graphs=plan.trainer.graphs,
        compile=plan.trainer.compile,
        evaluation_precision=plan.trainer.precision,
        steps=steps,
        stage=stage_name,
        seed=plan.seed,
    )
    # A run ends with the method that it began with. docs/estimators.md lists what differed in format 1.
    module.format_1 = session.run.holds_run() and first_format(session.run.result()) == 1
    if module.format_1 and isinstance(module.method.baseline, Learned):
        module.method.baseline.level = NoBaseline()
    return module


def build_datamodule(session: Session, stage: str) -> PreparedDataModule:
    trainer = session.plan.trainer
    return resolve_name(session.spec.datamodule_class)(
        prepared=session.data,
        batch_size=_batch_size(session, stage),
        accumulate=trainer.accumulate,
        evaluation_batch_size=trainer.batch_size,
        seed=session.plan.seed,
    )


def build_trainer(session: Session, stage: str, callbacks: list[Callback], **others: Any) -> Trainer:
    plan, settings, batches = session.plan, session.plan.trainer, _batches_per_epoch(session, stage)
    arguments: dict[str, Any] = {
        "accelerator": session.device.type,
        "devices": settings.devices,
        "num_nodes": settings.num_nodes,
        "strategy": FlatDDP() if settings.processes > 1 else "auto",
        # Named, or Lightning would take over a Slurm job's signals and process layout.
        "plugins": LightningEnvironment(),
        "precision": "bf16-mixed" if training_precision(session.device, settings) == "bfloat16" else "32-true",
        "max_epochs": math.ceil(_steps(session, stage) / batches),
        "limit_train_batches": batches,
        "val_check_interval": settings.validate_every_steps or max(1, round(settings.validate_every * batches)),
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": plan.runtime.log_every,
        "default_root_dir": session.run.path,
        "callbacks": callbacks,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
    }
    chosen = {name: value for name, value in settings.lightning.items() if name != "limit_train_batches"}
    return Trainer(**arguments | chosen | plan.runtime.lightning | others)


def _callbacks(session: Session, stage: str) -> list[Callback]:
    """The user's are built afresh for each stage, as the optimizer is."""
    plan, baseline = session.plan, session.plan.stages[stage].baseline
    callbacks: list[Callback] = [build(component) for component in plan.callbacks.values()]
    for callback, (kinds, reason) in product(callbacks, _UNSUITABLE_CALLBACKS.items()):
        if isinstance(callback, kinds):
            raise UserError(f"{type(callback).__name__} works only with a Trainer of your own, because {reason}.")
    if plan.runtime.diagnostics:
        callbacks.append(GradientDiagnostics(plan.runtime.diagnostics, baseline.name if baseline else None))
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if plan.runtime.lightning.get("enable_progress_bar", True) and not has_bar:
        callbacks.append(StageProgressBar())
    return callbacks


def _batch_size(session: Session, stage: str) -> int:
    return session.plan.stages[stage].batch_size or session.plan.trainer.batch_size


def _batches_per_epoch(session: Session, stage: str) -> int:
    """Lightning's `limit_train_batches` is a number of batches or, as a float, a share of them."""
    batches = math.ceil(len(session.data.corpus("train")) / _batch_size(session, stage))
    limit = session.plan.trainer.lightning.get("limit_train_batches", 1.0)
    return max(1, int(limit * batches) if isinstance(limit, float) else min(limit, batches))


def _steps(session: Session, stage_name: str) -> int:
    stage = session.plan.stages[stage_name]
    steps = stage.steps or math.ceil(stage.epochs * _batches_per_epoch(session, stage_name))
    return min(steps, session.plan.limit.steps or steps)
