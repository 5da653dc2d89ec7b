"""Builds the optimizers, schedulers, callbacks and loggers that a plan names."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from rlnlp.runs.plan import Component


def factory(component: Component) -> "partial[Any]":
    """The component's class with its options filled in. A caller may add further arguments."""
    target: Callable[..., Any] = resolve_name(component.target)
    return partial(target, **component.options)
