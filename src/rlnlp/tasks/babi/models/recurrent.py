"""The recurrent baselines: read every word in turn, and answer from the last state."""

from typing import override

import torch
from torch import Tensor, nn

from rlnlp.data.corpus import Batch
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.babi.models.classifier import Classifier
from rlnlp.tasks.babi.spec import RecurrentSettings


class RecurrentReader(Classifier):
    """A stack of LSTM or tanh RNN layers over the words of the question and the story."""

    def __init__(self, settings: RecurrentSettings, vocabulary_size: int, answers: int) -> None:
        super().__init__(settings.hidden, answers, settings.dropout)
        self.embedding = nn.Embedding(vocabulary_size, settings.embedding)
        self.dropout = nn.Dropout(settings.dropout)
        sizes = [settings.embedding] + [settings.hidden] * (settings.layers - 1)
        self.layers = nn.ModuleList(
            (_lstm if settings.name == "lstm" else _Elman)(size, settings.hidden) for size in sizes
        )

    @override
    def features(self, batch: Batch) -> Tensor:
        mask, states = batch["words_mask"], self.embedding(batch["word"])
        for depth, layer in enumerate(self.layers):
            states = layer(self.dropout(states) if depth else states, mask)
        last = mask.sum(1) - 1
        return states.take_along_dim(last[:, None, None], 1)[:, 0]


@torch.no_grad()
def _lstm(inputs: int, hidden: int) -> MaskedLSTM:
    """With PyTorch's default initialisation, the LSTM forgets the question during the story and training stalls."""
    layer = MaskedLSTM(inputs, hidden, bidirectional=False)
    from_inputs, from_state, _, bias = layer.parameters()
    from_inputs.mul_(3)
    for gate in from_state.chunk(4):
        nn.init.orthogonal_(gate, gain=1.5)
    # Chrono initialisation (Tallec and Ollivier 2018): each cell starts out keeping its value for 1 to 20 words.
    input_gate, forget_gate, _, _ = bias.chunk(4)
    input_gate.copy_(-forget_gate.uniform_(1, 20).log_())
    return layer


class _Elman(nn.Module):
    """A tanh RNN. Padding follows the words, so it cannot reach their states and the mask goes unused."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.rnn = nn.RNN(inputs, hidden, batch_first=True)
        nn.init.orthogonal_(self.rnn.get_parameter("weight_hh_l0"))

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        weights: list[Tensor] = list(self.rnn.parameters())
        inputs = inputs.to(weights[0].dtype)
        state = inputs.new_zeros(1, len(inputs), self.rnn.hidden_size)
        # Autocast would run cuDNN in float16. Its backward pass needs the training flag, even in evaluation mode.
        with torch.autocast(inputs.device.type, enabled=False):
            return torch.rnn_tanh(inputs, state, weights, True, 1, 0.0, torch.is_grad_enabled(), False, True)[0]
