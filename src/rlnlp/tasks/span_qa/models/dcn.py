"""The Dynamic Coattention Network, and DCN+."""

from typing import override

from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.models.coattention import CoattentionEncoder
from rlnlp.tasks.span_qa.models.decoder import DynamicDecoder, Trajectory
from rlnlp.tasks.span_qa.models.embedding import TokenInputs
from rlnlp.tasks.span_qa.models.network import WordNetwork
from rlnlp.tasks.span_qa.models.windows import Embedded, Pointers
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import DCNSettings


class DCN(WordNetwork):
    """A coattention encoder, and a decoder that revises its span for several steps."""

    def __init__(self, settings: DCNSettings, inputs: TokenInputs, spans: Spans) -> None:
        super().__init__(inputs, spans, 2 * settings.hidden)
        self.encoder = CoattentionEncoder(
            self.inputs.size, settings.hidden, settings.coattention_layers, settings.bidirectional, settings.dropout
        )
        self.decoder = DynamicDecoder(settings, spans)

    def forward(self, batch: Batch) -> Trajectory:
        """Return the policy that is trained.

        Its steps depend on each other, so it reads the context without windows.
        """
        return self._decode(self.inputs(batch))

    @override
    def read(self, inputs: Embedded) -> Pointers:
        trajectory = self._decode(inputs)
        return Pointers(trajectory.last_logits(), trajectory.features())

    def _decode(self, inputs: Embedded) -> Trajectory:
        return self.decoder(self.encoder(*inputs), inputs.context_mask)
