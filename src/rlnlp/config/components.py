"""Resolves `optimizer=`, `scheduler=`, `callbacks=` and `logger=`, each to a target and its options."""

import re
from importlib.util import find_spec
from typing import Any

from rlnlp.config.files import Config, choice_files
from rlnlp.errors import UserError
from rlnlp.plugins import components, own_code
from rlnlp.runs.plan import DEFAULT_OPTIMIZER, Component, Plan

COMPONENT_GROUPS = tuple(components.BASE_CLASSES)
# The run supplies these arguments where the options leave them out.
_SUPPLIED = ("lr", "weight_decay", "T_max", "total_steps", "total_iters", "max_lr", "save_dir")
# Keys that tell Hydra how to call a target. We decide that ourselves, so a file that has them works unchanged.
_HYDRA_KEYS = ("_target_", "_partial_", "_convert_")


def resolve_components(config: Config, typed: set[str]) -> Config:
    """The plan's `optimizer`, `scheduler` and `callbacks`."""
    has_scheduler = config["scheduler"] != choice_files("scheduler")["none"]
    return {
        "optimizer": _optimizer(config["optimizer"], typed),
        "scheduler": _component("scheduler", config["scheduler"]) if has_scheduler else None,
        "callbacks": _named_components("callbacks", config["callbacks"]),
    }


def resolve_loggers(config: Config) -> dict[str, Component]:
    return _named_components("logger", config["logger"])


def component_config(group: str, target: str) -> Config:
    """What a YAML file would hold for `GROUP=FILE.py:NAME`."""
    target = own_code.installed(group).get(target, target)
    values = {"_target_": target} | _constructor_defaults(group, target)
    return values if group in ("optimizer", "scheduler") else {own_code.short_name(target): values}


def check_components(plan: Plan) -> None:
    """Refuse what could not be built. A component that one of our files describes needs no slow import for that."""
    for key, component in plan.components().items():
        if component.target.endswith(".TensorBoardLogger") and components.is_stock(component.target):
            _require_tensorboard()
        in_file = _file_defaults(key.partition(".")[0], component.target)
        for option, default in (in_file or {}).items():
            if isinstance(default, int | float) and isinstance(value := component.options.get(option), str):
                raise UserError(f"{key}.{option}={value} must be a value like {default}, and not text.")
        names_more_code = list(components.nested_targets(component.options))
        if in_file is None or names_more_code or not component.options.keys() <= in_file.keys():
            components.check(key, component)


def is_adamw(optimizer: Config) -> bool:
    return optimizer.get("_target_") == DEFAULT_OPTIMIZER


def _optimizer(values: Config, typed: set[str]) -> Component:
    """Options at their defaults are left out, so that every spelling of one optimizer gives the same plan."""
    component = _component("optimizer", values)
    defaults = _file_defaults("optimizer", component.target) or _constructor_defaults("optimizer", component.target)
    # Beside a new `_target_`, Hydra keeps the options of the default choice. A file may have set one on purpose.
    leftovers = {
        key: value
        for key, value in choice_files("optimizer")["adamw"].items()
        if typed.isdisjoint({"optimizer", f"optimizer.{key}"})
        and ("optimizer._target_" in typed or key not in defaults)
    }
    changed = {key: value for key, value in component.options.items() if value != (defaults | leftovers).get(key)}
    return Component(target=component.target, options=changed)


def _named_components(group: str, values: Config) -> dict[str, Component]:
    """A null entry removes a component. A group that has a `_target_` of its own is a single component."""
    if "_target_" in values:
        values = {own_code.short_name(str(values["_target_"])): values}
    return {name: _component(f"{group}.{name}", entry) for name, entry in values.items() if entry is not None}


def _component(key: str, values: Any) -> Component:
    """A null option is left to the class's default, or to what the run supplies."""
    if isinstance(values, str):
        values = {"_target_": values}
    if not isinstance(values, dict) or not isinstance(values.get("_target_"), str):
        raise UserError(f"{key} needs a class. Set {key}._target_ to a dotted name or to FILE.py:NAME.")
    options = {name: value for name, value in values.items() if name not in _HYDRA_KEYS and value is not None}
    # Lightning is published under two names, and a callback from one does not work in the other's Trainer.
    target = re.sub(r"^lightning\.pytorch\.", "pytorch_lightning.", values["_target_"])
    return Component.checked({"target": target, "options": options}, key)


def _file_defaults(group: str, target: str) -> Config | None:
    """The options in our own file for that class, if there is one."""
    for content in choice_files(group).values():
        for entry in (content, *content.values()):
            if isinstance(entry, dict) and entry.get("_target_") == target:
                return {key: value for key, value in entry.items() if key != "_target_"}
    return None


def _constructor_defaults(group: str, target: str) -> Config:
    defaults = own_code.settings_of(components.load_class(group, target))
    return {key: None if key in _SUPPLIED else value for key, value in defaults.items()}


def _require_tensorboard() -> None:
    if not (find_spec("tensorboard") or find_spec("tensorboardX")):
        raise UserError(
            "logger=tensorboard needs the tensorboard package, which is not installed. "
            "In rlnlp's checkout, run: pip install -e '.[tensorboard]'"
        )
