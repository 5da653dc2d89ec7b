"""Summarization's Lightning module and data module."""

from typing import override

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import Policy, SubsetPolicy
from rlnlp.data.corpus import Batch
from rlnlp.tasks.base import TaskDataModule
from rlnlp.tasks.summarization.models.extract_scorer import ExtractScorer
from rlnlp.tasks.summarization.models.refresh import Refresh
from rlnlp.tasks.summarization.rewards import rouge
from rlnlp.training.module import Act, PolicyGradientModule


class SummarizationModule(PolicyGradientModule):
    """Trains a summarizer. An action is a set of sentences, and its reward is ROUGE."""

    @override
    def act(self, network: Refresh | ExtractScorer, batch: Batch) -> Act:
        policy, document = network(batch)
        supervised = None
        if "supervised" in self.method.objective.terms and isinstance(network, ExtractScorer):
            supervised = _best_row_loss(policy, batch)
        elif "candidates" in batch and isinstance(network, Refresh):
            positives = (
                batch["candidates"][:, 0] if network.settings.labels == "collective" else batch["best_sentences"]
            )
            supervised = _label_loss(policy, positives)
        return Act(policy, supervised, document)


class SummarizationDataModule(TaskDataModule):
    """Articles and their summaries. It adds the candidate extracts or the labels that a method trains on."""

    default_task = "refresh"


def _label_loss(policy: SubsetPolicy, positives: Tensor) -> Tensor:
    """Cross-entropy of a yes for those sentences and a no for all the others."""
    return (
        -SubsetPolicy(policy.logits, policy.size, policy.mask, candidates=positives[:, None])
        .candidates()
        .log_probs.sum((1, 2))
    )


def _best_row_loss(policy: Policy, batch: Batch) -> Tensor:
    table = policy.table()
    with torch.autocast(table.logits.device.type, enabled=False):
        rewards = rouge(batch, table.rows()[0].outcomes).where(table.logits.isfinite(), -1)
    return F.cross_entropy(table.logits, rewards.argmax(1), reduction="none")
