"""Rewards for avoiding repetition. They count words, whereas the paper's rewards use a model."""

import torch
from torch import Tensor

from rlnlp.metrics.dialogue import MAX_OVERLAP
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.situation import Situation, turns_back
from rlnlp.tasks.dialogue.spec import DialogueSettings

_NO_WORD = 0
# Half of a reply may repeat what was said. Without that allowance, the best reply would ignore the conversation.
_FREE_COSINE = 0.5


def no_repeat(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """Return 0 for a reply that nearly repeats any earlier turn of either speaker, or has no words, and otherwise 1."""
    turns = replies.tokens.shape[2]
    history = opening.before_each(replies, context=turns + 1).source().packed(padding_first=False)
    heard, said = _words(agents, history), _words(agents, replies.flat())
    numbers = torch.arange(1, turns + settings.context_turns, device=said.device)
    by_turn = (turns_back(history, agents.supervised.end)[..., None] == numbers) & (heard != _NO_WORD)[..., None]
    times_heard = _matches(said, heard).float() @ by_turn.float()  # [reply, word, earlier turn]
    times_said_before = _matches(said, said).tril(-1).sum(2, keepdim=True)
    shared, length = (times_heard > times_said_before).sum(1), (said != _NO_WORD).sum(1, keepdim=True)
    is_repeat = shared / by_turn.sum(1).maximum(length).double() > MAX_OVERLAP
    return (~is_repeat.any(1) & (length[:, 0] > 0)).float()


def novelty(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """Return 0 for a copy of either earlier turn, and 1 for a cosine of at most 0.5. A reply to an opening gets 1."""
    before = opening.last_two(agents.supervised.end).before_each(replies)
    earlier, last, said = (_words(agents, turn) for turn in (*before, replies.flat()))
    nearest = _cosine(earlier, said).maximum(_cosine(last, said)).where(before.earlier.mask.any(1), 0)
    return ((1 - nearest) / (1 - _FREE_COSINE)).clamp(0, 1)


def no_stutter(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """The share of the reply's bigrams that are not repeats.

    It is 0 if the reply has no words or hit the length limit.
    """
    replies = replies.flat()
    said = _words(agents, replies)
    said = Text(said, said != _NO_WORD).packed(padding_first=False).tokens
    same, pairs = _matches(said, said), (said[:, 1:] != _NO_WORD).sum(1)
    repeated = (same[:, :-1, :-1] & same[:, 1:, 1:]).tril(-1).any(2).sum(1)
    # `Text.closed` adds one position, which only a reply that hit the length limit uses.
    return (1 - repeated / pairs.clamp_min(1)).where((said[:, 0] != _NO_WORD) & ~replies.mask[:, -1], 0)


def _words(agents: Agents, turn: Text) -> Tensor:
    return agents.word_ids[turn.tokens].where(turn.mask, _NO_WORD)


def _matches(first: Tensor, second: Tensor) -> Tensor:
    return (first[:, :, None] == second[:, None]) & (first[:, :, None] != _NO_WORD)


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    """The cosine similarity of two turns' word counts."""
    pairs = (first, second), (first, first), (second, second)
    shared, *own = (_matches(*pair).sum((1, 2), dtype=torch.float32) for pair in pairs)
    return shared / (own[0] * own[1]).sqrt().clamp_min(1)
