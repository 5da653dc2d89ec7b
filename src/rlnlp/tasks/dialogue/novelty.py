"""Rewards for not saying the same again. They count words, where the paper's ask a model."""

import torch
from torch import Tensor

from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.spec import DialogueSettings

_NO_WORD = 0
# Half of a reply may take up what was said. Without that allowance the best reply would ignore the conversation.
_FREE_COSINE = 0.5


def novelty(agents: Agents, before: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """0 for a copy of either turn before it, and 1 if at most half alike. The answer to an opening always gets 1."""
    earlier, last, said = (_words(agents, turn) for turn in (*before, replies))
    nearest = _cosine(earlier, said).maximum(_cosine(last, said)).where(before.earlier.mask.any(1), 0)
    return ((1 - nearest) / (1 - _FREE_COSINE)).clamp(0, 1)


def no_stutter(agents: Agents, before: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """The share of the reply's word pairs that it has not used already. 0 if it has no words, or ran out of tokens."""
    said = _words(agents, replies)
    said = Text(said, said != _NO_WORD).packed(padding_first=False).tokens
    same, pairs = _matches(said, said), (said[:, 1:] != _NO_WORD).sum(1)
    repeated = (same[:, :-1, :-1] & same[:, 1:, 1:]).tril(-1).any(2).sum(1)
    # Only a reply that ran out needs the place that closing it has added.
    return (1 - repeated / pairs.clamp_min(1)).where((said[:, 0] != _NO_WORD) & ~replies.mask[:, -1], 0)


def _words(agents: Agents, turn: Text) -> Tensor:
    return agents.word_ids[turn.tokens].where(turn.mask, _NO_WORD)


def _matches(first: Tensor, second: Tensor) -> Tensor:
    return (first[:, :, None] == second[:, None]) & (first[:, :, None] != _NO_WORD)


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    """Of two turns' word counts."""
    pairs = (first, second), (first, first), (second, second)
    shared, *own = (_matches(*pair).sum((1, 2), dtype=torch.float32) for pair in pairs)
    return shared / (own[0] * own[1]).sqrt().clamp_min(1)
