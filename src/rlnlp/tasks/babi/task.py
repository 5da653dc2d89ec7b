"""bAbI's data, networks and scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, override

from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import TablePolicy
from rlnlp.core.shapes import check_shape
from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Batch, Corpus
from rlnlp.data.downloads import fetch
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream
from rlnlp.nn.pretrained import identify_encoder, save_encoder
from rlnlp.runs.plan import SPLITS, FileData
from rlnlp.tasks.babi.data import encoding, release
from rlnlp.tasks.babi.data.demo import demo_questions
from rlnlp.tasks.babi.data.reader import Question, stream_questions
from rlnlp.tasks.babi.data.vocabulary import UNSEEN_ANSWER, Vocabulary
from rlnlp.tasks.babi.models.classifier import Classifier
from rlnlp.tasks.babi.spec import BabiData, BabiSettings, BertSettings, MemorySettings
from rlnlp.training.preparing.prepare import split_by_document
from rlnlp.training.task import Act, Chosen, Prediction, Task, build_network


def accuracy(batch: Batch, outcomes: Tensor) -> Tensor:
    return (outcomes[..., 0] == batch["answer"][:, None]).float()


class Babi(Task[Question, BabiSettings]):
    """Answers a question about a story by choosing among the answers of the training data."""

    example_class = Question
    output = "answer"
    headline = "accuracy"
    scorer: ClassVar = {"name": "babi-accuracy"}
    rewards: ClassVar = {"accuracy": accuracy}

    @override
    def stream(self, rows: Input, labelled: bool = False) -> Stream[Question]:
        return stream_questions(rows, labelled)

    @override
    def demo(self, count: int, seed: int) -> list[Question]:
        return demo_questions(count, seed)

    @override
    def document(self, example: Question) -> str:
        return example.document

    @override
    def model_input(self, example: Question) -> str:
        return self.prompt(example)  # `document` also depends on the statements after the question

    @override
    def locate(self, data: FileData, cache: Cache) -> dict[str, Path]:
        if not isinstance(data, BabiData):
            return super().locate(data, cache)
        path = Path(data.path).expanduser() if data.path else fetch(data.downloads["archive"], cache)
        if path.is_dir():
            return {"/".join(part): file for part, file in release.find_files(path, data).items()}
        return {"path": path}

    @override
    def read_splits(self, data: FileData, paths: dict[str, Path]) -> dict[str, Reading[Question]]:
        if not isinstance(data, BabiData):
            return super().read_splits(data, paths)
        splits: dict[str, Reading[Question]] = {split: Reading([], []) for split in SPLITS}
        source = paths.get("path") or Path(str(data.path)).expanduser()
        for part, questions in release.read_release(source, data).items():
            if part.split == "train":
                # Each task is split by itself, so it holds out the same stories whether it is trained alone or jointly.
                questions, held_out = split_by_document(self, questions, data.validation_share)
                splits["validation"].examples.extend(held_out)
            splits[part.split].examples.extend(questions)
        return splits

    @override
    def choose_settings(self, train: Sequence[Question], earlier: Mapping[str, Any]) -> Chosen:
        """Stories are read whole, unless the starting weights were trained with a limit."""
        return Chosen({key: earlier[key] for key in self.settings.left_open() if earlier.get(key)}, [])

    @override
    def identify_assets(self) -> Any:
        return identify_encoder(self.settings.encoder) if isinstance(self.settings, BertSettings) else None

    @override
    def save_assets(self, train: Sequence[Question], cache: Cache) -> None:
        Vocabulary.of(train).save(self.folder)
        if isinstance(self.settings, BertSettings):
            save_encoder(self.settings.encoder, self.folder / "encoder")

    @override
    def encode(self, examples: Sequence[Question]) -> Corpus:
        if isinstance(self.settings, BertSettings):
            return encoding.as_subwords(examples, self._vocabulary, self.settings, self.folder / "encoder")
        if isinstance(self.settings, MemorySettings):
            return encoding.as_memories(examples, self._vocabulary, self.settings)
        return encoding.as_words(examples, self._vocabulary, self.settings)

    @override
    def network(self) -> Classifier:
        vocabulary = self._vocabulary
        return build_network(
            self.settings,
            answers=len(vocabulary.answers),
            vocabulary_size=len(vocabulary.words),
            vocabulary=vocabulary,
            encoder_folder=self.folder / "encoder",
        )

    @override
    def act(self, network: Classifier, batch: Batch) -> Act:
        """The action is one of the answers."""
        features = network.features(batch)
        rows, name = len(batch["answer"]), type(network).__name__
        check_shape(features, f"{name}.features", "batch, feature_size", (rows, network.feature_size))
        logits = network.head(features)
        check_shape(logits, f"{name}.head", "batch, answers", (rows, len(self._vocabulary.answers)))
        supervised = F.cross_entropy(logits, batch["answer"], ignore_index=UNSEEN_ANSWER, reduction="none")
        return Act(TablePolicy(logits), supervised, features.detach())

    @override
    def predictions(self, examples: Sequence[Question], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        return [[{"answer": self._vocabulary.answers[number]} for number in row] for row in outcomes[..., 0].tolist()]

    @override
    def references(self, example: Question) -> list[str]:
        return [example.answer] if example.answer else []

    @override
    def prompt(self, example: Question) -> str:
        return " ".join([*example.story, example.question])

    @override
    def score(self, predictions: Sequence[Prediction], examples: Sequence[Question]) -> dict[str, float]:
        by_task: defaultdict[str, list[bool]] = defaultdict(list)
        for prediction, example in zip(predictions, examples, strict=True):
            by_task[example.task].append(prediction["answer"] == example.answer)
        scores = {
            "accuracy": [right for answers in by_task.values() for right in answers],
            "majority": [self._vocabulary.majority_answer(example.task) == example.answer for example in examples],
        }
        if len(by_task) > 1:
            scores |= {f"accuracy/{task}": answers for task, answers in by_task.items()}
        return {name: 100 * fmean(answers) for name, answers in scores.items()}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.folder)
