"""What the plain loops share. Each is a paper's model and method as a competent researcher would write them.

That is eager PyTorch, batches padded to their longest example, packed LSTMs, and the official scorer on the host.
Each has the package's parameters and reads the same tokens, and a test checks that it computes the same function.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from rlnlp.data.corpus import Corpus
from rlnlp.nn.recurrent import State


def sequences(corpus: Corpus, axis_name: str, key: str) -> list[Tensor]:
    """One tensor for each example."""
    axis = corpus.axes[axis_name]
    values = axis.values[key].long()
    return [values[a : a + n] for a, n in zip(axis.starts.tolist(), axis.lengths.tolist(), strict=True)]


def padded(rows: Sequence[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    """The rows on the device, and their lengths on the host."""
    return pad_sequence(list(rows), batch_first=True).to(device), torch.tensor([len(row) for row in rows])


def run_packed(lstm: nn.LSTM, inputs: Tensor, lengths: Tensor, state: State | None = None) -> tuple[Tensor, State]:
    outputs, state = lstm(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False), state)
    return pad_packed_sequence(outputs, batch_first=True)[0], state
