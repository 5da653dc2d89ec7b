"""A conversation as a policy. One model answers itself for K turns, and the outcome is their tokens [B, A, K, T]."""

from functools import partial
from typing import override

from torch import Tensor

from rlnlp.core import Policy, Rollout
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.sampling import Pick, pick_greedy, pick_sampled
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.models.turn_taking import is_one_text, take_turns, turn_log_probs


class Conversation(Policy):
    """Turns are generated without gradients and then scored all at once, so no step's logits are kept.

    Each turn is given the `context` turns before it. The first turn starts with `prefix`, if there is one.
    Its tokens are forced, so they get no policy gradient.
    """

    def __init__(
        self,
        model: LanguageModel,
        opening: Situation,
        turns: int,
        steps: int,
        prefix: Text | None = None,
        discount: float = 1.0,
        temperature: float = 1.0,
        context: int = 2,
    ) -> None:
        self._model, self._opening, self.turns, self._steps = model, opening, turns, steps
        self._prefix, self.discount, self._temperature = prefix and prefix.resized(steps), discount, temperature
        self._context = context

    @override
    def sample(self, count: int) -> Rollout:
        return self.score(self._generate(pick_sampled, count))

    @override
    def greedy(self) -> Rollout:
        return self.score(self._generate(pick_greedy, 1))

    @override
    def score(self, choices: Tensor) -> Rollout:
        turns, end = choices.unflatten(2, (self.turns, self._steps)), self._model.end
        closed = turn_log_probs(self._model, self._opening, Text.closed(turns, end), self._context, self._temperature)
        # The end token that closes a turn at the length limit is no choice of the policy's.
        log_probs, mask = closed[..., :-1].flatten(2), Text.generated(turns, end).mask.flatten(2)
        if self._prefix:
            mask = mask & ~self._prefix.resized(choices.shape[2]).mask[:, None]
            log_probs = log_probs.where(mask, 0)
        return Rollout(choices, log_probs, turns, mask)

    @override
    def step_features(self, choices: Tensor) -> Tensor:
        """The hidden vector from which each token is predicted."""
        turns, end = choices.unflatten(2, (self.turns, self._steps)), self._model.end
        # The samples of a single turn share their source, which is then read once.
        before = self._opening if self.turns == 1 else self._opening.before_each(Text.closed(turns, end), self._context)
        hidden, _ = self._model.teacher_forced(before.source(), Text.generated(turns, end))
        return hidden.reshape(*choices.shape, -1).float()

    def _generate(self, pick: Pick, count: int) -> Tensor:
        model, opening = self._model, self._opening
        generate = partial(model.generate, steps=self._steps, pick=pick, temperature=self._temperature)
        at_once = self.turns if is_one_text(model, self.turns, self._context) else 1
        said = generate(opening.source(), count=count, forced=self._prefix, turns=at_once)
        if at_once < self.turns:
            openings = opening.repeated(count)
            said = take_turns(
                lambda before, _: generate(before.source()), openings, said, self.turns, self._context, model.end
            )
        return said.unflatten(0, (-1, count))
