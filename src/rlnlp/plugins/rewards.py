"""Loads the user's reward, which is a function or a class whose objects can be called."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rlnlp.errors import UserError
from rlnlp.plugins import own_code, own_files


def load_reward(name: str, options: Mapping[str, Any]) -> Any:
    """A class is built with the options. A function gets them as keyword arguments in every call."""
    loaded = own_code.load("reward", name)
    for option in options:
        if not own_code.accepts(loaded, option):
            raise UserError(f"reward.{option} is not an argument of the reward {name}.")
    if not isinstance(loaded, type):
        return partial(loaded, **options) if options else loaded
    try:
        with own_files.watching():
            return loaded(**options)
    except Exception as error:  # this runs the user's code
        raise UserError(f"Could not build the reward {name}: {own_code.describe_error(error)}.") from error
