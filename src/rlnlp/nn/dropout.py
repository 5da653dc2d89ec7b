"""Dropout for sequences."""

from torch import Tensor, nn
from torch.nn import functional as F


class SequenceDropout(nn.Dropout):
    """Drops the same features at every position of a row (Gal and Ghahramani 2016). Inputs are [B, N, D]."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * F.dropout(input.new_ones(len(input), 1, input.shape[2]), self.p)
