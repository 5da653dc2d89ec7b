"""Checks a user's own network against its task's contract, before any data is loaded."""

import inspect
from typing import Any

from rlnlp.errors import UserError
from rlnlp.plugins import own_code
from rlnlp.training.spec import TARGET, NetworkSettings, UnusedSettingError

_RESERVED = {"name", "sizes"}  # keys of a model's config that are never passed to a network


def network_config(name: str) -> dict[str, Any]:
    """The config of `model=FILE.py:NAME`: the task's default model, with the constructor's defaults on top."""
    loaded = own_code.load("model", name)
    options = own_code.settings_of(loaded) if isinstance(loaded, type) else {}
    options = {key: value for key, value in options.items() if key not in _RESERVED}
    return {"defaults": ["/shared/own_network@_here_", "_self_"], "name": name, TARGET: name} | options


def with_network_options(values: dict[str, Any], settings_class: type[NetworkSettings], typed: set[str]) -> dict:
    """Add the defaults of the constructor's own arguments, and refuse the settings that nothing would read."""
    name, contract, fields = str(values[TARGET]), settings_class.contract, settings_class.model_fields.keys()
    network_class = contract.load(name)
    arguments, supplied = own_code.arguments_of(network_class), {"settings", *contract.supplied}
    settable = arguments.keys() - supplied - _RESERVED
    for key, default in arguments.items():
        if default is inspect.Parameter.empty and key not in supplied | (settable & values.keys()):
            raise UserError(
                f"The argument {key} of model={name} needs a default, to become a setting. "
                f"The task supplies only these arguments: {', '.join(sorted(supplied))}."
            )
    # A supplied argument may have a default, which `network_config` takes for a setting.
    values = {key: value for key, value in values.items() if key not in supplied or f"model.{key}" in typed}
    unread = values.keys() - {TARGET, *fields, *settable}
    if "settings" not in arguments:
        unread |= {key for key in contract.private_settings if key not in settable and f"model.{key}" in typed}
    if unread:
        key = f"model.{min(unread)}"
        raise UnusedSettingError(f"{key} is not a setting of model={name}.", key)
    return {key: value for key, value in own_code.settings_of(network_class).items() if key in settable} | values
