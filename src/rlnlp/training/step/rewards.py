"""The reward that a module trains on: a weighted sum of the task's own rewards and the user's function."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rlnlp.core import Reward, WeightedSum
from rlnlp.data.corpus import Batch
from rlnlp.errors import UserError
from rlnlp.runs.plan import RewardSettings
from rlnlp.training.step.user_reward import UserReward
from rlnlp.training.task import Task

# The name of one of the task's rewards, several of them with weights, a Python function, or a run's settings.
type RewardChoice = str | Mapping[str, float] | Callable[..., Any] | RewardSettings | None


class TaskReward:
    """The default is the task's first reward, which even supervised training needs for its labels and samples."""

    def __init__(self, task: Task, choice: RewardChoice = None) -> None:
        self.task = task
        self.settings = _settings_of(next(iter(task.rewards)) if choice is None else choice)
        if unknown := self.settings.weights.keys() - task.rewards.keys():
            raise UserError(f"This task has no reward {min(unknown)!r}. Choose from: {', '.join(task.rewards)}.")
        name = self.settings.function
        self.function = UserReward(name, choice if callable(choice) else None, self.settings.options) if name else None

    def __call__(self, network: nn.Module | None, batch: Batch, examples: Callable[[], Sequence[Any]]) -> Reward:
        """The reward for one batch. `examples` is called only if the user's function needs them."""
        parts: dict[str, tuple[float, Reward]] = {
            name: (weight, partial(self.task.reward, name, network, batch))
            for name, weight in self.settings.weights.items()
        }
        if self.function:
            parts["function"] = (self.settings.function_weight, partial(self._on_host, self.function, batch, examples))
        return WeightedSum(parts)

    def _on_host(
        self, function: UserReward, batch: Batch, examples: Callable[[], Sequence[Any]], outcomes: Tensor
    ) -> Tensor:
        outputs, answered = map(list, zip(*self.task.for_user_reward(examples(), batch, outcomes), strict=True))
        values = function(outputs, [self.task.references(example) for example in answered], answered)
        return torch.tensor(values, device=outcomes.device).view(*outcomes.shape[:2], -1).squeeze(2)


def _settings_of(choice: RewardChoice) -> RewardSettings:
    if isinstance(choice, RewardSettings):
        return choice
    if callable(choice):
        return RewardSettings(weights={}, function=getattr(choice, "__name__", type(choice).__name__))
    return RewardSettings.checked({"weights": {choice: 1.0} if isinstance(choice, str) else choice}, "reward")
