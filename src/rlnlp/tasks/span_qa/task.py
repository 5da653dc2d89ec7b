"""Span QA's data, network and scores."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from torch import Tensor

from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.files import Reading, Record
from rlnlp.data.vectors import WordVectors, identify_vectors, save_vectors
from rlnlp.metrics import squad_exact_match, squad_f1
from rlnlp.nn.pretrained import identify_encoder, save_encoder
from rlnlp.tasks.span_qa import encoding, rewards
from rlnlp.tasks.span_qa.contextual import PairEncoding
from rlnlp.tasks.span_qa.dcn import DCN
from rlnlp.tasks.span_qa.demo import demo_questions
from rlnlp.tasks.span_qa.reader import Question, parse_questions, read_questions
from rlnlp.tasks.span_qa.spec import DCNSettings
from rlnlp.training.task import Prediction, Task


class SpanQA(Task[Question, DCNSettings]):
    example_class = Question
    output = "answer"
    headline = "f1"
    scorer: ClassVar = {"name": "squad-1.1"}
    rewards: ClassVar = {"f1": rewards.f1, "exact_match": rewards.exact_match}

    def read(self, path: Path, labelled: bool) -> Reading[Question]:
        return read_questions(path, labelled)

    def parse(self, records: Iterable[Record], labelled: bool) -> Reading[Question]:
        return parse_questions(records, labelled)

    def demo(self, count: int, seed: int) -> list[Question]:
        return demo_questions(count, seed)

    def document(self, example: Question) -> str:
        return example.context

    def trainable(self, examples: list[Question]) -> Reading[Question]:
        return encoding.trainable(examples, self.settings.max_training_words)

    def identify_assets(self) -> Any:
        return [
            identify_vectors(self.settings.vectors),
            self.settings.encoder and identify_encoder(self.settings.encoder),
        ]

    def save_assets(self, train: Sequence[Question], cache: Cache) -> None:
        save_vectors(self.settings.vectors, self.folder / "vectors", cache)
        if self.settings.encoder:
            save_encoder(self.settings.encoder, self.folder / "encoder")

    def encode(self, examples: Sequence[Question]) -> Corpus:
        return encoding.encode(examples, self._vectors, self._pairs, self.settings.max_answer_tokens)

    def network(self) -> DCN:
        return DCN(self.settings, self._vectors.size, self.folder / "encoder" if self.settings.encoder else None)

    def decode(self, network: DCN, batch: Batch, examples: Sequence[Question]) -> Tensor:
        return network(batch).best_span()

    def predictions(self, examples: Sequence[Question], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        first, last = outcomes.unbind(-1)
        starts = (batch["context_from"].gather(1, first) * (last >= 0)).tolist()
        ends = (batch["context_to"].gather(1, last.clamp_min(0)) * (last >= 0)).tolist()
        return [
            [
                {"answer": example.context[start:end], "start": start, "end": end}
                for start, end in zip(*row, strict=True)
            ]
            for example, *row in zip(examples, starts, ends, strict=True)
        ]

    def references(self, example: Question) -> list[str]:
        return list(example.references)

    def prompt(self, example: Question) -> str:
        return example.question

    def score(self, predictions: Sequence[Prediction], examples: Sequence[Question]) -> dict[str, float]:
        pairs = [(row["answer"], example.references) for row, example in zip(predictions, examples, strict=True)]
        metrics = {"f1": squad_f1, "exact_match": squad_exact_match}
        return {name: 100 * fmean(metric(*pair) for pair in pairs) for name, metric in metrics.items()}

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(self.folder / "vectors")

    @cached_property
    def _pairs(self) -> PairEncoding | None:
        return PairEncoding(self.folder / "encoder") if self.settings.encoder else None
