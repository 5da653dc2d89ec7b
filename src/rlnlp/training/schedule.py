"""A stage's batches, learning rates and random numbers, each a pure function of the seed, the stage and the step.

So a resumed run needs no saved loader position or random state, and nothing between steps can change a result.
"""

import hashlib
import math
import random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlnlp.data.buckets import Buckets, Rows, Widths
from rlnlp.data.corpus import Corpus
from rlnlp.runs.plan import Plan


class Work(NamedTuple):
    """One process's share of a batch."""

    parts: Tensor  # [accumulate, 2, rows]: row numbers, and 1 where the row is real, 0 where it fills the shape
    widths: Widths


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])


def reseed(device: torch.device, *parts: object) -> None:
    seed = derive_seed(*parts)
    # `torch.manual_seed` visits every kind of device, which is too slow to do at each step.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    # A user's reward may draw from these.
    random.seed(seed)
    np.random.seed(seed)


def random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device) if device.type == "cuda" else torch.get_rng_state()


class Schedule:
    def __init__(self, plan: Plan, stage: str, corpus: Corpus, device: torch.device, rank: int) -> None:
        self._identity = (plan.seed, stage)
        self._stage = plan.stages[stage]
        self._trainer = plan.trainer
        self._batch_size = self._stage.batch_size or plan.trainer.batch_size
        self._buckets = Buckets(corpus, few_shapes=device.type == "cuda")
        self._device = device
        self._rank = rank
        self._epoch: tuple[int, list[Work]] = (-1, [])
        self.steps_per_epoch = math.ceil(len(corpus) / self._batch_size)
        steps = self._stage.steps or math.ceil(self._stage.epochs * self.steps_per_epoch)
        self.steps = min(steps, plan.limit.steps or steps)

    def work(self, step: int) -> Work:
        epoch, index = divmod(step, self.steps_per_epoch)
        if self._epoch[0] != epoch:
            generator = np.random.default_rng(derive_seed(*self._identity, "order", epoch))
            self._epoch = (epoch, self._shares(self._buckets.shuffled(self._batch_size, generator)))
        return self._epoch[1][index]

    def largest(self) -> Work:
        return self._shares([self._buckets.largest(self._batch_size)])[0]

    def reseed(self, step: int) -> None:
        reseed(self._device, *self._identity, self._rank, step)

    def learning_rate(self, step: int, peak: float | None = None) -> float:
        """The network's rate, or that of parameters with a `peak` of their own."""
        peak = self._stage.learning_rate if peak is None else peak
        warmup = math.ceil(self._stage.warmup * self.steps)
        if step < warmup:
            return peak * (step + 1) / warmup
        done = (step - warmup) / (self.steps - warmup)
        factor = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        return peak * factor[self._stage.schedule]

    def _shares(self, batches: list[Rows]) -> list[Work]:
        processes, accumulate = self._trainer.processes, self._trainer.accumulate
        rows = math.ceil(min(self._batch_size, len(self._buckets)) / (processes * accumulate))
        table = np.zeros((len(batches), 2, processes * accumulate * rows), np.int64)
        for entry, (numbers, _) in zip(table, batches, strict=True):
            entry[0] = np.resize(numbers, entry.shape[1])
            entry[1, : len(numbers)] = 1
        own = table.reshape(len(batches), 2, processes, accumulate, rows)[:, :, self._rank].swapaxes(1, 2)
        parts = torch.from_numpy(own.copy()).to(self._device)
        return [Work(part, batch.widths) for part, batch in zip(parts, batches, strict=True)]
