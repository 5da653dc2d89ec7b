"""The paper's network: an LSTM encoder and decoder with attention."""

from typing import NamedTuple, cast, override

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp.nn.dropout import SequenceDropout
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.nn.recurrent import MaskedLSTM
from rlnlp.tasks.dialogue.models.situation import turns_back
from rlnlp.tasks.dialogue.spec import Seq2SeqSettings

# Adam moves every weight at about the same rate. The gate has few weights that must grow large, so it is scaled up.
_GATE_SPEED = 3.0


class _State(NamedTuple):
    memory: Tensor  # [N, S, H]
    mask: Tensor  # [N, S]
    tokens: Tensor  # [N, S]
    copy_mask: Tensor  # [N, 2, S]: for the earlier turn and the last, 1 at each token's first place in it
    layers: list[tuple[Tensor, Tensor]]  # [1, N, H] each


class Seq2Seq(LanguageModel):
    """An LSTM encoder-decoder with tied embeddings. Attention sees the embeddings too, which makes copying easy.

    The copy gate adds one learned amount to the logits of all tokens of the earlier turn, and another to those of the
    last turn. Attention alone can favour a word but cannot avoid a whole turn, which avoiding repetition needs.
    """

    def __init__(self, settings: Seq2SeqSettings, vocabulary_size: int, end: int) -> None:
        super().__init__(vocabulary_size, settings.hidden, end)
        self.words = nn.Parameter(torch.randn(vocabulary_size, self.hidden_size) * self.hidden_size**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(vocabulary_size))
        self.encoder, self.decoder = (
            nn.ModuleList(
                MaskedLSTM(self.hidden_size, self.hidden_size, bidirectional=False) for _ in range(settings.layers)
            )
            for _ in range(2)
        )
        self.query = nn.Linear(self.hidden_size, self.hidden_size, bias=False)
        self.combine = nn.Linear(2 * self.hidden_size, self.hidden_size)
        self.norm = nn.LayerNorm(self.hidden_size)
        self.dropout = SequenceDropout(settings.dropout)
        self.copy_gate = nn.Parameter(torch.zeros(2, self.hidden_size)) if settings.copy_gate else None

    @override
    def read(self, source: Text) -> _State:
        source = source.packed(padding_first=True)
        embedded = self._embed(source.tokens)
        hidden, layers = self._encode(embedded, source.mask)
        memory = hidden + embedded.to(hidden.dtype)
        return _State(memory, source.mask, source.tokens, _copy_mask(source, self.end), layers)

    @override
    def advance(self, state: _State, tokens: Tensor) -> tuple[Tensor, _State]:
        hidden, layers = self._embed(tokens), []
        for lstm, last in zip(self.decoder, state.layers, strict=True):
            hidden, last = _continue_lstm(cast(MaskedLSTM, lstm), self.dropout(hidden), last)
            layers.append(last)
        affinity = self.query(hidden) @ state.memory.mT * self.hidden_size**-0.5
        context = affinity.where(state.mask[:, None], -torch.inf).softmax(-1) @ state.memory
        combined = self.combine(self.dropout(torch.cat([hidden, context], -1)))
        return self.dropout(self.norm(combined.tanh())), state._replace(layers=layers)

    @override
    def select(self, state: _State, rows: Tensor) -> _State:
        layers = [(hidden.index_select(1, rows), cell.index_select(1, rows)) for hidden, cell in state.layers]
        return _State(
            state.memory.index_select(0, rows), state.mask[rows], state.tokens[rows], state.copy_mask[rows], layers
        )

    @override
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        tokens, mask = source.packed(padding_first=True)
        return self._encode(self._embed(tokens), mask)[0], mask

    @override
    def logits(self, hidden: Tensor, state: _State, rows: Tensor | slice) -> Tensor:
        logits = F.linear(hidden, self.words, self.word_bias)
        if self.copy_gate is None:
            return logits
        gates = F.linear(hidden, self.copy_gate) * _GATE_SPEED
        return logits.scatter_add_(
            1, state.tokens[rows], (gates[..., None] * state.copy_mask[rows]).sum(1).to(logits.dtype)
        )

    def _encode(self, hidden: Tensor, mask: Tensor) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        layers = []
        for lstm in self.encoder:
            hidden, last = cast(MaskedLSTM, lstm).run(self.dropout(hidden), mask)
            layers.append(last)
        return hidden, layers

    def _embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.words) * (self.hidden_size**0.5 / 2)


def _copy_mask(source: Text, end: int) -> Tensor:
    tokens = source.tokens
    turn = turns_back(source, end).where(source.mask & (tokens != end), 0)
    again = ((tokens[:, :, None] == tokens[:, None]) & (turn[:, :, None] == turn[:, None])).tril(-1).any(2)
    return torch.stack([turn == 2, turn == 1], 1) & ~again[:, None]


def _continue_lstm(
    layer: MaskedLSTM, inputs: Tensor, state: tuple[Tensor, Tensor]
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    if inputs.shape[1] > 1:
        return layer.run(inputs, torch.ones_like(inputs[..., 0], dtype=torch.bool), state)
    # For a single token, laying out the weights for the sequence kernel would cost more than the step.
    hidden, cell = torch.lstm_cell(inputs[:, 0], (state[0][0], state[1][0]), *layer.parameters())
    return hidden[:, None], (hidden[None], cell[None])
