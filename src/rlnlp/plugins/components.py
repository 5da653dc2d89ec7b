"""Builds the optimizers, schedulers, callbacks and loggers that a plan names.

A plan may come from someone else's run folder. So a target is either one of torch's or Lightning's own classes of the
right kind, or it is the user's code, which runs only if the user has named it.
"""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlnlp.errors import UserError
from rlnlp.plugins import own_code
from rlnlp.plugins.own_files import OwnFile
from rlnlp.runs.plan import Component

BASE_CLASSES = {
    "optimizer": "torch.optim.Optimizer",
    "scheduler": "torch.optim.lr_scheduler.LRScheduler",
    "callbacks": "pytorch_lightning.callbacks.Callback",
    "logger": "pytorch_lightning.loggers.Logger",
}
_STOCK_NAME = re.compile(r"(torch\.optim|pytorch_lightning\.(callbacks|loggers))(\.[a-z]\w*)?[.:][A-Z]\w*")
_KIND = "_target_"  # what a message calls a target whose group is not known


def factory(component: Component) -> "partial[Any]":
    """The component's class with its options filled in. A caller may add further arguments."""
    return partial(_component_class(component.target), **_instantiated(component.options))


def load_class(group: str, target: str) -> type:
    """The class that a target names, which must be of the group's kind."""
    loaded, base = _load(target, group), BASE_CLASSES[group]
    if not _is_subclass(loaded, base):
        raise UserError(f"{group}={target} must name a subclass of {base}, but it is {loaded!r:.80}.")
    return loaded


def check(key: str, component: Component) -> None:
    """Load everything that the component names without calling it, and refuse options that its class lacks."""
    loaded = load_class(key.partition(".")[0], component.target)
    for target in nested_targets(component.options):
        _load(target)
    for option in component.options:
        if not own_code.accepts(loaded, option):
            known = [name for name in own_code.arguments_of(loaded) if name not in ("params", "optimizer")]
            advice = f" It takes: {', '.join(known)}." if known else ""
            raise UserError(f"{key}.{option} is not an argument of {component.target}.{advice}")


def files_of(component: Component) -> dict[Path, OwnFile]:
    """The user's files behind the component and its options."""
    files: dict[Path, OwnFile] = {}
    for target in (component.target, *nested_targets(component.options)):
        if not is_stock(target):
            files |= own_code.files_of(_KIND, target)
    return files


def is_stock(target: str) -> bool:
    return bool(_STOCK_NAME.fullmatch(target))


def _load(target: str, kind: str = _KIND) -> Any:
    if not is_stock(target):
        return own_code.load(kind, target)
    try:
        loaded = resolve_name(target)
    except (ImportError, AttributeError):
        raise UserError(f"There is no class {target}.") from None
    return _require_component(loaded, target)


def _component_class(target: str) -> type:
    return _require_component(_load(target), target)


def _require_component(loaded: Any, target: str) -> type:
    if not any(_is_subclass(loaded, base) for base in BASE_CLASSES.values()):
        raise UserError(f"{target} is not the class of an optimizer, a scheduler, a callback or a logger.")
    return loaded


def _is_subclass(loaded: Any, base: str) -> bool:
    return isinstance(loaded, type) and issubclass(loaded, resolve_name(base))


def nested_targets(value: Any) -> Iterator[str]:
    """Every `_target_` inside a component's options."""
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from nested_targets(item)


def _instantiated(value: Any) -> Any:
    """As in Hydra, a mapping with a `_target_` becomes the result of calling it, or a partial if `_partial_` is set."""
    if isinstance(value, list):
        return [_instantiated(item) for item in value]
    if not isinstance(value, dict):
        return value
    options = {key: _instantiated(item) for key, item in value.items() if key not in ("_target_", "_partial_")}
    if "_target_" not in value:
        return options
    function = _load(str(value["_target_"]))
    try:
        return partial(function, **options) if value.get("_partial_") else function(**options)
    except Exception as error:  # this runs the user's code
        raise UserError(f"Could not call {value['_target_']}: {own_code.describe_error(error)}.") from error
