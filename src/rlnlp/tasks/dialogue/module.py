"""Dialogue's Lightning module and data module: what each of the paper's stages trains, and on what."""

from dataclasses import replace
from typing import Any, cast, override

import torch
from torch import Tensor

from rlnlp.core import Method, Mixer, Policy
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.splitting import evenly_spaced
from rlnlp.errors import UserError
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.generation.text import Text
from rlnlp.tasks.base import TaskDataModule
from rlnlp.tasks.dialogue.data.reader import Exchange
from rlnlp.tasks.dialogue.data.tokens import situation, turn
from rlnlp.tasks.dialogue.judging.openings import human_conversations
from rlnlp.tasks.dialogue.judging.perplexity import (
    PAIRS_AT_ONCE,
    negative_log_likelihood,
    perplexity_of,
    supervised_pair,
)
from rlnlp.tasks.dialogue.judging.simulation import simulate
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.tasks.dialogue.models.turn_taking import after_first_turn
from rlnlp.tasks.dialogue.policy import Conversation
from rlnlp.tasks.dialogue.spec import DIALOGUE, READ_BACKWARD
from rlnlp.tasks.dialogue.task import Dialogue
from rlnlp.training.devices import autocast
from rlnlp.training.loaders import EvaluationBatch
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.task import Act

# Validation during training looks at no more than these. The run's final scores are not limited by them.
_VALIDATION_PAIRS, _VALIDATION_OPENINGS = 4000, 200


class DialogueModule(PolicyGradientModule):
    """Trains one `stage` of Li et al. 2016: `forward`, `backward`, `mutual_information` or `simulation`.

    Give the same network to one module for each stage, in that order.
    """

    task: Dialogue
    network: Agents
    turns = 1

    def __init__(self, task: Dialogue, network: Agents, method: Method, *, stage: str = "forward", **others: Any):
        if stage not in DIALOGUE.stages:
            raise UserError(f"Dialogue has no stage {stage!r}. Choose from: {', '.join(DIALOGUE.stages)}.")
        super().__init__(task, network, method, stage=stage, **others)

    @override
    def trained_part(self) -> LanguageModel:
        parts = {"forward": self.network.supervised, "backward": self.network.backward}
        return parts.get(self.stage, self.network.policy)

    @override
    def configure_optimizers(self) -> Any:
        optimizers = super().configure_optimizers()
        if self.stage == "forward":
            self.network.tie_policy()
        return optimizers

    @override
    def on_train_start(self) -> None:
        """The weights are loaded by now, so it shows whether the run that they came from got as far as it planned."""
        needs_backward = _uses_reward(self) and READ_BACKWARD & self.reward.settings.weights.keys()
        if needs_backward and not self.network.backward_trained:
            raise UserError(
                f"The reward of stage {self.stage} needs the backward model, which was never trained. "
                "Train the stage `backward` first, or start from a run that did."
            )
        if self.stage == "backward" and not self.network.backward_trained:
            # The supervised model knows the language already, so only the direction is left to learn.
            self.network.backward.load_state_dict(self.network.supervised.state_dict())
        super().on_train_start()

    @override
    def make_reference_model(self) -> None:
        """The supervised model, which the network holds, serves as one."""

    @override
    def reference(self, batch: Batch) -> Policy:
        return self._conversation(self.network.supervised, batch)

    @override
    def advance(self, progress: float) -> int:
        """The simulation grows by a turn at a time, in equal shares of its stage."""
        if self.stage == "backward":
            self.network.backward_trained.fill_(True)
        if self.stage == "simulation":
            first, last = self.task.settings.first_turns, self.task.settings.last_turns
            self.turns = min(last, first + int(progress * (last - first + 1)))
        return self.turns

    @override
    def act(self, network: Agents, batch: Batch) -> Act:
        supervised = self._cross_entropy(batch) if "supervised" in self.method.objective.terms else None
        features = None
        if self.method.has_critic:
            with torch.no_grad():
                features = network.supervised.summary(situation(batch).source()).float()
        return Act(self._conversation(network.policy, batch), supervised, features)

    @override
    def evaluate_batch(self, batch: EvaluationBatch) -> dict[int, tuple[float, int]]:
        with autocast(self.device, self.evaluation_precision):
            found = negative_log_likelihood(self.trained_part(), batch.tensors, self.stage == "backward")
        return {int(batch.indices[0]): found}

    @override
    def validate(self, split: str, outputs: list[tuple[float, int]]) -> tuple[dict[str, float], float]:
        """A supervised stage is judged by perplexity, and an RL stage by the length of simulated conversations."""
        perplexity = perplexity_of(outputs)
        scores = {"backward_perplexity" if self.stage == "backward" else "perplexity": perplexity}
        if not _uses_reward(self):
            return scores, -perplexity
        settings, data = self.task.settings, cast(Any, self.trainer).datamodule.data
        human = human_conversations(data.examples(split), min(settings.openings, _VALIDATION_OPENINGS))
        decoder = Decoder(self.trained_part(), self.network.backward, settings)
        with autocast(self.device, self.evaluation_precision):
            scores = simulate(decoder, self.task.tokens, [exchanges[0] for exchanges in human]).scores | scores
        return scores, scores["turns"]

    def _conversation(self, speaker: LanguageModel, batch: Batch) -> Conversation:
        prefix = self._reference_reply(batch) if isinstance(self.method.objective, Mixer) else None
        settings = self.task.settings
        steps, temperature = settings.max_reply_tokens, settings.rollout_temperature
        return Conversation(
            speaker, situation(batch), self.turns, steps, prefix, settings.discount, temperature, settings.context_turns
        )

    def _reference_reply(self, batch: Batch) -> Text:
        """The part of the human reply that is taught by cross-entropy."""
        tokens, mask = turn(batch, "reply")
        if isinstance(self.method.objective, Mixer):
            mask = mask & (torch.arange(mask.shape[1], device=mask.device) < self.method.objective.prefix)
        return Text(tokens, mask)

    def _cross_entropy(self, batch: Batch) -> Tensor:
        speaker = self.trained_part()
        pair = supervised_pair(situation(batch), self._reference_reply(batch), self.stage == "backward")
        is_whole_reply = self.stage != "backward" and not isinstance(self.method.objective, Mixer)
        if is_whole_reply and speaker.continues and self.task.settings.context_turns > 2:
            # Such a model reads the context as it reads a reply, so it can learn from those turns at little cost.
            pair = after_first_turn(pair[0].then(pair[1]), speaker.end, self.task.settings.max_turn_tokens + 1)
        speaker.train()
        try:
            return -speaker.score(*pair).sum(1)
        finally:
            speaker.eval()


class DialogueDataModule(TaskDataModule):
    """Messages and their replies. One data module serves all the stages."""

    default_task = "dialogue"

    @override
    def training_corpus(self, module: PolicyGradientModule) -> Corpus:
        corpus = super().training_corpus(module)
        # The backward model reads no earlier turns, and long ones would give its batches many shapes.
        is_unread = module.stage == "backward" and self.task.settings.context_turns > 2
        return corpus.emptied("earlier") if is_unread or _simulates(module) else corpus

    @override
    def training_examples(self, module: PolicyGradientModule, indices: Tensor) -> list[Exchange]:
        examples = super().training_examples(module, indices)
        return [replace(each, turns=each.turns[-1:]) for each in examples] if _simulates(module) else examples

    @override
    def evaluation_data(self, split: str, device: torch.device) -> tuple[Corpus, list[Exchange], int]:
        if self.trainer.predicting:
            return super().evaluation_data(split, device)
        examples = evenly_spaced(self.data.examples(split), _VALIDATION_PAIRS)
        return self.task.encode(examples), examples, PAIRS_AT_ONCE


def _uses_reward(module: PolicyGradientModule) -> bool:
    return "rl" in module.method.objective.terms


def _simulates(module: PolicyGradientModule) -> bool:
    """A simulated conversation starts from one message, in training as in evaluation."""
    return module.stage == "simulation" and _uses_reward(module)
