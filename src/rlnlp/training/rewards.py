"""A stage's reward: a weighted sum of the task's own rewards and the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlnlp.core import Reward
from rlnlp.data.corpus import Batch
from rlnlp.runs.plan import RewardSettings, Stage
from rlnlp.training.task import Task
from rlnlp.training.user_reward import UserReward


class StageReward:
    def __init__(self, task: Task, stage: Stage) -> None:
        self.task = task
        # A supervised stage has no reward, yet its labels, samples and diagnostics may need one.
        self.settings = stage.reward or RewardSettings(weights={next(iter(task.rewards)): 1.0})
        self.function = UserReward(self.settings.function) if self.settings.function else None

    def __call__(self, batch: Batch, examples: Callable[[], Sequence[Any]]) -> Reward:
        """The reward for one batch. `examples` is called only if the user's function needs them."""

        def weighted(outcomes: Tensor) -> Tensor:
            with torch.autocast(outcomes.device.type, enabled=False):
                terms = [w * self.task.rewards[name](batch, outcomes) for name, w in self.settings.weights.items()]
            if self.function:
                terms.append(self.settings.function_weight * self._on_host(self.function, batch, examples(), outcomes))
            return sum(terms[1:], terms[0])

        return weighted

    def _on_host(self, function: UserReward, batch: Batch, examples: Sequence[Any], outcomes: Tensor) -> Tensor:
        rows = self.task.predictions(examples, batch, outcomes)
        repeated = [example for example in examples for _ in range(outcomes.shape[1])]
        references = [self.task.references(example) for example in repeated]
        values = function([prediction[self.task.output] for row in rows for prediction in row], references, repeated)
        return torch.tensor(values, device=outcomes.device).view(outcomes.shape[:2])
