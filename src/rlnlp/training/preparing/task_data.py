"""A task together with its prepared splits, each of which is loaded once."""

from functools import cached_property
from typing import Any

from rlnlp.data.cache import Cache
from rlnlp.data.corpus import Corpus
from rlnlp.training.preparing.prepare import Prepared
from rlnlp.training.task import Task


class TaskData:
    """The encoded tensors and the examples of each split, and the task that made them."""

    def __init__(self, task: Task, prepared: Prepared, cache: Cache) -> None:
        self.task, self.prepared, self.cache = task, prepared, cache
        self._corpora: dict[str, Corpus] = {}
        self._examples: dict[str, list[Any]] = {}

    @cached_property
    def splits(self) -> list[str]:
        return list(self.prepared.summary()["examples"])

    @property
    def reported_split(self) -> str:
        return "test" if "test" in self.splits else "validation"

    def corpus(self, split: str) -> Corpus:
        if split not in self._corpora:
            self._corpora[split] = self.prepared.corpus(split)
        return self._corpora[split]

    def examples(self, split: str) -> list[Any]:
        if split not in self._examples:
            self._examples[split] = self.prepared.examples(split, self.task)
        return self._examples[split]
