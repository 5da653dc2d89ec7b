"""A frozen Hugging Face encoder in the place of CoVe or ELMo. It reads the question and the context together."""

from collections.abc import Sequence
from pathlib import Path
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.data.corpus import Batch
from rlnlp.nn import pretrained
from rlnlp.nn.fusion import fusable
from rlnlp.tasks.span_qa.encoding.pairs import NULL_SUBWORD, at_context, read_pairs


class ContextualVectors(nn.Module):
    """A learned mix of the frozen encoder's layers, taken at each word's first subword token."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.encoder = pretrained.load_encoder(folder).requires_grad_(False)
        self.window = pretrained.max_input_length(folder)
        config = self.encoder.config
        self.size: int = config.hidden_size  # type: ignore[union-attr,assignment]
        self.layer_logits = nn.Parameter(torch.zeros(config.num_hidden_layers))  # type: ignore[union-attr,arg-type]

    @override
    def train(self, mode: bool = True) -> "ContextualVectors":
        return super().train(False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the vectors of the context [B, context, size] and of the question [B, question, size]."""
        mixed = read_pairs(self._read, batch, self.window)
        context = at_context(mixed, batch) * (batch["context_subword"] != NULL_SUBWORD)[..., None]
        return context, mixed[:, 0].take_along_dim(batch["question_subword"][..., None], 1)

    def _read(self, input_ids: Tensor, token_type_ids: Tensor, mask: Tensor) -> Tensor:
        with torch.no_grad():
            layers = pretrained.encode(self.encoder, input_ids, token_type_ids, mask, all_layers=True)
        return _mix(self.layer_logits, layers[-len(self.layer_logits) :])


@fusable(1)
def _mix(logits: Tensor, layers: Sequence[Tensor]) -> Tensor:
    """Each layer is standardised, as their scales differ."""
    mixed = torch.zeros_like(layers[0])
    for weight, layer in zip(logits.softmax(0), layers, strict=True):
        mixed = mixed + weight * F.layer_norm(layer, layer.shape[-1:])
    return mixed
