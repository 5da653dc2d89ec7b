"""The default learning-rate schedule."""

import math
from typing import Literal, override

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class WarmupDecay(LRScheduler):
    """Raises the rate from zero over the first `warmup` share of `steps`, then keeps it or lowers it to zero."""

    def __init__(
        self,
        optimizer: Optimizer,
        steps: int,
        warmup: float = 0.03,
        decay: Literal["constant", "linear", "cosine"] = "linear",
    ) -> None:
        self.steps, self.warmup_steps, self.decay = steps, math.ceil(warmup * steps), decay
        super().__init__(optimizer)

    @override
    def get_lr(self) -> list[float | Tensor]:
        step = self.last_epoch  # torch's name for the number of calls to `step`
        if step < self.warmup_steps:
            return [peak * (step + 1) / self.warmup_steps for peak in self.base_lrs]
        done = min(1, (step - self.warmup_steps) / max(1, self.steps - self.warmup_steps))
        factor = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.decay]
        return [peak * factor for peak in self.base_lrs]
