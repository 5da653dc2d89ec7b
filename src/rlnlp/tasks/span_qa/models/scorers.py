"""Networks that score each context token as the answer's start, or as its end. H is the hidden size, P the pool.

Their first layer is linear in the token and in the decoder's state, so the token's part is computed once for all steps.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from rlnlp.nn.fusion import fusable

type Score = Callable[[Tensor], Tensor]  # the decoder's state and current span [B, A, 5H] -> logits [B, A, M]


class HighwayMaxout(nn.Module):
    """With `experts`, the first layer mixes the two units that a gate ranks highest, in place of their maximum."""

    def __init__(self, hidden: int, pool: int, experts: bool) -> None:
        super().__init__()
        self.pool = pool
        self.summary = nn.Linear(5 * hidden, hidden, bias=False)
        self.first_token = nn.Linear(2 * hidden, pool * hidden)
        self.first_state = nn.Linear(hidden, pool * hidden, bias=False)
        self.experts = experts
        if experts:
            self.gate_token = nn.Linear(2 * hidden, pool)
            self.gate_state = nn.Linear(hidden, pool, bias=False)
        self.second = nn.Linear(hidden, pool * hidden)
        self.third = nn.Linear(2 * hidden, pool)

    def forward(self, encoded: Tensor) -> Score:
        units = self.first_token(encoded).unflatten(-1, (self.pool, -1))
        return partial(self._score, units, self.gate_token(encoded) if self.experts else None)

    @fusable(1, 2)
    def _score(self, token_units: Tensor, token_gate: Tensor | None, state: Tensor) -> Tensor:
        summary = self.summary(state).tanh()
        state_units = self.first_state(summary).unflatten(-1, (self.pool, -1))  # [B, A, P, H]
        # The backward pass of amax finds the maximum by equality, which can fail when compiled in bfloat16. So this
        # uses max.
        if token_gate is None:
            first = (token_units[:, None] + state_units[:, :, None]).max(-2).values
        else:
            gate = _top_two(token_gate[:, None] + self.gate_state(summary)[:, :, None]).to(token_units.dtype)
            from_tokens = (gate[..., None] * token_units[:, None]).sum(-2, dtype=token_units.dtype)
            first = from_tokens + gate @ state_units  # [B, A, M, H]
        second = self.second(first).unflatten(-1, (self.pool, -1)).max(-2).values
        return self.third(torch.cat([first, second], -1)).max(-1).values


def _top_two(logits: Tensor) -> Tensor:
    """A softmax over the two largest entries. Two passes of argmax fuse with their neighbours; topk does not."""
    experts = torch.arange(logits.shape[-1], device=logits.device)
    best = experts == logits.argmax(-1, keepdim=True)
    runner_up = experts == logits.where(~best, -torch.inf).argmax(-1, keepdim=True)
    return logits.where(best | runner_up, -torch.inf).softmax(-1)


class Perceptron(nn.Module):
    """The two-layer network of DCN's ablation."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.token = nn.Linear(2 * hidden, hidden)
        self.state = nn.Linear(5 * hidden, hidden, bias=False)
        self.output = nn.Linear(hidden, 1)

    def forward(self, encoded: Tensor) -> Score:
        tokens = self.token(encoded)[:, None]
        return lambda state: self.output((tokens + self.state(state)[:, :, None]).tanh())[..., 0]
