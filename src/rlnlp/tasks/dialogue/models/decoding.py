"""Decodes the replies to report, in the way that the model's settings name."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rlnlp.nn.generation.beam_search import beam_search, best_of_beam
from rlnlp.nn.generation.language_model import LanguageModel, in_order_of_length
from rlnlp.nn.generation.sampling import Pick, blocking_ngrams, pick_greedy, sampling_at
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.models.turn_taking import is_one_text, take_turns
from rlnlp.tasks.dialogue.spec import DialogueSettings

_MAX_LOGITS = {"cpu": 2**23, "cuda": 2**28}
_MAX_STATE = 2**27  # tokens times the hidden size, which keeps a small transformer's cache to about 10 GB


@dataclass(frozen=True)
class Decoder:
    """A model with its decoding settings. Each row has a seed, so its samples do not depend on the other rows."""

    model: LanguageModel
    backward: LanguageModel
    settings: DialogueSettings

    @torch.no_grad()
    def replies(self, before: Situation, seeds: Tensor, turns: int = 1) -> Tensor:
        """The next turns [N, turns x T], in which the model answers itself."""
        settings = self.settings
        is_token_by_token = settings.decoding in ("sampling", "greedy")
        if turns == 1 or (is_token_by_token and is_one_text(self.model, turns, settings.context_turns)):
            return self._in_parts(before, seeds, turns)

        def speak(situation: Situation, number: int) -> Tensor:
            return self._in_parts(situation, seeds * turns + number, 1)

        return take_turns(speak, before, speak(before, 0), turns, settings.context_turns, self.model.end)

    def _in_parts(self, before: Situation, seeds: Tensor, turns: int) -> Tensor:
        source = before.source()
        kinds = torch.arange(len(source.tokens), device=source.tokens.device)
        if not self.settings.samples:  # identical sources are common in a simulation, and are decoded once
            _, kinds, counts = source.tokens.where(source.mask, -1).unique(
                dim=0, return_inverse=True, return_counts=True
            )
            before = before.rows(kinds.argsort()[counts.cumsum(0) - 1])
        by_logits = _MAX_LOGITS[kinds.device.type] // max(self.model.vocabulary_size, 1024)
        tokens_per_row = source.tokens.shape[1] + turns * self.settings.max_reply_tokens
        by_state = _MAX_STATE // (tokens_per_row * self.model.hidden_size)
        at_once = max(1, min(by_logits, by_state) // self.settings.candidates)

        def decode_rows(rows: Tensor) -> Tensor:
            return self._decode(before.rows(rows), seeds[rows.cpu()], turns)

        return in_order_of_length(decode_rows, before.source().mask.sum(1), at_once)[kinds]

    def _decode(self, before: Situation, seeds: Tensor, turns: int) -> Tensor:
        settings, end = self.settings, self.model.end
        if settings.decoding in ("sampling", "greedy"):
            return self._generate(before, seeds, turns)
        if settings.decoding == "mmi_sampling":
            tokens = self._generate(before, seeds, turns).unflatten(0, (len(seeds), -1))
            scores = self._backward_log_probs(before, tokens)
            return best_of_beam(tokens, scores, end, settings.length_penalty, scores)
        tokens, log_probs = beam_search(self.model, before.source(), settings.max_reply_tokens, settings.candidates)
        if settings.decoding == "beam":
            return best_of_beam(tokens, log_probs, end, settings.length_penalty)
        scores = (1 - settings.mmi_weight) * log_probs + settings.mmi_weight * self._backward_log_probs(before, tokens)
        scores = scores + settings.mmi_length_bonus * Text.generated(tokens, end).mask.sum(2)
        return best_of_beam(tokens, log_probs, end, settings.length_penalty, scores)

    def _generate(self, before: Situation, seeds: Tensor, turns: int) -> Tensor:
        settings, source = self.settings, before.source()
        steps, count = settings.max_reply_tokens, settings.candidates
        pick: Pick = pick_greedy
        if settings.samples:
            shape = count, turns * (steps + 1)
            uniform = [np.random.default_rng(seed).random(shape, np.float32) for seed in seeds.tolist()]
            pick = sampling_at(torch.from_numpy(np.concatenate(uniform)).to(source.tokens.device))
        if settings.block_ngrams:
            pick = blocking_ngrams(pick, before.repeated(count).source(), settings.block_ngrams, self.model.end)
        temperature = settings.temperature or settings.rollout_temperature
        return self.model.generate(source, steps, pick, count, temperature=temperature, turns=turns)

    def _backward_log_probs(self, before: Situation, candidates: Tensor) -> Tensor:
        """How probable the last turn is, given each of the candidates [N, C, T] for the reply to it."""
        asked = before.repeated(candidates.shape[1]).last
        log_probs = self.backward.score(Text.closed(candidates, self.model.end).flat(), asked)
        return log_probs.sum(1).view(candidates.shape[:2])
