"""Generates and scores several turns in a row, each given the `context` turns before it."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.situation import Situation


def is_one_text(model: LanguageModel, turns: int, context: int) -> bool:
    """Whether the turns are one text that follows the opening, so that no turn has to be read again."""
    return turns == 1 or (model.continues and turns <= context)


def take_turns(
    speak: Callable[[Situation, int], Tensor], opening: Situation, first: Tensor, turns: int, context: int, end: int
) -> Tensor:
    """Go on from the `first` replies [N, T], and return all the turns [N, turns x T].

    `speak` is given the situation and the number of the turn.
    """
    said, history = [first], list(opening)
    for number in range(1, turns):
        history.append(Text.closed(said[-1], end))
        said.append(speak(Situation(reduce(Text.then, history[-context:-1]), history[-1]), number))
    return torch.cat(said, 1)


def turn_log_probs(
    model: LanguageModel, opening: Situation, replies: Text, context: int, temperature: float = 1.0
) -> Tensor:
    """The log-probability of each token of the replies [B, A, K, T] to B openings. Each reply has its end token."""
    if not is_one_text(model, replies.tokens.shape[2], context):
        sources = opening.before_each(replies, context).source()
        return model.score(sources, replies.flat(), recompute=True, temperature=temperature).view_as(replies.mask)
    tokens, mask = (part.flatten(2) for part in replies)
    order = mask.argsort(dim=2, descending=True, stable=True)  # which moves the padding between turns to the end
    joined = Text(tokens.gather(2, order), mask.gather(2, order))
    log_probs = model.score(opening.source(), joined, recompute=True, temperature=temperature)
    return log_probs.gather(2, order.argsort(2)).view_as(replies.mask)


def after_first_turn(turns: Text, end: int, longest: int) -> tuple[Text, Text]:
    """Split several turns in a row into the first one, which has at most `longest` tokens, and the rest."""
    ends = turns.mask & (turns.tokens == end)
    is_first = ends.cumsum(1) == ends
    first, rest = (Text(turns.tokens, turns.mask & part).packed(padding_first=False) for part in (is_first, ~is_first))
    return first.rows((slice(None), slice(longest))), rest
