"""The Dynamic Coattention Network, and DCN+."""

from pathlib import Path

from torch import nn

from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.coattention import CoattentionEncoder
from rlnlp.tasks.span_qa.decoder import DynamicDecoder, Trajectory
from rlnlp.tasks.span_qa.embedding import TokenInputs
from rlnlp.tasks.span_qa.spec import DCNSettings


class DCN(nn.Module):
    def __init__(self, settings: DCNSettings, vector_size: int, encoder: Path | None) -> None:
        super().__init__()
        self.inputs = TokenInputs(vector_size, encoder, settings.word_features, settings.dropout, settings.word_dropout)
        self.encoder = CoattentionEncoder(
            self.inputs.size, settings.hidden, settings.coattention_layers, settings.bidirectional, settings.dropout
        )
        self.decoder = DynamicDecoder(settings)
        self.feature_size = 2 * settings.hidden

    def forward(self, batch: Batch) -> Trajectory:
        encoded = self.encoder(*self.inputs(batch), batch["context_mask"], batch["question_mask"])
        return self.decoder(encoded, batch["context_mask"])
