"""What the task asks of a reader."""

from abc import ABC, abstractmethod
from typing import override

from torch import Tensor, nn

from rlnlp.core import TablePolicy
from rlnlp.core.policies import log_softmax
from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.models.embedding import TokenInputs
from rlnlp.tasks.span_qa.models.windows import Embedded, Pointers, read_in_windows
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import WordReaderSettings


class SpanNetwork(nn.Module, ABC):
    def __init__(self, spans: Spans, feature_size: int) -> None:
        super().__init__()
        self.spans = spans
        self.feature_size = feature_size

    @abstractmethod
    def point(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The log-probabilities [B, context, 2] of each token as the start and the end, and a critic's features."""

    def table(self, log_probs: Tensor) -> TablePolicy:
        return self.spans.table(*log_probs.unbind(-1))


class WordNetwork(SpanNetwork):
    """A reader of words. A subclass reads one window."""

    def __init__(self, settings: WordReaderSettings, spans: Spans, inputs: TokenInputs) -> None:
        super().__init__(spans, 2 * settings.hidden)
        self.inputs = inputs
        self.window, self.overlap = settings.window, settings.window_overlap

    @abstractmethod
    def read(self, inputs: Embedded) -> Pointers: ...

    @override
    def point(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs = self.inputs(batch)
        logits, features = read_in_windows(self.read, inputs, self.window, self.overlap, self.spans.abstains)
        return log_softmax(logits.mT).mT, features
