"""Builds a plan's optimizer, scheduler, callbacks and loggers, with the arguments that only the job knows."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from rlnlp.errors import UserError
from rlnlp.plugins.components import factory
from rlnlp.runs.plan import Component, Plan, Stage
from rlnlp.training.optimization.schedule import WarmupDecay


def build(component: Component, *arguments: Any, **offered: Any) -> Any:
    """The component, built with those of the `offered` arguments that it takes and that its options leave out."""
    try:
        return _with_offered(component, **offered)(*arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"Could not build {component.target}: {error}") from error


def optimizer_factory(plan: Plan, stage: Stage) -> Callable[..., Optimizer]:
    return _with_offered(plan.optimizer, lr=stage.learning_rate, weight_decay=plan.trainer.weight_decay)


def build_scheduler(plan: Plan, stage: Stage, steps: int, optimizer: Optimizer) -> LRScheduler:
    if plan.scheduler is None:
        return WarmupDecay(optimizer, steps, stage.warmup, stage.schedule)
    peaks = [group["lr"] for group in optimizer.param_groups]
    return build(plan.scheduler, optimizer, T_max=steps, total_steps=steps, total_iters=steps, max_lr=peaks)


def _with_offered(component: Component, **offered: Any) -> "partial[Any]":
    bound = factory(component)
    wanted = inspect.signature(bound.func).parameters.keys() - bound.keywords.keys()
    return partial(bound, **{name: value for name, value in offered.items() if name in wanted})
