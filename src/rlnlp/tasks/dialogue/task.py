"""Dialogue's data, networks and scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, override

import torch
from torch import Tensor

from rlnlp.data.cache import Cache, digest
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream, streamed
from rlnlp.errors import UserError
from rlnlp.metrics.dialogue import MAX_UTTERANCES, reply_scores, words
from rlnlp.nn.generation.language_model import LanguageModel
from rlnlp.nn.pretrained import identify_encoder, load_tokenizer
from rlnlp.runs.plan import FileData, TrainerSettings
from rlnlp.tasks.dialogue.data import corpora
from rlnlp.tasks.dialogue.data.demo import demo_exchanges
from rlnlp.tasks.dialogue.data.reader import Exchange, read_exchanges, stream_messages
from rlnlp.tasks.dialogue.data.settings import ConversationFiles
from rlnlp.tasks.dialogue.data.tokens import Tokens, save_vocabulary, situation
from rlnlp.tasks.dialogue.judging.judge import Judge, judge_name
from rlnlp.tasks.dialogue.judging.openings import human_conversations
from rlnlp.tasks.dialogue.judging.panel import Panel
from rlnlp.tasks.dialogue.judging.perplexity import perplexity
from rlnlp.tasks.dialogue.judging.simulation import seeds_of
from rlnlp.tasks.dialogue.models import pretrained
from rlnlp.tasks.dialogue.models.agents import Agents
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.tasks.dialogue.rewards import REWARDS, turn_rewards
from rlnlp.tasks.dialogue.spec import DialogueSettings, PretrainedSettings, Seq2SeqSettings
from rlnlp.training.devices import autocast
from rlnlp.training.task import Evaluation, Prediction, Task, build_network

# Openings and the sources of the ease-of-answering reward are single turns, so one training example in this many is.
_SINGLE_TURN_EVERY = 5


class Dialogue(Task[Exchange, Seq2SeqSettings | PretrainedSettings]):
    """Generates the next turn of a conversation."""

    example_class = Exchange
    output = "reply"
    headline = "turns"
    scorer: ClassVar = {"name": "li-2016", "utterances": MAX_UTTERANCES, "scored": "whole conversations"}
    rewards: ClassVar[dict[str, Any]] = REWARDS
    _reads_subtitles = False  # text given after training is taken as typed, whatever the training data was

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Exchange]:
        subtitles, context = self._reads_subtitles, self.settings.context_turns
        if labelled:
            return streamed(read_exchanges(rows, True, subtitles, context))
        return stream_messages(rows, subtitles, context)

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
        self.data = data
        return corpora.read_splits(data, paths, self.settings.context_turns)

    @override
    def scored(self, examples: list[Exchange]) -> Reading[Exchange]:
        if not isinstance(self.data, ConversationFiles) or not self.data.max_held_out:
            return Reading(examples, [])
        conversations = human_conversations(examples, self.data.max_held_out)
        kept = list(dict.fromkeys(chain.from_iterable(conversations)))
        note = f"{len(kept):,} of {len(examples):,} exchanges are scored, as data.max_held_out says"
        return Reading(kept, [note] if len(kept) < len(examples) else [])

    @override
    def demo(self, count: int, seed: int) -> list[Exchange]:
        return demo_exchanges(count, seed, self.settings.context_turns)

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
            pretrained.save_language_model(self.settings, self.folder)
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
        decoder = _decoder(network.policy, network, self.settings)
        return decoder.replies(situation(batch), seeds_of(examples))[:, None, None]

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
                    example = replace(example, turns=(*example.turns, text)[-self.settings.context_turns :], reply=None)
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
        settings, device = self.settings, network.backward_trained.device
        systems = {"": _decoder(network.policy, network, settings)}
        if settings.side_by_side:
            systems["supervised/"] = _decoder(network.supervised, network, settings)
        if settings.side_by_side and network.backward_trained:
            reranked = {"decoding": "mmi_sampling" if settings.samples else "mmi"}
            systems["mmi/"] = _decoder(network.supervised, network, settings.model_copy(update=reranked))
        name = judge_name(settings, self.folder)
        judge = Judge(name, device) if name else None
        panel = Panel(self.tokens, human_conversations(examples, settings.openings), judge, trainer.precision)
        rows: list[Prediction] = [{"id": example.id, "human": example.reply} for example in panel.openings]
        scores: dict[str, float] = {}
        for prefix, decoder in systems.items():
            own_rows, found = panel.of_model(decoder)
            if prefix != "mmi/":
                with autocast(device, trainer.precision):
                    found["perplexity"] = perplexity(decoder.model, corpus)
            scores |= {prefix + name: value for name, value in found.items()}
            for row, own in zip(rows, own_rows, strict=True):
                row |= {prefix.removesuffix("/"): own} if prefix else own
        scores |= {f"human/{name}": value for name, value in panel.of_people(settings.dull).scores.items()}
        return Evaluation(rows, scores)

    @override
    def describe_scorer(self, examples: Sequence[Exchange]) -> dict[str, Any]:
        """Add the settings that change what a score means.

        Decoding settings change only the replies that are scored.
        """
        settings, judge = self.settings, judge_name(self.settings, self.folder)
        return self.scorer | {
            "judge": judge and identify_encoder(judge),
            "dull": digest({"phrases": sorted({" ".join(words(phrase)) for phrase in settings.dull})})[:8],
            "openings": min(settings.openings, len(examples)),
            "max_turn_tokens": settings.max_turn_tokens,
            "max_reply_tokens": settings.max_reply_tokens,
        }

    @cached_property
    def tokens(self) -> Tokens:
        end = pretrained.end_token(self.folder) if isinstance(self.settings, PretrainedSettings) else 0
        return Tokens(load_tokenizer(self.folder), end, self.settings.max_turn_tokens)


def _decoder(model: LanguageModel, network: Agents, settings: DialogueSettings) -> Decoder:
    if settings.reranks and not network.backward_trained:
        raise UserError(
            f"model.decoding={settings.decoding} needs the backward model, but this run's stages.backward had no steps."
        )
    return Decoder(model, network.backward, settings)
