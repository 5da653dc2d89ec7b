"""A frozen Hugging Face encoder in CoVe's place. It reads the question and the context together."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.data.corpus import Axis, Batch
from rlnlp.nn import pretrained
from rlnlp.nn.fusion import fusable
from rlnlp.tasks.span_qa.tokens import Tokenized


class EncodedPairs(NamedTuple):
    axis: Axis  # `piece` and `segment`: windows end to end, all full but the last
    columns: dict[str, Tensor]  # `window_lead` pieces come before the context, and `window_room` of it fit
    context_pieces: np.ndarray  # per context token: its first piece, counted within the context
    question_pieces: np.ndarray  # per question token: its first piece, counted within the window


class PairEncoding:
    """A context that does not fit is read in several windows, each with the question."""

    def __init__(self, folder: Path) -> None:
        self.tokenizer = pretrained.load_tokenizer(folder)
        self.window = pretrained.max_pieces(folder)
        # The special tokens and segments of a pair differ between models, so they are read off an example.
        probe = self.tokenizer.encode("a", "a")
        pieces = zip(probe.sequence_ids, probe.ids, probe.type_ids, strict=True)
        self._specials: list[np.ndarray] = [np.zeros((0, 2), np.int32)] * 3  # before, between, after
        self._segments: list[int] = []
        for sequence, run in groupby(pieces, key=lambda piece: piece[0]):
            rows = np.array([piece[1:] for piece in run], np.int32)
            if sequence is None:
                self._specials[len(self._segments)] = rows
            else:
                self._segments.append(rows[0, 1])

    def encode(
        self,
        contexts: Sequence[str],
        context_tokens: Tokenized,
        questions: Sequence[str],
        question_tokens: Tokenized,
        owners: np.ndarray,
    ) -> EncodedPairs:
        before, between, after = self._specials
        context_rows, context_pieces = self._pieces(contexts, context_tokens, self._segments[1], None)
        question_rows, question_pieces = self._pieces(questions, question_tokens, self._segments[0], self.window // 4)
        inputs, leads = [], []
        for question, owner in zip(question_rows, owners, strict=True):
            lead, context = np.concatenate([before, question, between]), context_rows[owner]
            room = self.window - len(lead) - len(after)
            windows = [(lead, context[first : first + room], after) for first in range(0, max(1, len(context)), room)]
            inputs.append(np.concatenate([part for window in windows for part in window]))
            leads.append(len(lead))
        piece, segment = np.concatenate(inputs).T
        lead_column = torch.tensor(leads)
        return EncodedPairs(
            Axis.of([len(rows) for rows in inputs], piece=piece, segment=segment),
            {"window_lead": lead_column, "window_room": self.window - len(after) - lead_column},
            context_pieces,
            question_pieces + len(before),
        )

    def _pieces(
        self, texts: Sequence[str], tokens: Tokenized, segment: int, limit: int | None
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each text's (piece, segment) rows, and for every token the piece that covers its first character."""
        rows, firsts = [], []
        for number, encoding in enumerate(self.tokenizer.encode_batch(list(texts), add_special_tokens=False)):
            ids = encoding.ids[:limit]
            rows.append(np.array([ids, [segment] * len(ids)], np.int32).T)
            ends = [end for _, end in encoding.offsets[:limit]]
            # From the right, past any piece that is only the word-start mark.
            starts = [start for start, _ in encoding.offsets[:limit]]
            covering = np.searchsorted(ends, tokens.of("from", number), "right")
            latest = np.searchsorted(starts, tokens.of("from", number), "right") - 1
            firsts.append(np.maximum(covering, latest).clip(0, max(0, len(ids) - 1)))
        return rows, np.concatenate(firsts).astype(np.int32)


class ContextualVectors(nn.Module):
    """A learned mix of the frozen encoder's layers, at each token's first piece."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.encoder = pretrained.load_encoder(folder).requires_grad_(False)
        self.window = pretrained.max_pieces(folder)
        config = self.encoder.config
        self.size: int = config.hidden_size  # type: ignore[union-attr,assignment]
        self.layer_logits = nn.Parameter(torch.zeros(config.num_hidden_layers))  # type: ignore[union-attr,arg-type]

    def train(self, mode: bool = True) -> "ContextualVectors":
        return super().train(False)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """[B, context, size] and [B, question, size]"""
        inputs = [batch["piece"], batch["segment"], batch["pieces_mask"]]
        rows, width = inputs[0].shape
        if width > self.window:
            inputs = [F.pad(values, (0, -width % self.window)).view(-1, self.window) for values in inputs]
        with torch.no_grad():
            layers = pretrained.encode(self.encoder, inputs[0], inputs[1], inputs[2], all_layers=True)
        mixed = _mix(self.layer_logits, layers[-len(self.layer_logits) :]).view(rows, -1, self.size)
        pieces, room = batch["context_piece"], batch["window_room"][:, None]
        context = pieces // room * self.window + batch["window_lead"][:, None] + pieces % room
        return mixed.take_along_dim(context[..., None], 1), mixed.take_along_dim(batch["question_piece"][..., None], 1)


@fusable(1)
def _mix(logits: Tensor, layers: Sequence[Tensor]) -> Tensor:
    """Each layer is standardised, as their scales differ."""
    mixed = torch.zeros_like(layers[0])
    for weight, layer in zip(logits.softmax(0), layers, strict=True):
        mixed = mixed + weight * F.layer_norm(layer, layer.shape[-1:])
    return mixed
