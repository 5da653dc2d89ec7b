"""An LSTM over padded rows that needs no packed sequences, and therefore never waits for the host."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional as F

type State = tuple[Tensor, Tensor]

_SHUT = 1e4
_FIRST_CUDNN_WITH_BFLOAT16 = 91300

# cuDNN copies the weights into its own layout at each call. That is cheap, but it warns every time.
warnings.filterwarnings("ignore", "RNN module weights are not part")


class MaskedLSTM(nn.Module):
    """One LSTM layer that gives the same result as a packed LSTM: its output is zero at padding.

    Padded positions get extra input features that close every gate. The state there is exactly zero, so the reverse
    direction starts each row's last word from a zero state, and one library call serves both directions.
    """

    def __init__(self, inputs: int, hidden: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True, bidirectional=bidirectional)
        self.size = hidden * (2 if bidirectional else 1)
        # Tensor cores need an input size that is a multiple of eight.
        self._extra = 8 - inputs % 8

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Map inputs [B, N, inputs] to outputs [B, N, size]. `mask` [B, N] is True at real positions."""
        return self.run(inputs, mask)[0]

    def run(self, inputs: Tensor, mask: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Return the outputs and the last state.

        Padding resets the state, so it is useful only if padding comes first.
        """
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
