"""The words, answers and lengths of the training data."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from rlnlp.runs.atomic import read_json, write_json
from rlnlp.tasks.babi.data.reader import Question, folded

PADDING, UNKNOWN = 0, 1
UNSEEN_ANSWER = -1

_FILE = "vocabulary.json"
_WORD = re.compile(r"\w+|[^\w\s]")


def split_words(text: str) -> list[str]:
    return _WORD.findall(folded(text))


@dataclass(frozen=True)
class Vocabulary:
    """The words and answers of the training data. Their positions in the lists are their ids."""

    words: list[str]  # padding and the unknown word come first
    answers: list[str]
    commonest: dict[str, str]  # each task's most common answer, and under "" that of all the data
    longest_story: int = 0  # in sentences
    longest_sentence: int = 0  # in words

    @classmethod
    def of(cls, train: Sequence[Question]) -> "Vocabulary":
        texts = {text for example in train for text in (*example.story, example.question)}
        sentences = [split_words(text) for text in texts]
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for example in train:
            for task in {"", example.task}:
                counts[task][example.answer] += 1
        return cls(
            ["<padding>", "<unknown>", *sorted({word for sentence in sentences for word in sentence})],
            sorted(counts[""]),
            {task: max(sorted(counts[task]), key=counts[task].__getitem__) for task in sorted(counts)},
            max(len(example.story) for example in train),
            max(map(len, sentences)),
        )

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        return cls(**read_json(folder / _FILE))

    def save(self, folder: Path) -> None:
        write_json(folder / _FILE, asdict(self))

    def word_ids(self, text: str) -> list[int]:
        return [self._word_ids.get(word, UNKNOWN) for word in split_words(text)]

    def answer_id(self, answer: str) -> int:
        return self._answer_ids.get(answer, UNSEEN_ANSWER)

    def majority_answer(self, task: str) -> str:
        return self.commonest.get(task, self.commonest[""])

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    @cached_property
    def _answer_ids(self) -> dict[str, int]:
        return {answer: number for number, answer in enumerate(self.answers)}
