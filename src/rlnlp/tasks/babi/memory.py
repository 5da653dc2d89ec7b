"""The end-to-end memory network (Sukhbaatar et al. 2015)."""

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch
from rlnlp.tasks.babi.classifier import Classifier
from rlnlp.tasks.babi.spec import MemorySettings
from rlnlp.tasks.babi.vocabulary import PADDING


class MemoryNetwork(Classifier):
    def __init__(self, settings: MemorySettings, words: int, answers: int) -> None:
        super().__init__(settings.hidden, answers)
        self.words = nn.Parameter(0.1 * torch.randn(words, settings.hops + 1, settings.hidden))
        self.ages = nn.Parameter(0.1 * torch.randn(settings.memories, settings.hops + 1, settings.hidden))

    def features(self, batch: Batch) -> Tensor:
        mask = batch["memories_mask"][:, : len(self.ages)]
        words = batch["sentences"][batch["memory"][:, : len(self.ages)]]
        memories = (self._sentences(words) + self.ages[: mask.shape[1]]).unbind(2)
        state = self._sentences(batch["sentences"][batch["question"]])[:, 0]
        for keys, values in zip(memories, memories[1:], strict=False):  # noqa: RUF007
            attention = (keys * state[:, None]).sum(2).where(mask, -1e4).softmax(1) * mask
            state = state + (attention[..., None] * values).sum(1)
        return state

    def _sentences(self, words: Tensor) -> Tensor:
        real = words != PADDING
        place = real.cumsum(-1) / real.sum(-1, keepdim=True).clamp_min(1)
        depth = torch.arange(1, self.feature_size + 1, device=words.device) / self.feature_size
        weights = ((1 - place)[..., None] - depth * (1 - 2 * place)[..., None]) * real[..., None]
        vectors = nn.functional.embedding(words, self.words.flatten(1)).unflatten(-1, self.words.shape[1:])
        return (vectors * weights[..., None, :]).sum(-3)
