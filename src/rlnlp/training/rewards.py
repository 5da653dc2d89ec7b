"""A stage's reward: a weighted sum of the task's own rewards and the user's function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rlnlp.core import Reward, WeightedSum
from rlnlp.data.corpus import Batch
from rlnlp.runs.plan import RewardSettings, Stage
from rlnlp.training.task import Task
from rlnlp.training.user_reward import UserReward


class StageReward:
    def __init__(self, task: Task, stage: Stage, network: nn.Module | None = None) -> None:
        self.task, self.network = task, network
        # A supervised stage has no reward, yet its labels, samples and diagnostics may need one.
        self.settings = stage.reward or RewardSettings(weights={next(iter(task.rewards)): 1.0})
        self.function = UserReward(self.settings.function) if self.settings.function else None

    def __call__(self, batch: Batch, examples: Callable[[], Sequence[Any]]) -> Reward:
        """The reward for one batch. `examples` is called only if the user's function needs them."""
        parts: dict[str, tuple[float, Reward]] = {
            name: (weight, partial(self.task.reward, name, self.network, batch))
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
