"""Dropout for sequences, and passes without dropout."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor, nn
from torch.nn import functional as F


class SequenceDropout(nn.Dropout):
    """Drops the same features at every position of a row (Gal and Ghahramani 2016). Inputs are [B, N, D]."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input
        return input * F.dropout(input.new_ones(len(input), 1, input.shape[2]), self.p)


@contextmanager
def dropout_off(network: nn.Module) -> Iterator[None]:
    """Turn dropout off for a pass that may still need a gradient."""
    if not network.training:
        yield
        return
    rates = {layer: layer.dropout for layer in network.modules() if isinstance(layer, nn.RNNBase)}
    network.eval()
    for layer in rates:
        layer.training, layer.dropout = True, 0.0  # cuDNN has no backward pass in evaluation mode
    try:
        yield
    finally:
        for layer, rate in rates.items():
            layer.dropout = rate
        network.train()
