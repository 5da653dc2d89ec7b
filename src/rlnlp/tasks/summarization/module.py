"""Summarization's Lightning module and data module."""

from typing import Any, override

from rlnlp.data.corpus import Batch
from rlnlp.tasks.base import TaskDataModule
from rlnlp.tasks.summarization.task import Summarization
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.task import Act


class SummarizationModule(PolicyGradientModule):
    """Trains a summarizer. An action is a set of sentences, and its reward is ROUGE."""

    task: Summarization

    @override
    def act(self, network: Any, batch: Batch) -> Act:
        return self.task.act(network, batch, supervised="supervised" in self.method.objective.terms)


class SummarizationDataModule(TaskDataModule):
    """Articles and their summaries. It adds the candidate extracts or the labels that a method trains on."""

    default_task = "refresh"
