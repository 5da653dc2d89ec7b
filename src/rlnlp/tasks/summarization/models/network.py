"""The base classes of the summarizers. N counts an article's sentences."""

from abc import ABC, abstractmethod
from typing import NamedTuple, override

from torch import Tensor, nn

from rlnlp.core import Policy, SubsetPolicy
from rlnlp.core.shapes import check_pair, check_shape
from rlnlp.data.corpus import Batch


class Extracts(NamedTuple):
    """Which sets of sentences a summarizer may choose."""

    sentences: int  # how many sentences an extract has
    table_sentences: int  # how many sentences a table of all extracts is made from


class Summarized(NamedTuple):
    """What a summarizer makes of a batch."""

    policy: Policy  # its outcomes [B, A, sentences] are sentence indices, padded with -1
    document: Tensor  # [B, feature_size], for a learned baseline


class Summarizer(nn.Module, ABC):
    """A network that gives a policy over extracts."""

    def __init__(self, feature_size: int) -> None:
        super().__init__()
        self.feature_size = feature_size

    @abstractmethod
    def forward(self, batch: Batch) -> Summarized:
        """Return the policy, and features [B, feature_size]."""


class SentenceRanker(Summarizer):
    """A summarizer that scores each sentence by itself. This class turns the scores into a policy."""

    def __init__(self, extracts: Extracts, feature_size: int) -> None:
        super().__init__(feature_size)
        self.extracts = extracts

    @abstractmethod
    def rank(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return a logit for each sentence [B, N], and features [B, feature_size]."""

    @override
    def forward(self, batch: Batch) -> Summarized:
        mask, source = batch["sentence_mask"], f"{type(self).__name__}.rank"
        logits, features = check_pair(self.rank(batch), source, "the logits and the features")
        check_shape(logits, source, "batch, sentence", tuple(mask.shape))
        check_shape(features, source, "batch, feature_size", (len(mask), self.feature_size))
        size, listed = self.extracts
        policy = SubsetPolicy(logits, size, mask, table_items=listed, candidates=batch.get("candidates"))
        return Summarized(policy, features)
