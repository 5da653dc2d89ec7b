"""An LSTM over padded rows that needs no packing, and so no help from the host."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F

type State = tuple[Tensor, Tensor]

_SHUT = 1e4
_FIRST_CUDNN_WITH_BFLOAT16 = 91300

# cuDNN copies the weights into its own layout at each call, which costs little, and says so each time.
warnings.filterwarnings("ignore", "RNN module weights are not part")


class MaskedLSTM(nn.Module):
    """One layer. It gives what a packed LSTM gives: padding reads as zero and changes nothing else.

    Padded positions get extra input features that drive every gate shut. The state there is exactly zero, so the
    reverse direction reaches each row's last word fresh, and one library call serves both directions.
    """

    def __init__(self, inputs: int, hidden: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True, bidirectional=bidirectional)
        self.size = hidden * (2 if bidirectional else 1)
        # Tensor cores want a multiple of eight.
        self._extra = 8 - inputs % 8

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """[B, N, inputs] -> [B, N, size]"""
        return self.run(inputs, mask)[0]

    def run(self, inputs: Tensor, mask: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Also gives the last state. Padding wipes a state, so that is of use only if the padding comes first."""
        device = inputs.device.type
        dtype = next(self.parameters()).dtype
        if torch.is_autocast_enabled(device) and _has_fast_half_precision(device):
            dtype = torch.get_autocast_dtype(device)
        shutter = (~mask[..., None] * _SHUT).to(dtype).expand(-1, -1, self._extra)
        inputs = torch.cat([inputs.to(dtype), shutter], -1)
        weights = [
            (F.pad(weight, (0, self._extra), value=-1) if name.startswith("weight_ih") else weight).to(dtype)
            for name, weight in self.lstm.named_parameters()
        ]
        zeros = inputs.new_zeros(1 + self.lstm.bidirectional, len(inputs), self.lstm.hidden_size)
        # Autocast would run cuDNN's LSTM in float16, whose gradients underflow without loss scaling.
        with torch.autocast(device, enabled=False):
            outputs, hidden, cell = torch.lstm(
                inputs,
                state or (zeros, zeros),
                weights,
                True,
                1,
                0.0,
                torch.is_grad_enabled(),
                self.lstm.bidirectional,
                True,
            )
        return outputs, (hidden, cell)


def _has_fast_half_precision(device: str) -> bool:
    """With an older cuDNN, PyTorch would silently run a bfloat16 LSTM step by step."""
    return device != "cuda" or (torch.backends.cudnn.version() or 0) >= _FIRST_CUDNN_WITH_BFLOAT16
