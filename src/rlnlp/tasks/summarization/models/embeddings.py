"""Embeds sentences as the mean of a frozen Hugging Face encoder's last layer. This is done once, with the data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from rlnlp.data.progress_bar import progress_bar
from rlnlp.nn import pretrained
from rlnlp.training.devices import choose_device

_SUBWORDS_AT_ONCE = 16_384


class SentenceEmbedder:
    """Runs the frozen encoder on batches of sentences of similar length."""

    def __init__(self, folder: Path, max_length: int, accelerator: str) -> None:
        self.tokenizer = pretrained.load_tokenizer(folder)
        self.tokenizer.enable_truncation(min(max_length, pretrained.max_input_length(folder)))
        self.device = choose_device(accelerator)
        self.encoder = pretrained.load_encoder(folder).to(self.device)
        self.size: int = self.encoder.config.hidden_size  # type: ignore[union-attr,assignment]

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the sentences' vectors [sentence, size] in float16, and which sentences were cut."""
        subwords, is_cut = [], np.zeros(len(sentences), bool)
        for number, encoding in enumerate(map(self.tokenizer.encode, sentences)):
            subwords.append(np.array(encoding.ids, np.int32))
            is_cut[number] = bool(encoding.overflowing)
        order = np.argsort([-len(row) for row in subwords], kind="stable")
        vectors = np.zeros((len(sentences), self.size), np.float16)
        with progress_bar("encoding", len(order), "sentence", delay=1) as bar:
            while len(order):
                indices, order = np.split(order, [max(1, _SUBWORDS_AT_ONCE // len(subwords[order[0]]))])
                vectors[indices] = self._pool([torch.from_numpy(subwords[number]) for number in indices])
                bar.update(len(indices))
        return vectors, is_cut

    def _pool(self, rows: list[torch.Tensor]) -> np.ndarray:
        padded = pad_sequence(rows, batch_first=True, padding_value=-1).long().to(self.device)
        mask = padded >= 0
        # This always runs in float32, so that cached vectors do not depend on where they were made.
        (states,) = pretrained.encode(self.encoder, padded.clamp_min(0), torch.zeros_like(padded), mask)
        return ((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu().numpy()
