"""Dialogue's data, networks and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from rlnlp.data.cache import Cache, digest
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream, streamed
from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import words
from rlnlp.nn.pretrained import identify_encoder
from rlnlp.runs.plan import FileData, TrainerSettings
from rlnlp.tasks.dialogue.data import corpora
from rlnlp.tasks.dialogue.data.demo import demo_exchanges
from rlnlp.tasks.dialogue.data.reader import Exchange, read_exchanges, stream_messages
from rlnlp.tasks.dialogue.data.settings import ConversationFiles
from rlnlp.tasks.dialogue.data.tokens import Tokens, save_vocabulary, situation
from rlnlp.tasks.dialogue.evaluation import MAX_UTTERANCES, Simulation, choose_openings, perplexity, reply_scores
from rlnlp.tasks.dialogue.models import pretrained
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.decoding import reply
from rlnlp.tasks.dialogue.rewards import REWARDS, turn_rewards
from rlnlp.tasks.dialogue.spec import PretrainedSettings, Seq2SeqSettings
from rlnlp.training.devices import autocast
from rlnlp.training.seeding import reseed
from rlnlp.training.task import Evaluation, Prediction, Task, build_network

# Openings and the sources of the ease-of-answering reward are single turns, so one training example in this many is.
_SINGLE_TURN_EVERY = 5


class Dialogue(Task[Exchange, Seq2SeqSettings | PretrainedSettings]):
    """Generates the next turn of a conversation."""

    example_class = Exchange
    output = "reply"
    headline = "turns"
    scorer: ClassVar = {"name": "li-2016", "utterances": MAX_UTTERANCES}
    rewards: ClassVar[dict[str, Any]] = REWARDS
    _reads_subtitles = False  # text given after training is taken as typed, whatever the training data was

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Exchange]:
        subtitles = self._reads_subtitles
        return streamed(read_exchanges(rows, True, subtitles)) if labelled else stream_messages(rows, subtitles)

    @override
    def set_reading(self, settings: Mapping[str, Any]) -> None:
        if others := {key: value for key, value in settings.items() if key != "subtitles"}:
            super().set_reading(others)
        self._reads_subtitles = bool(ConversationFiles.checked({"name": "files", **settings}, "data").subtitles)

    @override
    def locate(self, data: FileData, cache: Cache) -> dict[str, Path]:
        return corpora.locate(data, cache)

    @override
    def read_splits(self, data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Exchange]]:
        assert isinstance(data, ConversationFiles)
        return corpora.read_splits(data, paths)

    @override
    def demo(self, count: int, seed: int) -> list[Exchange]:
        return demo_exchanges(count, seed)

    @override
    def document(self, example: Exchange) -> str:
        return example.source

    @override
    def model_input(self, example: Exchange) -> str:
        return self.prompt(example)

    @override
    def trainable(self, examples: list[Exchange]) -> Reading[Exchange]:
        examples, some = list(examples), slice(None, None, _SINGLE_TURN_EVERY)
        examples[some] = [Exchange(each.id, each.turns[-1:], each.reply, each.source) for each in examples[some]]
        return Reading(examples, [])

    @override
    def identify_assets(self) -> Any:
        return identify_encoder(self.settings.pretrained) if isinstance(self.settings, PretrainedSettings) else None

    @override
    def save_assets(self, train: Sequence[Exchange], cache: Cache) -> None:
        if isinstance(self.settings, PretrainedSettings):
            pretrained.save_language_model(self.settings.pretrained, self.folder)
        else:
            save_vocabulary(train, self.settings.vocabulary, self.folder)

    @override
    def encode(self, examples: Sequence[Exchange]) -> Corpus:
        return self.tokens.encode(examples)

    @override
    def network(self) -> Agents:
        settings, tokens = self.settings, self.tokens
        dull = tokens.text(settings.dull, torch.device("cpu"))
        for phrase, spelt in zip(settings.dull, tokens.strings(dull.tokens), strict=True):
            if words(spelt) != words(phrase):
                raise UserError(f"model.dull has {phrase!r}, but this model can only read it as {spelt!r}.")
        model = build_network(settings, vocabulary_size=tokens.size, end=tokens.end, model_folder=self.folder)
        return Agents(model, dull, tokens.word_ids())

    @override
    def reward(self, name: str, network: Agents, batch: Batch, outcomes: Tensor) -> Tensor:
        return turn_rewards(name, network, situation(batch), outcomes, self.settings)

    @override
    def decode(self, network: Agents, batch: Batch, examples: Sequence[Exchange]) -> Tensor:
        self._check_decoding(network)
        return reply(network.policy, network.backward, situation(batch), self.settings)[:, None, None]

    @override
    def predictions(self, examples: Sequence[Exchange], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        replies = iter(self.tokens.strings(outcomes[:, :, 0].flatten(0, 1)))
        return [[{"reply": next(replies)} for _ in range(outcomes.shape[1])] for _ in examples]

    @override
    def for_user_reward(
        self, examples: Sequence[Exchange], batch: Batch, outcomes: Tensor
    ) -> list[tuple[Any, Exchange]]:
        """Return every simulated turn with the turns before it. Only the first has a human reply to compare with."""
        replies, pairs = iter(self.tokens.strings(outcomes.flatten(0, 2))), []
        for opening in examples:
            for _ in range(outcomes.shape[1]):
                example = opening
                for _ in range(outcomes.shape[2]):
                    pairs.append((text := next(replies), example))
                    example = replace(example, turns=(example.turns[-1], text), reply=None)
        return pairs

    @override
    def references(self, example: Exchange) -> list[str]:
        return [] if example.reply is None else [example.reply]

    @override
    def prompt(self, example: Exchange) -> str:
        return " / ".join(example.turns)

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Exchange]) -> dict[str, float]:
        return reply_scores([row["reply"] for row in predictions], self.settings.dull)

    @override
    def evaluate(
        self,
        network: Agents,
        corpus: Corpus,
        examples: Sequence[Exchange],
        trainer: TrainerSettings,
    ) -> Evaluation:
        """Measure perplexity on all exchanges, and the rest on `model.openings` of them.

        The policy's scores have no prefix.
        """
        self._check_decoding(network)
        settings, device = self.settings, network.backward_trained.device
        openings = choose_openings(examples, settings.openings)
        simulation = Simulation(network, self.tokens, [example.turns[-1] for example in openings])
        systems = {"": (network.policy, settings)}
        if settings.side_by_side:
            systems["supervised/"] = (network.supervised, settings)
        if settings.side_by_side and network.backward_trained:
            systems["mmi/"] = (network.supervised, settings.model_copy(update={"decoding": "mmi"}))
        rows: list[Prediction] = [{"id": example.id, "human": example.reply} for example in openings]
        scores: dict[str, float] = {}
        with autocast(device, trainer.precision), torch.random.fork_rng([device] if device.type == "cuda" else []):
            for prefix, (model, decoding) in systems.items():
                reseed(device, "evaluation")
                conversations, found = simulation.run(model, decoding)
                found |= {} if prefix == "mmi/" else {"perplexity": perplexity(model, corpus)}
                scores |= {prefix + name: value for name, value in found.items()}
                for row, (turns, stop) in zip(rows, conversations, strict=True):
                    own = {"reply": turns[1], "conversation": turns, "stop": stop}
                    row |= {prefix.removesuffix("/"): own} if prefix else own
            if settings.side_by_side:
                found = simulation.judge([example.reply or "" for example in openings], settings)
                scores |= {f"human/{name}": value for name, value in found.items()}
        return Evaluation(rows, scores)

    @override
    def describe_scorer(self, examples: Sequence[Exchange]) -> dict[str, Any]:
        """Add the settings that change what a score means.

        Decoding settings change only the replies that are scored.
        """
        settings = self.settings
        return self.scorer | {
            "dull": digest({"phrases": sorted({" ".join(words(phrase)) for phrase in settings.dull})})[:8],
            "openings": min(settings.openings, len(examples)),
            "max_turn_tokens": settings.max_turn_tokens,
            "max_reply_tokens": settings.max_reply_tokens,
        }

    @cached_property
    def tokens(self) -> Tokens:
        end = pretrained.end_token(self.folder) if isinstance(self.settings, PretrainedSettings) else 0
        return Tokens(self.folder, end, self.settings.max_turn_tokens)

    def _check_decoding(self, network: Agents) -> None:
        if self.settings.decoding == "mmi" and not network.backward_trained:
            raise UserError("model.decoding=mmi needs the backward model, but this run's stages.backward had no steps.")
