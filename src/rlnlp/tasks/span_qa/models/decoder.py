"""DCN's iterative decoder, as a policy: each step picks a start and an end, and the next step sees them."""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from rlnlp.core import Choose, Policy, Rollout, TablePolicy
from rlnlp.core.policies import log_softmax
from rlnlp.tasks.span_qa.models.scorers import HighwayMaxout, Perceptron
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import DCNSettings


class DynamicDecoder(nn.Module):
    """The decoder's weights. Calling it on an encoded context gives the policy."""

    def __init__(self, settings: DCNSettings, spans: Spans) -> None:
        super().__init__()
        self.settings = settings
        self.spans = spans
        self.cell = nn.LSTMCell(4 * settings.hidden, settings.hidden)
        self.scorers = nn.ModuleList(
            Perceptron(settings.hidden)
            if settings.scorer == "mlp"
            else HighwayMaxout(settings.hidden, settings.pool, settings.experts)
            for _ in ("start", "end")
        )

    def forward(self, encoded: Tensor, mask: Tensor) -> "Trajectory":
        return Trajectory(self, encoded, mask)


class _Step(NamedTuple):
    logits: Tensor  # [B, M]
    active: Tensor  # [B]


class Trajectory(Policy):
    """The decoder's steps as a policy.

    The outcome is the last span, and a run stops once a step repeats the one before.

    The greedy run is computed at once, since the supervised loss, the prediction and the table all come from it.
    """

    def __init__(self, decoder: DynamicDecoder, encoded: Tensor, mask: Tensor) -> None:
        self._cell, self._settings, self._spans = decoder.cell, decoder.settings, decoder.spans
        self.encoded, self._mask = encoded, mask
        self._scores = [scorer(encoded) for scorer in decoder.scorers]
        self._opening_logits: dict[int, Tensor] = {}
        self._greedy_steps: list[_Step] = []  # start, end, start, end, ...
        self._greedy: Rollout | None = None
        self._greedy = super().greedy()

    @override
    def greedy(self) -> Rollout:
        assert self._greedy is not None
        return self._greedy

    @override
    def unroll(self, choose: Choose, count: int) -> Tensor:
        # Before the first choice, all runs of an example are the same, so the action axis starts with size 1.
        last = self._mask.sum(1, keepdim=True) - 1
        span, active, memory = [torch.zeros_like(last), last], torch.ones_like(last, dtype=torch.bool), None
        for step in range(self._settings.decoder_steps):
            previous, ends = list(span), self._vectors(span)
            memory = self._advance(ends, memory)
            state = torch.cat([memory[0].to(ends.dtype), ends], -1)
            for side in (0, 1):
                if side and self._settings.end_sees_start:
                    ends = self._vectors(span)
                    state = torch.cat([memory[0].to(ends.dtype).expand(-1, ends.shape[1], -1), ends], -1)
                logits = self._logits(
                    side, state, is_opening=step == 0 and not (side and self._settings.end_sees_start)
                )
                span[side] = choose(logits, active).where(active, span[side])
                if self._greedy is None:
                    self._greedy_steps.append(_Step(logits[:, 0], active[:, 0]))
            if step:
                active = (span[0] != previous[0]) | (span[1] != previous[1])
        return self._spans.of(span[0], span[1])

    def cross_entropy(self, gold: Tensor) -> Tensor:
        """Return the cross-entropy [B] of the gold start and end [B, 2], summed over the greedy run's steps."""
        logits, active = (torch.stack(column, 1) for column in zip(*self._greedy_steps, strict=True))
        targets = gold.repeat(1, self._settings.decoder_steps)[..., None]
        return -log_softmax(logits).gather(2, targets)[..., 0].where(active, 0).sum(1)

    @override
    def table(self) -> TablePolicy:
        """Return the table of the greedy run's last step.

        A sampled run's table would depend on the action, biasing a baseline.
        """
        return self._spans.independent_table(*log_softmax(self.last_logits().mT).unbind(1))

    def last_logits(self) -> Tensor:
        """Return the start and end logits [B, M, 2] of the greedy run's last step."""
        last = [step.logits for step in self._greedy_steps[:2]]
        for number, step in enumerate(self._greedy_steps[2:]):
            last[number % 2] = step.logits.where(step.active[:, None], last[number % 2])
        return torch.stack(last, -1)

    def features(self) -> Tensor:
        """Return the mean encoding [B, 2H] over the real tokens. The encoding is zero at padding."""
        return self.encoded.detach().sum(1) / self._mask.sum(1, keepdim=True)

    def _vectors(self, span: list[Tensor]) -> Tensor:
        """Return the encodings of the start and the end, concatenated as [B, A, 4H]."""
        positions = torch.stack(torch.broadcast_tensors(*span), -1)
        return self.encoded.take_along_dim(positions.flatten(1)[..., None], 1).view(*positions.shape[:2], -1)

    def _advance(self, ends: Tensor, memory: tuple[Tensor, ...] | None) -> tuple[Tensor, ...]:
        rows, count, _ = ends.shape
        flat = memory and tuple(part.expand(-1, count, -1).flatten(0, 1) for part in memory)
        return tuple(part.view(rows, count, -1) for part in self._cell(ends.flatten(0, 1), flat))

    def _logits(self, side: int, state: Tensor, is_opening: bool) -> Tensor:
        """The opening step is the same in every run, and is computed once."""
        if is_opening and side in self._opening_logits:
            return self._opening_logits[side]
        logits = self._scores[side](state).where(self._mask[:, None], -torch.inf)
        if is_opening:
            self._opening_logits[side] = logits
        return logits
