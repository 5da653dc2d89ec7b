"""A pretrained encoder, fine-tuned to answer from its first position."""

from pathlib import Path
from typing import Any, override

from torch import Tensor

from rlnlp.data.corpus import Batch
from rlnlp.nn import pretrained
from rlnlp.tasks.babi.models.classifier import Classifier
from rlnlp.tasks.babi.spec import BertSettings


class BertReader(Classifier):
    """Classifies the encoder's vector for the first token."""

    def __init__(self, settings: BertSettings, encoder_folder: Path, answers: int) -> None:
        encoder: Any = pretrained.load_encoder(encoder_folder)
        super().__init__(encoder.config.hidden_size, answers, settings.dropout)
        self.encoder = encoder
        self.max_length = pretrained.max_input_length(encoder_folder)

    @override
    def features(self, batch: Batch) -> Tensor:
        # A batch's width is rounded up, perhaps past the encoder's last position.
        input_ids, token_type_ids, mask = (
            batch[key][:, : self.max_length] for key in ("input_ids", "token_type_ids", "subwords_mask")
        )
        return pretrained.encode(self.encoder, input_ids, token_type_ids, mask)[0][:, 0]
