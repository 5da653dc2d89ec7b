"""The supervised losses of the summarizers."""

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import Policy, SubsetPolicy
from rlnlp.data.corpus import Batch
from rlnlp.tasks.summarization.rewards import rouge


def label_loss(policy: SubsetPolicy, positives: Tensor) -> Tensor:
    """The binary cross-entropy [B] of labelling those sentences yes and all the others no."""
    labelled = SubsetPolicy(policy.logits, policy.size, policy.mask, candidates=positives[:, None])
    return -labelled.candidates().log_probs.sum((1, 2))


def best_extract_loss(policy: Policy, batch: Batch) -> Tensor:
    """The cross-entropy [B] of the extract with the highest ROUGE in the policy's table."""
    table = policy.table()
    with torch.autocast(table.logits.device.type, enabled=False):
        rewards = rouge(batch, table.rows()[0].outcomes).where(table.logits.isfinite(), -1)
    return F.cross_entropy(table.logits, rewards.argmax(1), reduction="none")
