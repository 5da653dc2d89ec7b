"""One run, as the stages that train it see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import nn

from rlnlp.data.corpus import Corpus
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan
from rlnlp.runs.selection import keeps_best
from rlnlp.training.checkpoints import load_checkpoint, load_weights
from rlnlp.training.devices import choose_device
from rlnlp.training.preparing.prepare import Prepared
from rlnlp.training.schedule import reseed
from rlnlp.training.spec import TaskSpec
from rlnlp.training.task import Task


@dataclass
class Session:
    plan: Plan
    spec: TaskSpec
    run: RunFolder
    prepared: Prepared

    def __post_init__(self) -> None:
        self._corpora: dict[str, Corpus] = {}
        self._examples: dict[str, list[Any]] = {}

    @cached_property
    def task(self) -> Task:
        model = self.prepared.model_settings(self.plan)
        return self.spec.task(model, self.run.model, accelerator=self.plan.trainer.accelerator)

    @cached_property
    def device(self) -> torch.device:
        return choose_device(self.plan.trainer.accelerator, self.plan.trainer.devices)

    @cached_property
    def network(self) -> nn.Module:
        """Made once, with the run's starting weights. Each later use loads the weights that it needs."""
        reseed(torch.device("cpu"), self.plan.seed, "network")
        network = self.task.network()
        if self.plan.init_from and not self.run.checkpoint("last").exists():
            load_weights(network, load_checkpoint(RunFolder.open(self.plan.init_from).checkpoint("best"))["weights"])
        return network

    @cached_property
    def splits(self) -> list[str]:
        return list(self.prepared.summary()["examples"])

    @property
    def reported_split(self) -> str:
        return "test" if "test" in self.splits else "validation"

    @property
    def keeps_best(self) -> bool:
        return keeps_best(self.plan.trainer.keep, self.splits)

    def corpus(self, split: str) -> Corpus:
        if split not in self._corpora:
            self._corpora[split] = self.prepared.corpus(split)
        return self._corpora[split]

    def examples(self, split: str) -> list[Any]:
        if split not in self._examples:
            self._examples[split] = self.prepared.examples(split, self.task)
        return self._examples[split]
