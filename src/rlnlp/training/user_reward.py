"""A reward that the user wrote: `function(predictions, references, examples)`, one number for each prediction."""

import inspect
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rlnlp.data.files import fingerprint
from rlnlp.errors import UserError


class UserReward:
    """`name` is `file.py:function` or `module:function`."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._function = _load(name)
        except Exception as error:  # importing runs the user's code
            raise UserError(
                f"Could not load reward.function={name}: {_describe(error)}. "
                "Name it as file.py:function or module:function."
            ) from error

    def __call__(self, predictions: list[Any], references: list[Any], examples: list[Any]) -> list[float]:
        try:
            returned = self._function(predictions, references, examples)
        except Exception as error:
            culprit = self._first_failure(predictions, references, examples)
            raise UserError(f"The reward {self.name} raised {_describe(error)}, {culprit}.") from error
        try:
            rewards = [float(reward) for reward in returned]
        except (TypeError, ValueError):
            raise UserError(f"The reward {self.name} must return a list of numbers, not {returned!r:.80}.") from None
        if len(rewards) != len(predictions):
            raise UserError(
                f"The reward {self.name} returned {len(rewards)} values for {len(predictions)} predictions."
            )
        for reward, prediction, example in zip(rewards, predictions, examples, strict=True):
            if not math.isfinite(reward):
                raise UserError(f"The reward {self.name} returned {reward}, {_name(prediction, example)}.")
        return rewards

    def fingerprint(self) -> str:
        """Of the file that was named, though not of what that file imports."""
        source = self.name.rpartition(":" if ":" in self.name else ".")[0]
        return fingerprint(
            Path(source if source.endswith(".py") else inspect.getfile(resolve_name(source))).expanduser()
        )

    def _first_failure(self, predictions: Sequence[Any], references: Sequence[Any], examples: Sequence[Any]) -> str:
        for prediction, reference, example in zip(predictions, references, examples, strict=True):
            try:
                self._function([prediction], [reference], [example])
            except Exception:
                return _name(prediction, example)
        return f"on the batch that starts with example {examples[0].id!r}, though on no example alone"


def _load(name: str) -> Callable[..., Any]:
    source, _, attribute = name.rpartition(":")
    if source.endswith(".py"):
        path = Path(source).expanduser().resolve()
        _search_also(path.parent)
        function = runpy.run_path(str(path))[attribute]
    else:
        _search_also(Path.cwd())
        function = resolve_name(name)
    if not callable(function):
        raise TypeError("it is not a function")
    return function


def _search_also(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _name(prediction: Any, example: Any) -> str:
    return f"on example {example.id!r} with the prediction {prediction!r:.200}"


def _describe(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_users = not frame.filename.startswith(("<", __file__))
    return f"{type(error).__name__}: {error}" + (f" ({frame.filename}, line {frame.lineno})" if is_users else "")
