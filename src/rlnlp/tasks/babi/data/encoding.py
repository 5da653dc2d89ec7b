"""Questions as tensors, in the layout that each kind of network reads."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from math import inf
from pathlib import Path

import numpy as np
import torch

from rlnlp.data.corpus import Axis, Corpus
from rlnlp.errors import UserError
from rlnlp.nn import pretrained
from rlnlp.tasks.babi.data.reader import Question
from rlnlp.tasks.babi.data.vocabulary import UNKNOWN, UNSEEN_ANSWER, Vocabulary
from rlnlp.tasks.babi.spec import BertSettings, MemorySettings, RecurrentSettings


def as_words(examples: Sequence[Question], vocabulary: Vocabulary, settings: RecurrentSettings) -> Corpus:
    """Encode the question and the story as one sequence of word ids, `word`."""
    word_ids = cache(vocabulary.word_ids)
    rows, cut = [], 0
    for example in examples:
        question, sentences = word_ids(example.question), [word_ids(text) for text in example.story]
        kept = _newest_that_fit([len(sentence) for sentence in sentences], settings.max_words or inf)
        cut += kept < len(sentences)
        story = list(chain.from_iterable(sentences[len(sentences) - kept :]))
        rows.append(question + story if settings.question_first else story + question)
    axis = Axis.of([len(row) for row in rows], word=_joined(rows))
    notes = _cut_note(cut, examples, f"model.max_words={settings.max_words}") + _unknown_note(axis.values["word"])
    return _labelled(Corpus({"words": axis}, notes=notes, cut=cut), examples, vocabulary)


def as_memories(examples: Sequence[Question], vocabulary: Vocabulary, settings: MemorySettings) -> Corpus:
    """Encode `memory` [B, M], newest first, and `question` [B] as rows of the distinct `sentences` [S, J]."""
    rows: dict[str, int] = {"": 0}
    stories = [[rows.setdefault(text, len(rows)) for text in e.story[::-1][: settings.memories]] for e in examples]
    questions = [rows.setdefault(example.question, len(rows)) for example in examples]
    words = [torch.tensor(vocabulary.word_ids(text), dtype=torch.long) for text in rows]
    sentences = torch.nn.utils.rnn.pad_sequence(words, batch_first=True)
    cut = sum(len(story) < len(example.story) for story, example in zip(stories, examples, strict=True))
    corpus = Corpus(
        {"memories": Axis.of([len(story) for story in stories], memory=_joined(stories))},
        {"question": torch.tensor(questions)},
        {"sentences": sentences},
        _cut_note(cut, examples, f"model.memories={settings.memories}") + _unknown_note(sentences),
        cut,
    )
    return _labelled(corpus, examples, vocabulary)


def as_subwords(examples: Sequence[Question], vocabulary: Vocabulary, settings: BertSettings, encoder: Path) -> Corpus:
    """Encode the question and the story as the tokenizer's sentence pair, in `input_ids` and `token_type_ids`."""
    tokenizer = pretrained.load_tokenizer(encoder)
    most = pretrained.max_input_length(encoder)
    limit = min(settings.max_pieces or most, most)
    # This includes the space before the sentence, which some tokenizers count.
    length = cache(lambda text: len(tokenizer.encode(f" {text}", add_special_tokens=False)))
    pairs, cut = [], 0
    for example in examples:
        room = limit - len(tokenizer.encode(example.question, ""))
        if room < 0:
            raise UserError(
                f"Question {example.id} alone is longer than the encoder's limit of {limit} subword tokens."
            )
        kept = _newest_that_fit([length(text) for text in example.story], room)
        cut += kept < len(example.story)
        pairs.append((example.question, "".join(f" {text}" for text in example.story[len(example.story) - kept :])))
    input_ids, token_type_ids = zip(
        *((row.ids, row.type_ids) for row in (tokenizer.encode(*p) for p in pairs)), strict=True
    )
    axis = Axis.of(
        [len(row) for row in input_ids], input_ids=_joined(input_ids), token_type_ids=_joined(token_type_ids)
    )
    notes = _cut_note(cut, examples, f"the limit of {limit} subword tokens")
    return _labelled(Corpus({"subwords": axis}, notes=notes, cut=cut), examples, vocabulary)


def _newest_that_fit(lengths: Sequence[int], room: float) -> int:
    """How many of the last sentences fit."""
    for count, length in enumerate(reversed(lengths)):
        room -= length
        if room < 0:
            return count
    return len(lengths)


def _joined(rows: Sequence[Sequence[int]]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(rows), np.int32)


def _labelled(corpus: Corpus, examples: Sequence[Question], vocabulary: Vocabulary) -> Corpus:
    answers = [vocabulary.answer_id(example.answer) for example in examples]
    unseen = sum(bool(e.answer) and answer == UNSEEN_ANSWER for e, answer in zip(examples, answers, strict=True))
    notes = [f"{unseen:,} of {len(examples):,} answers are new to the model, and count as wrong"] if unseen else []
    return replace(corpus, columns=corpus.columns | {"answer": torch.tensor(answers)}, notes=corpus.notes + notes)


def _cut_note(cut: int, examples: Sequence[Question], limit: str) -> list[str]:
    return [f"{cut:,} of {len(examples):,} questions lost their story's oldest sentences to {limit}"] if cut else []


def _unknown_note(words: torch.Tensor) -> list[str]:
    return ["some words are new to the model, and are read as one unknown word"] if (words == UNKNOWN).any() else []
