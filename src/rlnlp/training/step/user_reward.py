"""A reward that the user wrote: `function(predictions, references, examples)`, one number for each prediction."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rlnlp.errors import UserError
from rlnlp.plugins import own_code, own_files
from rlnlp.plugins.rewards import load_reward


class UserReward:
    """Calls the function, and checks what it returns. Without `function`, it loads the one that `name` stands for."""

    def __init__(self, name: str, function: Callable[..., Any] | None = None, options: dict | None = None) -> None:
        self.name, self.is_from_file = name, function is None
        self._function = function or load_reward(name, options or {})
        if not callable(self._function):
            raise UserError(f"The reward {name} must be a function, but it is {self._function!r:.80}.")

    def __call__(self, predictions: list[Any], references: list[Any], examples: list[Any]) -> list[float]:
        try:
            with own_files.watching():
                returned = self._function(predictions, references, examples)
        except Exception as error:
            culprit = self._first_failure(predictions, references, examples)
            raise UserError(f"The reward {self.name} raised {own_code.describe_error(error)}, {culprit}.") from error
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

    def _first_failure(self, predictions: Sequence[Any], references: Sequence[Any], examples: Sequence[Any]) -> str:
        for prediction, reference, example in zip(predictions, references, examples, strict=True):
            try:
                self._function([prediction], [reference], [example])
            except Exception:
                return _name(prediction, example)
        return f"on the batch that starts with example {examples[0].id!r}, though on no example alone"


def _name(prediction: Any, example: Any) -> str:
    return f"on example {example.id!r} with the prediction {prediction!r:.200}"
