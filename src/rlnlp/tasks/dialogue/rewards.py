"""The paper's rewards for each turn. They use only the frozen models, so the policy cannot change its own reward."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.models.turn_taking import turn_log_probs
from rlnlp.tasks.dialogue.repetition import no_repeat, no_stutter, novelty
from rlnlp.tasks.dialogue.spec import DialogueSettings


def ease_of_answering(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How unlikely the dull phrases are as answers to the reply."""
    said = replies.flat()
    dull = Text(*(part.expand(len(said.tokens), -1, -1) for part in agents.dull))
    return -agents.supervised.mean_score(said, dull).mean(1)


def information_flow(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How far the reply is from the same speaker's previous turn. Zero if there was none."""
    (examples, samples, turns, _), model = replies.tokens.shape, agents.supervised
    earlier, last = opening.last_two(model.end)
    spoke = earlier.mask.any(1, keepdim=True)
    never_empty = Text(earlier.tokens, earlier.mask | ~spoke)
    given = torch.stack([model.summary(never_empty), model.summary(last)], 1)[:, None].expand(-1, samples, -1, -1)
    current = model.summary(replies.flat()).view(examples, samples, turns, -1)
    previous = torch.cat([given, current], 2)[:, :, :turns]
    # An LSTM's output can be negative, and so can the cosine, whose logarithm would then be undefined.
    cosines = F.cosine_similarity(previous.float(), current.float(), dim=3).clamp(settings.least_cosine, 1)
    has_previous = spoke[..., None] | (torch.arange(turns, device=spoke.device) > 0)
    return -cosines.log().where(has_previous, 0)


def semantic_coherence(agents: Agents, opening: Situation, replies: Text, settings: DialogueSettings) -> Tensor:
    """How well the reply predicts the turn that it answers, and how probable the reply is itself."""
    backward = agents.backward.mean_score(replies.flat(), opening.before_each(replies).last)
    if not settings.forward_weight:
        return backward
    forward = turn_log_probs(agents.supervised, opening, replies, settings.context_turns).sum(3) / replies.mask.sum(3)
    return backward + settings.forward_weight * forward.flatten()


# Each takes B openings and the turns [B, A, K, T] that followed them, and returns a reward for each turn.
REWARDS: dict[str, Callable[[Agents, Situation, Text, DialogueSettings], Tensor]] = {
    # The paper's second stage and its third reward are one formula.
    "mutual_information": semantic_coherence,
    "ease_of_answering": ease_of_answering,
    "information_flow": information_flow,
    "semantic_coherence": semantic_coherence,
    "no_repeat": no_repeat,
    "novelty": novelty,
    "no_stutter": no_stutter,
}


@torch.no_grad()
def turn_rewards(name: str, agents: Agents, opening: Situation, outcomes: Tensor, settings: DialogueSettings) -> Tensor:
    """Return the rewards [B, A, K] of turns [B, A, K, T], or [B, A] if K is 1."""
    replies = Text.closed(outcomes, agents.supervised.end)
    rewards = REWARDS[name](agents, opening, replies, settings)
    return rewards.reshape(outcomes.shape[:3]).squeeze(2)
