"""The base class of language models. Scoring and sampling are written here once, for every architecture."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from rlnlp.core.policies import log_softmax
from rlnlp.core.shapes import check_shape
from rlnlp.nn.generation.sampling import Pick, Progress
from rlnlp.nn.generation.text import Text
from rlnlp.nn.shapes import needed_rows

State = Any  # what a model keeps of the sources and the tokens so far; a method may change it in place

# Scoring works in chunks of this size. On a CPU they are small, so that rows of similar length go together.
_MAX_LOGITS = {"cpu": 2**26, "cuda": 2**28}
MAX_ROWS = {"cpu": 128, "cuda": 2**20}


class LanguageModel(nn.Module, ABC):
    """A model of a target text given a source text. A subclass writes the five abstract methods.

    `end` is the id of the end token. `start` is the decoder's first input, and by default it is the end token too.
    In shapes, N counts rows, S source tokens, T target tokens and V the vocabulary.
    """

    # Whether it reads a target exactly as it reads the end of a source, so that several turns can be one target.
    continues = False

    def __init__(self, vocabulary_size: int, hidden_size: int, end: int, start: int | None = None) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size
        self.hidden_size = hidden_size
        self.end = end
        self.start = end if start is None else start

    @abstractmethod
    def read(self, source: Text) -> State:
        """Return the state after the source [N, S]. Padding may lie between its turns, which `Text.packed` undoes."""

    @abstractmethod
    def advance(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Feed the next tokens [N, t], and return their hidden vectors [N, t, hidden_size] and the new state."""

    @abstractmethod
    def select(self, state: State, rows: Tensor) -> State:
        """Return the state of those rows, in that order. A row may be named several times."""

    @abstractmethod
    def encoded(self, source: Text) -> tuple[Tensor, Tensor]:
        """Return a vector for each of the source's tokens [N, S, hidden_size], and their mask [N, S]."""

    @abstractmethod
    def logits(self, hidden: Tensor, state: State, rows: Tensor | slice) -> Tensor:
        """Map hidden vectors [M, hidden_size] to logits [M, V]. `rows` gives the row of the state for each."""

    def first_inputs(self, source: Text) -> Tensor:
        """The token [N] that is fed first after each source has been read."""
        return torch.full_like(source.tokens[:, 0], self.start)

    def repeat(self, state: State, rows: int, times: int, device: torch.device) -> State:
        return state if times == 1 else self.select(state, torch.arange(rows * times, device=device) // times)

    def score(self, source: Text, targets: Text, recompute: bool = False, temperature: float = 1.0) -> Tensor:
        """Return each target token's log-probability, or zero at padding.

        Targets are [N, T], or [N, D, T] for D targets of each source. With `recompute`, the backward pass computes
        the logits again, so that they need not be kept in memory.
        """
        if torch.is_grad_enabled():
            # Autocast would reuse the copies of the weights that generating made, and those carry no gradient.
            torch.clear_autocast_cache()

        def score_rows(rows: Tensor) -> Tensor:
            log_probs = self._score(source.rows(rows), targets.rows(rows).trimmed(), recompute, temperature)
            return F.pad(log_probs, (0, targets.tokens.shape[-1] - log_probs.shape[-1]))

        lengths = source.mask.sum(1) + targets.mask.flatten(1).sum(1)
        return in_order_of_length(score_rows, lengths, self._sources_at_once(targets))

    def teacher_forced(self, source: Text, targets: Text) -> tuple[Tensor, State]:
        """Return the hidden vector before each target token, with one row for each target, and the final state."""
        tokens, sources = targets.flat().tokens, len(source.tokens)
        state = self.repeat(self.read(source), sources, len(tokens) // sources, tokens.device)
        first = self.first_inputs(source).repeat_interleave(len(tokens) // sources)
        return self._advance(state, torch.cat([first[:, None], tokens[:, :-1]], 1))

    def summary(self, source: Text) -> Tensor:
        """The mean of the tokens' vectors. An LSTM's last state mostly reflects the end token, so it tells little."""

        def summarise_rows(rows: Tensor) -> Tensor:
            vectors, mask = self.encoded(source.rows(rows))
            self._check(vectors, "encoded", "row, token, hidden", (*mask.shape, self.hidden_size))
            return vectors.where(mask[..., None], 0).sum(1) / mask.sum(1, keepdim=True)

        return in_order_of_length(summarise_rows, source.mask.sum(1), self._sources_at_once(source))

    def mean_score(self, source: Text, targets: Text) -> Tensor:
        """The mean log-probability of each target's tokens, including its end token."""
        return self.score(source, targets).sum(-1) / targets.mask.sum(-1)

    def next_log_probs(self, state: State, tokens: Tensor, temperature: float = 1.0) -> tuple[Tensor, State]:
        hidden, state = self._advance(state, tokens[:, None])
        return self._log_probs(hidden[:, 0], state, slice(None), temperature), state

    @torch.no_grad()
    def generate(
        self,
        source: Text,
        steps: int,
        pick: Pick,
        count: int = 1,
        forced: Text | None = None,
        temperature: float = 1.0,
        turns: int = 1,
    ) -> Tensor:
        """Generate `count` texts for each source, [N x count, turns x steps]. They begin with `forced`, if it is given.

        With several `turns`, the model goes on after each end token. A turn that runs out of steps is given one.
        """
        sources, device = len(source.tokens), source.tokens.device
        state = self.repeat(self.read(source), sources, count, device)
        rows = torch.arange(sources * count, device=device)
        width = steps + 1  # a turn's last place only ever holds the end token
        tokens, final = torch.full((len(rows), turns, width), self.end, device=device), turns * width - 1
        latest, places = self.first_inputs(source)[rows // count], torch.zeros_like(rows)
        forced = forced and forced.resized(turns * width)
        for _ in range(final):
            log_probs, state = self.next_log_probs(state, latest, temperature)
            latest = pick(log_probs, Progress(tokens, rows, places))
            if forced:
                given = forced.rows((rows // count, places))
                latest = given.tokens.where(given.mask, latest)
            used = places % width
            latest = latest.where(used < steps, self.end)
            tokens.flatten(1)[rows, places] = latest
            places = (places + (width - used).where(latest == self.end, 1)).clamp_max(final)
            kept = needed_rows(places < final)
            if not len(kept):
                break
            if len(kept) < len(rows):
                state, rows, latest, places = self.select(state, kept), rows[kept], latest[kept], places[kept]
        return tokens[..., :steps].flatten(1)

    def _score(self, source: Text, targets: Text, recompute: bool, temperature: float) -> Tensor:
        tokens, mask = targets.flat()
        hidden, state = self.teacher_forced(source, targets)
        needed = needed_rows(mask.flatten())
        hidden, rows = hidden.flatten(0, 1).index_select(0, needed), needed // tokens.shape[1]
        found = self._token_log_probs(hidden, state, rows, tokens.flatten()[needed], temperature, recompute)
        return found.new_zeros(mask.numel()).index_copy(0, needed, found).view_as(targets.mask).where(targets.mask, 0)

    def _sources_at_once(self, targets: Text) -> int:
        device, logits_per_source = targets.tokens.device.type, targets.tokens[0].numel() * self.vocabulary_size
        return max(1, min(MAX_ROWS[device], _MAX_LOGITS[device] // logits_per_source))

    def _token_log_probs(
        self, hidden: Tensor, state: State, rows: Tensor, tokens: Tensor, temperature: float, recompute: bool
    ) -> Tensor:
        def of_hidden(hidden: Tensor) -> Tensor:
            return self._log_probs(hidden, state, rows, temperature).gather(1, tokens[:, None])[:, 0]

        if recompute and torch.is_grad_enabled():
            return checkpoint(of_hidden, hidden, use_reentrant=False, preserve_rng_state=False)
        return of_hidden(hidden)

    def _advance(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        hidden, state = self.advance(state, tokens)
        self._check(hidden, "advance", "row, token, hidden", (*tokens.shape, self.hidden_size))
        return hidden, state

    def _log_probs(self, hidden: Tensor, state: State, rows: Tensor | slice, temperature: float) -> Tensor:
        logits = self.logits(hidden, state, rows)
        self._check(logits, "logits", "token, vocabulary", (len(hidden), self.vocabulary_size))
        return log_softmax(logits if temperature == 1 else logits / temperature)

    def _check(self, output: Tensor, method: str, axes: str, shape: tuple[int, ...]) -> None:
        check_shape(output, f"{type(self).__name__}.{method}", axes, shape)


def in_order_of_length(function: Callable[[Tensor], Tensor], lengths: Tensor, at_once: int) -> Tensor:
    """Call the function on a few rows of similar length at a time, and return its results in the rows' own order."""
    order = lengths.argsort(stable=True)
    return torch.cat([function(rows) for rows in order.split(at_once)])[order.argsort()]
