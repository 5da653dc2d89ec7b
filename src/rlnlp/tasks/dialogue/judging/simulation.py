"""Lets a model talk with itself, and scores the conversations by counting words."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from rlnlp.metrics.dialogue import (
    MAX_UTTERANCES,
    STOP_REASONS,
    conversation_scores,
    first_stop,
    reply_scores,
    words,
)
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import Tokens
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.training.seeding import derive_seed


class Simulation(NamedTuple):
    """Simulated conversations and their scores."""

    conversations: list[list[str]]  # each with its opening first
    stops: list[str]  # why the paper's rule would have ended each
    scores: dict[str, float]


def seeds_of(examples: Sequence[Exchange]) -> Tensor:
    return torch.tensor([derive_seed(example.id, example.turns) for example in examples])


def simulate(decoder: Decoder, tokens: Tokens, openings: Sequence[Exchange]) -> Simulation:
    """Every conversation runs to its full length, so that a loop shows even where the paper's rule would stop it."""
    messages, turns = [example.turns[-1] for example in openings], MAX_UTTERANCES - 1
    before = Situation.after_opening(tokens.text(messages, next(decoder.model.parameters()).device))
    said = decoder.replies(before, seeds_of(openings), turns).unflatten(1, (turns, -1))
    conversations = [[message, *tokens.strings(own)] for message, own in zip(messages, said.cpu(), strict=True)]
    dull = {tuple(words(phrase)) for phrase in decoder.settings.dull}
    lengths, stops = zip(*(first_stop(each, dull) for each in conversations), strict=True)
    scores = {"turns": fmean(lengths)} | counted_scores(conversations, decoder.settings.dull)
    scores["unfinished"] = 100 * (said[..., -1] != tokens.end).double().mean().item()
    scores |= {f"stop_{why}": 100 * stops.count(why) / len(stops) for why in STOP_REASONS}
    return Simulation(conversations, list(stops), scores)


def counted_scores(conversations: Sequence[Sequence[str]], dull: Sequence[str]) -> dict[str, float]:
    """The scores that people's conversations have too."""
    return conversation_scores(conversations) | reply_scores([turns[1] for turns in conversations], dull)
