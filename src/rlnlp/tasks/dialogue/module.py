"""Dialogue's Lightning module: what each of the paper's stages trains, and on what."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import override

import torch
from torch import Tensor

from rlnlp.core import Mixer, Policy
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.errors import UserError
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import situation, turn
from rlnlp.tasks.dialogue.evaluation import Simulation, choose_openings, perplexity, spread, supervised_pair
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.policy import Conversation
from rlnlp.tasks.dialogue.spec import READ_BACKWARD
from rlnlp.tasks.dialogue.task import Dialogue
from rlnlp.training.devices import autocast
from rlnlp.training.module import Act, PolicyGradientModule

# Validation during training looks at no more than these. The run's final scores are not limited by them.
_VALIDATION_PAIRS, _VALIDATION_OPENINGS = 4000, 200


class DialogueModule(PolicyGradientModule):
    network: Agents
    turns = 1

    @property
    def task(self) -> Dialogue:
        assert isinstance(self.session.task, Dialogue)
        return self.session.task

    @override
    def trained_part(self) -> LanguageModel:
        parts = {"forward": self.network.supervised, "backward": self.network.backward}
        return parts.get(self.stage_name, self.network.policy)

    @override
    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer = super().configure_optimizers()
        if self.stage_name == "forward":
            self.network.tie_policy()
        return optimizer

    @override
    def try_largest_batch(self) -> None:
        """The weights are loaded by now, so it shows whether the run that they came from got as far as it planned."""
        source, rewards = self.session.plan.init_from, self.stage.reward.weights if self.stage.reward else {}
        if source and READ_BACKWARD & rewards.keys() and not self.network.backward_trained:
            raise UserError(f"The backward model in init_from={source} was never trained.")
        if self.stage_name == "backward" and not self.network.backward_trained:
            # The supervised model knows the language already, so only the direction is left to learn.
            self.network.backward.load_state_dict(self.network.supervised.state_dict())
        super().try_largest_batch()

    @override
    def training_corpus(self) -> Corpus:
        corpus = super().training_corpus()
        if not self._simulates:
            return corpus
        earlier = corpus.axes["earlier"]
        return replace(corpus, axes=corpus.axes | {"earlier": replace(earlier, lengths=earlier.lengths * 0)})

    @override
    def training_examples(self, rows: Tensor) -> list[Exchange]:
        examples = super().training_examples(rows)
        return [replace(each, turns=each.turns[-1:]) for each in examples] if self._simulates else examples

    @override
    def make_anchor(self) -> None:
        return None

    @override
    def reference(self, batch: Batch) -> Policy:
        return self._conversation(self.network.supervised, batch)

    @override
    def advance(self, done: float) -> int:
        """The simulation grows by a turn at a time, in equal shares of its stage."""
        if self.stage_name == "backward":
            self.network.backward_trained.fill_(True)
        if self.stage_name == "simulation":
            first, last = self.task.settings.first_turns, self.task.settings.last_turns
            self.turns = min(last, first + int(done * (last - first + 1)))
        return self.turns

    @override
    def act(self, network: Agents, batch: Batch) -> Act:
        supervised = self._cross_entropy(batch) if "supervised" in self.method.objective.terms else None
        features = None
        if any(True for _ in self.method.baseline.parameters()):
            with torch.no_grad():
                features = network.supervised.summary(situation(batch).source()).float()
        return Act(self._conversation(network.policy, batch), supervised, features)

    @override
    def validate(self, split: str) -> tuple[dict[str, float], float]:
        speaker, backward = self.trained_part(), self.stage_name == "backward"
        with autocast(self.device, self.settings.precision):
            value = perplexity(speaker, self._pairs_of(split), backward)
            scores = {"backward_perplexity" if backward else "perplexity": value}
            if not self.stage.reward:
                return scores, -value
            settings = self.task.settings
            openings = choose_openings(self.session.examples(split), min(settings.openings, _VALIDATION_OPENINGS))
            simulation = Simulation(self.network, self.task.tokens, [example.turns[-1] for example in openings])
            scores = simulation.run(speaker, settings)[1] | scores
        return scores, scores["turns"]

    @property
    def _simulates(self) -> bool:
        """A simulated conversation starts from one message, in training as in evaluation."""
        return self.stage_name == "simulation" and self.stage.reward is not None

    @cached_property
    def _pairs_of(self) -> Callable[[str], Corpus]:
        @cache
        def pairs_of(split: str) -> Corpus:
            examples = self.session.examples(split)
            return self.task.encode([examples[number] for number in spread(len(examples), _VALIDATION_PAIRS)])

        return pairs_of

    def _conversation(self, speaker: LanguageModel, batch: Batch) -> Conversation:
        prefix = self._reference_reply(batch) if isinstance(self.method.objective, Mixer) else None
        settings = self.task.settings
        steps, temperature = settings.max_reply_tokens, settings.rollout_temperature
        return Conversation(speaker, situation(batch), self.turns, steps, prefix, settings.discount, temperature)

    def _reference_reply(self, batch: Batch) -> Text:
        """The part of it that is taught by cross-entropy."""
        tokens, mask = turn(batch, "reply")
        if isinstance(self.method.objective, Mixer):
            mask = mask & (torch.arange(mask.shape[1], device=mask.device) < self.method.objective.prefix)
        return Text(tokens, mask)

    def _cross_entropy(self, batch: Batch) -> Tensor:
        speaker = self.trained_part()
        pair = supervised_pair(situation(batch), self._reference_reply(batch), self.stage_name == "backward")
        speaker.train()
        try:
            return -speaker.score(*pair).sum(1)
        finally:
            speaker.eval()
