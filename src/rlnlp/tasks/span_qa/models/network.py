"""The base classes of the readers. M counts the context's tokens."""

from abc import ABC, abstractmethod
from typing import override

import torch
from torch import Tensor, nn

from rlnlp.core import TablePolicy
from rlnlp.core.policies import log_softmax
from rlnlp.core.shapes import check_pair, check_shape
from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.models.embedding import TokenInputs
from rlnlp.tasks.span_qa.models.windows import Embedded, Pointers, read_in_windows
from rlnlp.tasks.span_qa.spans import Spans


class SpanNetwork(nn.Module, ABC):
    """A reader that scores each token of the context as the answer's start and as its end.

    `feature_size` is the size of the vector that it gives a learned baseline for each question.
    """

    def __init__(self, spans: Spans, feature_size: int) -> None:
        super().__init__()
        self.spans = spans
        self.feature_size = feature_size

    @abstractmethod
    def point(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the start and end log-probabilities [B, M, 2], -inf at padding, and features [B, feature_size]."""

    def table(self, log_probs: Tensor) -> TablePolicy:
        """The distribution over all valid spans."""
        return self.spans.table(*log_probs.unbind(-1))

    def checked(self, output: tuple[Tensor, Tensor], method: str, context_mask: Tensor) -> Pointers:
        """Refuse an output of `point` or `read` that has the wrong shapes."""
        source = f"{type(self).__name__}.{method}"
        scores, features = check_pair(output, source, "the scores and the features")
        check_shape(scores, source, "batch, context token, start and end", (*context_mask.shape, 2))
        check_shape(features, source, "batch, feature_size", (len(context_mask), self.feature_size))
        return Pointers(scores, features)


class WordNetwork(SpanNetwork):
    """A reader of word vectors. This class embeds the tokens, splits long contexts into windows and masks padding."""

    def __init__(self, inputs: TokenInputs, spans: Spans, feature_size: int) -> None:
        super().__init__(spans, feature_size)
        self.inputs = inputs
        self.window, self.overlap = inputs.settings.window, inputs.settings.window_overlap

    @abstractmethod
    def read(self, inputs: Embedded) -> tuple[Tensor, Tensor]:
        """Return the start and end logits [B, M, 2] of one window, and features [B, feature_size]."""

    @override
    def point(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(batch)
        logits, features = read_in_windows(self._read_window, inputs, self.window, self.overlap, self.spans.abstains)
        return log_softmax(logits.mT).mT, features

    def _read_window(self, inputs: Embedded) -> Pointers:
        logits, features = self.checked(self.read(inputs), "read", inputs.context_mask)
        return Pointers(logits.where(inputs.context_mask[..., None], -torch.inf), features)
