"""The three models that a dialogue run holds."""

import copy
from typing import Self, override

import torch
from torch import Tensor, nn

from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text


class Agents(nn.Module):
    """`policy` plays both sides of a conversation. `supervised` and `backward` score it, and RL never changes them."""

    backward_trained: Tensor
    word_ids: Tensor  # as `Tokens.word_ids` gives them
    _dull_tokens: Tensor
    _dull_mask: Tensor

    def __init__(self, model: LanguageModel, dull: Text, word_ids: Tensor) -> None:
        super().__init__()
        self.supervised, self.backward, self.policy = (
            model,
            _sharing_frozen_weights(model),
            _sharing_frozen_weights(model),
        )
        self.feature_size = model.hidden_size
        self.register_buffer("backward_trained", torch.tensor(False))
        self.register_buffer("word_ids", word_ids, persistent=False)
        self.register_buffer("_dull_tokens", dull.tokens, persistent=False)
        self.register_buffer("_dull_mask", dull.mask, persistent=False)
        self.eval()

    @property
    def dull(self) -> Text:
        return Text(self._dull_tokens, self._dull_mask)

    @override
    def train(self, mode: bool = True) -> Self:
        """Keep dropout off, so that a turn is scored as it was sampled.

        A supervised loss turns it on for its own pass.
        """
        return super().train(False)

    def tie_policy(self) -> None:
        """Let the policy share the supervised model's weights, until a stage that trains it gives it its own."""
        for own, shared in zip(self.policy.parameters(), self.supervised.parameters(), strict=True):
            own.data = shared.data


def _sharing_frozen_weights(model: LanguageModel) -> LanguageModel:
    """A copy of the model. With LoRA, it costs only a copy of the adapter."""
    return copy.deepcopy(model, {id(weight): weight for weight in model.parameters() if not weight.requires_grad})
