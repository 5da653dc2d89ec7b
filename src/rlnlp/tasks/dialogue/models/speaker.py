"""A model of one turn given others. Scoring and generating are written here once, for every kind of network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from rlnlp.core.policies import log_softmax
from rlnlp.nn.shapes import needed_rows
from rlnlp.tasks.dialogue.models.text import Text

State = Any  # what a network keeps of the sources and of the tokens so far. Using it may change it.
type Pick = Callable[[Tensor], Tensor]  # log-probabilities [N, V] -> tokens [N]

# The most logits held at a time. A CPU takes few rows at once, so that rows of like length go together.
_MOST_LOGITS = {"cpu": 2**26, "cuda": 2**28}
_MOST_ROWS = {"cpu": 128, "cuda": 2**20}


class Speaker(nn.Module, ABC):
    start: int  # the decoder's first input
    end: int
    size: int  # of a hidden vector
    vocabulary: int

    @abstractmethod
    def read(self, source: Text) -> State:
        """`source` is [N, S], and may have gaps between its turns."""

    @abstractmethod
    def advance(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """The next inputs [N, t] -> their hidden vectors [N, t, size]."""

    @abstractmethod
    def select(self, state: State, rows: Tensor) -> State: ...

    @abstractmethod
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        """A vector for each of the source's tokens [N, S, size], and their mask."""

    @abstractmethod
    def logits(self, hidden: Tensor, state: State, rows: Tensor | slice) -> Tensor:
        """[M, size] -> [M, V]. `rows` says which of the state's rows each hidden vector came from."""

    def repeat(self, state: State, rows: int, times: int, device: torch.device) -> State:
        return state if times == 1 else self.select(state, torch.arange(rows * times, device=device) // times)

    def score(self, source: Text, targets: Text, recompute: bool = False, temperature: float = 1.0) -> Tensor:
        """Each token's log-probability, zero where it does not count. Targets are [N, T], or D per source [N, D, T].

        With `recompute`, the backward pass makes the logits again, so that none are kept meanwhile.
        """
        if torch.is_grad_enabled():
            # Autocast would reuse the copies of the weights that generating made, and those carry no gradient.
            torch.clear_autocast_cache()
        device, width = source.tokens.device.type, targets.tokens.shape[-1]
        logits_per_row = targets.tokens[0].numel() * self.vocabulary
        at_once = max(1, min(_MOST_ROWS[device], _MOST_LOGITS[device] // logits_per_row))
        order = (source.mask.sum(1) + targets.mask.flatten(1).sum(1)).argsort(stable=True)
        parts = [
            self._score(source.rows(rows), targets.rows(rows).trimmed(), recompute, temperature)
            for rows in order.split(at_once)
        ]
        return torch.cat([F.pad(part, (0, width - part.shape[-1])) for part in parts])[order.argsort()]

    def summary(self, source: Text) -> Tensor:
        """The mean over the tokens. An LSTM's last state is mostly that of `end`, and so is alike for all turns."""
        vectors, mask = self.encoded(source)
        return vectors.where(mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)

    def mean_score(self, source: Text, targets: Text) -> Tensor:
        """The log-probability per token of each target, its `end` included."""
        return self.score(source, targets).sum(-1) / targets.mask.sum(-1)

    def next_log_probs(self, state: State, tokens: Tensor, temperature: float = 1.0) -> tuple[Tensor, State]:
        hidden, state = self.advance(state, tokens[:, None])
        return _tempered(self.logits(hidden[:, 0], state, slice(None)), temperature), state

    @torch.no_grad()
    def generate(
        self, source: Text, steps: int, pick: Pick, count: int = 1, forced: Text | None = None, temperature: float = 1.0
    ) -> Tensor:
        """`count` turns per source [N x count, steps]. Where `forced` [N, steps] has a token, that is taken."""
        sources, device = len(source.tokens), source.tokens.device
        state = self.repeat(self.read(source), sources, count, device)
        rows = torch.arange(sources * count, device=device)
        tokens = torch.full((len(rows), steps), self.end, device=device)
        latest, going = torch.full_like(rows, self.start), torch.ones_like(rows, dtype=torch.bool)
        for step in range(steps):
            log_probs, state = self.next_log_probs(state, latest, temperature)
            latest = pick(log_probs)
            if forced:
                given = forced.rows((rows // count, step))
                latest = given.tokens.where(given.mask, latest)
            latest = latest.where(going, self.end)
            tokens[rows, step] = latest
            going = latest != self.end
            kept = needed_rows(going)
            if not len(kept):
                break
            if len(kept) < len(rows):
                state, rows, latest, going = self.select(state, kept), rows[kept], latest[kept], going[kept]
        return tokens

    def _score(self, source: Text, targets: Text, recompute: bool, temperature: float) -> Tensor:
        tokens, mask = targets.flat()
        sources = len(source.tokens)
        state = self.repeat(self.read(source), sources, len(tokens) // sources, tokens.device)
        hidden, state = self.advance(state, F.pad(tokens[:, :-1], (1, 0), value=self.start))
        needed = needed_rows(mask.flatten())

        def token_scores(hidden: Tensor) -> Tensor:
            log_probs = _tempered(self.logits(hidden, state, needed // tokens.shape[1]), temperature)
            return log_probs.gather(1, tokens.flatten()[needed, None])[:, 0]

        hidden = hidden.flatten(0, 1).index_select(0, needed)
        if recompute and torch.is_grad_enabled():
            found = checkpoint(token_scores, hidden, use_reentrant=False, preserve_rng_state=False)
        else:
            found = token_scores(hidden)
        return found.new_zeros(mask.numel()).index_copy(0, needed, found).view_as(targets.mask).where(targets.mask, 0)


def _tempered(logits: Tensor, temperature: float) -> Tensor:
    return log_softmax(logits if temperature == 1 else logits / temperature)


def likeliest(log_probs: Tensor) -> Tensor:
    return log_probs.argmax(1)


def drawn(log_probs: Tensor) -> Tensor:
    """One random number per row, where the Gumbel trick would take one per word. Neither waits for the host."""
    cumulative = log_probs.exp().cumsum_(1)
    level = torch.rand_like(cumulative[:, -1:]) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, level, right=True)[:, 0].clamp_max(log_probs.shape[1] - 1)
