"""Your own task: give a review from one to five stars. A near miss earns part of the reward.

python run.py task=examples/ratings_task.py:RATINGS
python run.py predict RUN reviews.jsonl task=examples/ratings_task.py:RATINGS

A file's rows are {"text": "Dull, but well made.", "stars": 3}, with an optional "id".
"""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from rlnlp import (
    Act,
    Axis,
    Batch,
    Cache,
    Corpus,
    ModelSettings,
    Prediction,
    Record,
    Task,
    TaskSpec,
    TrainingDefaults,
    UserError,
    read_json,
    write_json,
)
from rlnlp.core import TablePolicy

STARS = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class Review:
    id: str
    text: str
    stars: int  # 0 if unknown


class BagSettings(ModelSettings):
    encoding_keys: ClassVar[set[str]] = {"vocabulary"}  # prepared data is cached under these
    training: ClassVar[TrainingDefaults] = TrainingDefaults(batch_size=32, learning_rate=0.02, epochs=3)

    vocabulary: PositiveInt = 20_000
    hidden: PositiveInt = 32


class BagOfWords(nn.Module):
    def __init__(self, words: int, hidden: int) -> None:
        super().__init__()
        self.feature_size = hidden  # what `baseline=learned` reads
        self.embedding = nn.Embedding(words + 1, hidden, padding_idx=0)
        self.head = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, len(STARS)))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = self.embedding(batch["word"]).sum(1) / batch["words_mask"].sum(1, keepdim=True).clamp_min(1)
        return self.head(features), features


def closeness(batch: Batch, outcomes: Tensor) -> Tensor:
    """Outcomes [examples, actions, 1] are rows of the table of ratings, from 0."""
    return 1 - (outcomes[..., 0] + 1 - batch["stars"][:, None]).abs() / 4


def words_of(review: Review) -> list[str]:
    return re.findall(r"\w+", review.text.lower())


class Ratings(Task[Review, BagSettings]):
    example_class = Review
    output = "stars"
    headline = "accuracy"
    rewards: ClassVar = {"closeness": closeness}

    def parse(self, record: Record, identifier: str, labelled: bool) -> Review:
        place, row = record
        if not isinstance(row.get("text"), str) or (labelled and row.get("stars") not in STARS):
            raise UserError(f"{place}: a review needs text, and stars from 1 to 5.")
        return Review(identifier, row["text"], int(row["stars"]) if labelled else 0)

    def demo(self, count: int, seed: int) -> list[Review]:
        draw, reviews = random.Random(seed), []
        for number in range(count):
            stars = draw.choice(STARS)
            words = draw.choices(["fine", "lovely"], k=stars - 1) + draw.choices(["dull", "broken"], k=5 - stars)
            reviews.append(Review(str(number), f"It was {', '.join(draw.sample(words, 4))}.", stars))
        return reviews

    def save_assets(self, train: Sequence[Review], cache: Cache) -> None:
        counts = Counter(word for review in train for word in words_of(review))
        write_json(self.folder / "words.json", [word for word, _ in counts.most_common(self.settings.vocabulary)])

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(read_json(self.folder / "words.json"), start=1)}

    def encode(self, examples: Sequence[Review]) -> Corpus:
        rows = [[self.numbers[word] for word in words_of(review) if word in self.numbers] for review in examples]
        words = Axis.of([len(row) for row in rows], word=np.array([word for row in rows for word in row], np.int32))
        return Corpus({"words": words}, {"stars": torch.tensor([review.stars for review in examples])})

    def network(self) -> BagOfWords:
        return BagOfWords(len(self.numbers), self.settings.hidden)

    def act(self, network: BagOfWords, batch: Batch) -> Act:
        logits, features = network(batch)
        supervised = F.cross_entropy(logits, batch["stars"] - 1, ignore_index=-1, reduction="none")
        return Act(TablePolicy(logits), supervised, features)

    def predictions(self, examples: Sequence[Review], batch: Batch, outcomes: Tensor) -> list[list[Prediction]]:
        return [[{"stars": STARS[row]} for row in rows] for rows in outcomes[..., 0].tolist()]

    def references(self, example: Review) -> list[int]:
        return [example.stars]

    def prompt(self, example: Review) -> str:
        return example.text

    def score(self, predictions: Sequence[Prediction], examples: Sequence[Review]) -> dict[str, float]:
        errors = [abs(row["stars"] - review.stars) for row, review in zip(predictions, examples, strict=True)]
        return {"accuracy": 100 * fmean(error == 0 for error in errors), "mean_error": fmean(errors)}


RATINGS = TaskSpec(
    name="ratings",
    task_class=Ratings,
    models={"bag_of_words": BagSettings},
    rewards=tuple(Ratings.rewards),
    objective="mixed",
    baseline="leave_one_out",
)
