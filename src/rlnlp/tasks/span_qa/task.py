"""Span QA's data, networks and scores. The readers differ only in their assets, their tokens and their network."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, override

from torch import Tensor

from rlnlp.core import TablePolicy
from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream
from rlnlp.data.vectors.word_vectors import WordVectors, identify_vectors, save_vectors
from rlnlp.errors import UserError
from rlnlp.nn import pretrained
from rlnlp.tasks.span_qa import rewards
from rlnlp.tasks.span_qa.answers import best_answers, span_texts, with_no_answer_threshold
from rlnlp.tasks.span_qa.data.cropping import is_longer_than_training, trainable
from rlnlp.tasks.span_qa.data.demo import demo_questions
from rlnlp.tasks.span_qa.data.distractors import with_distractors
from rlnlp.tasks.span_qa.data.language import choose_for_script
from rlnlp.tasks.span_qa.data.reader import Question, stream_questions
from rlnlp.tasks.span_qa.encoding.pairs import PairEncoding
from rlnlp.tasks.span_qa.encoding.words import encode_words
from rlnlp.tasks.span_qa.models.dcn import DCN
from rlnlp.tasks.span_qa.models.embedding import TokenInputs
from rlnlp.tasks.span_qa.models.network import SpanNetwork
from rlnlp.tasks.span_qa.models.transformer import TransformerReader, encode_subwords
from rlnlp.tasks.span_qa.official import describe_rules, official_scores
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import (
    DCNSettings,
    MnemonicSettings,
    ReaderSettings,
    TransformerSettings,
    WordReaderSettings,
)
from rlnlp.training.task import Act, Chosen, Prediction, Task, build_network

_ABSTAINS = "abstains.txt"  # among the assets of a model that was trained on unanswerable questions


def _point(network: SpanNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
    return network.checked(network.point(batch), "point", batch["context_mask"])


class SpanQA[Settings: ReaderSettings](Task[Question, Settings]):
    """Answers a question with a span of its context. A subclass decides what the tokens are."""

    example_class = Question
    output = "answer"
    headline = "f1"
    scorer: ClassVar = describe_rules([])
    rewards: ClassVar = {"f1": rewards.f1, "exact_match": rewards.exact_match}

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Question]:
        return stream_questions(rows, labelled)

    @override
    def demo(self, count: int, seed: int) -> list[Question]:
        return demo_questions(count, seed)

    @override
    def document(self, example: Question) -> str:
        return example.context

    @override
    def trainable(self, examples: list[Question]) -> Reading[Question]:
        words, share = self.settings.max_training_words, self.settings.distractor_share
        cropped = trainable(examples, words)
        lengthened = with_distractors(cropped.examples, share, words)
        return Reading(lengthened.examples, cropped.notes + lengthened.notes)

    @override
    def choose_settings(self, train: Sequence[Question], earlier: Mapping[str, Any]) -> Chosen:
        syllables = isinstance(self.settings, WordReaderSettings) and self.settings.korean_syllables
        return choose_for_script(self.settings.left_open(), train, earlier, syllables)

    @override
    def inherit_assets(self, source: Path, train: Sequence[Question]) -> None:
        super().inherit_assets(source, train)
        self._allow_abstaining(train)

    @override
    def act(self, network: SpanNetwork, batch: Batch) -> Act:
        """The action is one of the valid spans, which one pass scores."""
        log_probs, features = _point(network, batch)
        return Act(network.table(log_probs), -log_probs.gather(1, batch["gold"][:, None]).sum((1, 2)), features)

    @override
    def decode(self, network: SpanNetwork, batch: Batch, examples: Sequence[Question]) -> Tensor:
        return self._best_span(network.table(_point(network, batch)[0]))

    @override
    def answer(self, network: SpanNetwork, batch: Batch, examples: Sequence[Question]) -> list[Prediction]:
        table = network.table(_point(network, batch)[0])
        rows = [row for (row,) in span_texts(examples, batch, self._best_span(table))]
        if self.spans.abstains:
            for row, probability in zip(rows, table.logits.softmax(1)[:, 0].tolist(), strict=True):
                row["no_answer_probability"] = probability
        if self.settings.n_best:
            for row, best in zip(rows, best_answers(examples, batch, table, self.settings.n_best), strict=True):
                row["n_best"] = best
        return rows

    @override
    def predictions(self, examples: Sequence[Question], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        return span_texts(examples, batch, outcomes)

    @override
    def references(self, example: Question) -> list[str]:
        return list(example.references)

    @override
    def prompt(self, example: Question) -> str:
        return example.question

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Question]) -> dict[str, float]:
        return official_scores([row["answer"] for row in predictions], examples)

    @override
    def describe_scorer(self, examples: Sequence[Question]) -> dict[str, Any]:
        return describe_rules(examples)

    @cached_property
    def spans(self) -> Spans:
        abstains = (self.folder / _ABSTAINS).exists()
        if self.settings.abstain_threshold and not abstains:
            raise UserError(
                "model.abstain_threshold does not apply: a model abstains only if it was trained on "
                "unanswerable questions."
            )
        assert self.settings.max_answer_tokens is not None
        return Spans(self.settings.max_answer_tokens, abstains)

    def _allow_abstaining(self, train: Sequence[Question]) -> None:
        marker = self.folder / _ABSTAINS
        if not marker.exists() and any(question.unanswerable for question in train):
            marker.write_text("This model was trained on unanswerable questions, and may give no answer.\n")

    def _best_span(self, table: TablePolicy) -> Tensor:
        return with_no_answer_threshold(table, self.settings.abstain_threshold).greedy().outcomes


class WordTask[Settings: WordReaderSettings](SpanQA[Settings]):
    """Span QA in which the tokens are words with frozen vectors."""

    @override
    def identify_assets(self) -> Any:
        return [
            self.settings.vectors and identify_vectors(self.settings.vectors),
            self.settings.encoder and pretrained.identify_encoder(self.settings.encoder),
        ]

    @override
    def save_assets(self, train: Sequence[Question], cache: Cache) -> None:
        assert self.settings.vectors is not None
        save_vectors(self.settings.vectors, self.folder / "vectors", cache)
        if self.settings.encoder:
            pretrained.save_encoder(self.settings.encoder, self.folder / "encoder")
        self._allow_abstaining(train)

    @override
    def encode(self, examples: Sequence[Question]) -> Corpus:
        return encode_words(examples, self._vectors, self._pairs, self.spans, self.settings.korean_syllables)

    @override
    def network(self) -> SpanNetwork:
        settings, vector_size = self.settings, self._vectors.size
        character_hidden = settings.character_hidden if isinstance(settings, MnemonicSettings) else 0
        inputs = TokenInputs(settings, vector_size, self._encoder, character_hidden)
        return build_network(settings, inputs=inputs, spans=self.spans, vector_size=vector_size)

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(self.folder / "vectors")

    @cached_property
    def _pairs(self) -> PairEncoding | None:
        return PairEncoding(self._encoder) if self._encoder else None

    @property
    def _encoder(self) -> Path | None:
        return self.folder / "encoder" if self.settings.encoder else None


class DCNTask(WordTask[DCNSettings]):
    """The word task for a network with an iterative decoder."""

    @override
    def act(self, network: SpanNetwork, batch: Batch) -> Act:
        """For a DCN, the action is a whole run of its decoder."""
        if not isinstance(network, DCN):
            return super().act(network, batch)
        trajectory = network(batch)
        return Act(trajectory, trajectory.cross_entropy(batch["gold"]), trajectory.features())


class TransformerTask(SpanQA[TransformerSettings]):
    """Span QA in which the tokens are a Hugging Face encoder's subword tokens."""

    @override
    def identify_assets(self) -> Any:
        return self.settings.encoder and pretrained.identify_encoder(self.settings.encoder)

    @override
    def save_assets(self, train: Sequence[Question], cache: Cache) -> None:
        assert self.settings.encoder is not None
        pretrained.save_reader(self.settings.encoder, self.folder / "encoder")
        self._allow_abstaining(train)

    @override
    def encode(self, examples: Sequence[Question]) -> Corpus:
        return encode_subwords(examples, self._pairs, self.spans, [self._window(question) for question in examples])

    def _window(self, question: Question) -> int:
        """Long contexts get short windows, as an encoder finds answers best at the positions it was trained on."""
        short = self.settings.short_window
        if short and is_longer_than_training(question, self.settings.max_training_words):
            return short
        return self.settings.window

    @override
    def network(self) -> SpanNetwork:
        return build_network(
            self.settings, encoder_folder=self.folder / "encoder", spans=self.spans, window_size=self._pairs.window
        )

    @override
    def export(self, network: TransformerReader, folder: Path) -> None:
        if name := self.settings.own_network:
            raise UserError(f"model={name} cannot be exported. export works with the built-in model=transformer.")
        pretrained.export_reader(self.folder / "encoder", network.encoder, network.head, folder)

    @cached_property
    def _pairs(self) -> PairEncoding:
        return PairEncoding(self.folder / "encoder", self.settings.window, self.settings.window_overlap)
