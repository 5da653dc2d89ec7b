"""The paper's rewards for each turn. They use only the frozen models, so the policy cannot change its own reward."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.novelty import no_stutter, novelty
from rlnlp.tasks.dialogue.spec import DialogueSettings


def ease_of_answering(agents: Agents, before: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How unlikely the dull phrases are as answers to the reply."""
    dull = Text(*(part.expand(len(replies.tokens), -1, -1) for part in agents.dull))
    return -agents.supervised.mean_score(replies, dull).mean(1)


def information_flow(agents: Agents, before: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How far the reply is from the same speaker's previous turn. Zero if there was none."""
    spoke = before.earlier.mask.any(1)
    earlier = Text(before.earlier.tokens, before.earlier.mask | (~spoke[:, None] & before.last.mask))  # never empty
    previous, current = (agents.supervised.summary(turn).float() for turn in (earlier, replies))
    # An LSTM's output can be negative, and so can the cosine, whose logarithm would then be undefined.
    return -F.cosine_similarity(previous, current).clamp(settings.least_cosine, 1).log().where(spoke, 0)


def semantic_coherence(agents: Agents, before: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How well the reply predicts the turn that it answers, and how probable the reply is itself."""
    backward = agents.backward.mean_score(replies, before.last)
    if not settings.forward_weight:
        return backward
    return backward + settings.forward_weight * agents.supervised.mean_score(before.source(), replies)


REWARDS: dict[str, Callable[[Agents, Situation, Text, DialogueSettings], Tensor]] = {
    # The paper's second stage and its third reward are one formula.
    "mutual_information": semantic_coherence,
    "ease_of_answering": ease_of_answering,
    "information_flow": information_flow,
    "semantic_coherence": semantic_coherence,
    "novelty": novelty,
    "no_stutter": no_stutter,
}


@torch.no_grad()
def turn_rewards(name: str, agents: Agents, opening: Situation, outcomes: Tensor, settings: DialogueSettings) -> Tensor:
    """Return the rewards [B, A, K] of turns [B, A, K, T], or [B, A] if K is 1."""
    replies = Text.closed(outcomes, agents.supervised.end)
    rewards = REWARDS[name](agents, opening.before_each(replies), replies.flat(), settings)
    return rewards.view(outcomes.shape[:3]).squeeze(2)
