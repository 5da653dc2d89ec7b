"""Questions as tensors."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rlnlp.data.corpus import Axis, Corpus, numbering
from rlnlp.data.files import Reading
from rlnlp.data.vectors import WordVectors
from rlnlp.metrics.squad import normalized_words
from rlnlp.tasks.span_qa.contextual import PairEncoding
from rlnlp.tasks.span_qa.reader import Question
from rlnlp.tasks.span_qa.tokens import CHUNK, Tokenized

_USUAL_QUESTION_TOKENS = 24
_USUAL_REFERENCE_WORDS = 48
_STEM_LETTERS = 5


def trainable(questions: list[Question], max_words: int) -> Reading[Question]:
    """Questions whose answer is in their context, with long contexts cut down around it."""
    located = [question for question in questions if question.start >= 0]
    cropped = [_crop(question, max_words) for question in located]
    counts = {
        "questions are left out, as their answer is not in their context": len(questions) - len(located),
        f"questions are trained on the {max_words} words around their answer": sum(
            short is not whole for short, whole in zip(cropped, located, strict=True)
        ),
    }
    return Reading(cropped, [f"{count:,} {event}" for event, count in counts.items() if count])


def _crop(question: Question, max_words: int) -> Question:
    if len(question.context) < 2 * max_words or len(question.context.split()) <= max_words:
        return question
    starts, ends = zip(*(match.span() for match in CHUNK.finditer(question.context)), strict=True)
    first, last = bisect_right(ends, question.start), bisect_left(starts, question.end) - 1
    # Varied by the offset, or the model would learn that answers lie in the middle.
    lead = question.start % max(1, max_words - (last - first))
    first = max(0, min(first - lead, len(starts) - max_words))
    begin, end = starts[first], ends[max(last, first + max_words - 1)]
    return replace(
        question, context=question.context[begin:end], start=question.start - begin, end=question.end - begin
    )


def encode(
    questions: Sequence[Question], vectors: WordVectors, pairs: PairEncoding | None, longest_span: int
) -> Corpus:
    vocabulary, words, paragraphs = numbering(), numbering(), numbering()
    owners = np.array([paragraphs[question.context] - 1 for question in questions])
    contexts = Tokenized(list(paragraphs), vocabulary, words, longest_span)
    queries = Tokenized([question.question for question in questions], vocabulary, words, longest_span=0)
    context_values = {f"context_{key}": values for key, values in contexts.tokens.items()}
    question_values = {"question_token": queries.tokens["token"]}
    gold, inside_tokens = _gold_spans(questions, contexts, owners)
    references, reference_lengths = _references(questions, words)
    axes = {"reference": references}
    columns = {"gold": gold, "reference_lengths": reference_lengths}
    if pairs:
        encoded = pairs.encode(list(paragraphs), contexts, [q.question for q in questions], queries, owners)
        context_values["context_piece"], question_values["question_piece"] = (
            encoded.context_pieces,
            encoded.question_pieces,
        )
        axes, columns = {"pieces": encoded.axis} | axes, columns | encoded.columns
    main_axes = {
        "context": Axis.of(contexts.lengths, None, **context_values).shared(owners),
        "question": Axis.of(queries.lengths, _USUAL_QUESTION_TOKENS, **question_values),
    }
    tables = _token_tables(list(vocabulary), vectors) | {"fragments": torch.from_numpy(contexts.fragments())}
    notes = [f"{inside_tokens:,} answers start or end inside a token, so their spans cover it"] if inside_tokens else []
    return Corpus(main_axes | axes, columns, tables, notes)


def _gold_spans(questions: Sequence[Question], contexts: Tokenized, owners: np.ndarray) -> tuple[Tensor, int]:
    """[question, 2] first and last covering tokens, and how many answers do not lie on token boundaries."""
    start, end = np.array([(question.start, question.end) for question in questions]).T
    # Spacing the paragraphs apart lets one sorted search serve them all.
    stride = int(contexts.tokens["to"].max()) + 1
    shift = np.repeat(np.arange(len(contexts.lengths)) * stride, contexts.lengths)
    first = np.searchsorted(contexts.tokens["to"] + shift, start + owners * stride, "right")
    last = np.searchsorted(contexts.tokens["from"] + shift, end + owners * stride) - 1
    located = start >= 0
    first, last = (np.where(located, index, contexts.starts[owners]) for index in (first, last))
    inside = located & ((contexts.tokens["from"][first] < start) | (contexts.tokens["to"][last] > end))
    return torch.from_numpy(np.stack([first, last], 1) - contexts.starts[owners, None]), int(inside.sum())


def _references(questions: Sequence[Question], words: defaultdict[str, int]) -> tuple[Axis, Tensor]:
    """One slot per word of each distinct reference, and the references' lengths [question, reference], -1 if absent."""
    slots, slot_counts, lengths = [], [], []
    for question in questions:
        distinct = dict.fromkeys(tuple(normalized_words(text)) for text in question.references)
        for owner, reference in enumerate(distinct):
            seen: Counter[str] = Counter()
            for position, word in enumerate(reference):
                slots.append((words[word], owner, position, seen[word]))
                seen[word] += 1
        lengths.append([len(reference) for reference in distinct])
        slot_counts.append(sum(lengths[-1]))
    names = ("reference_word", "reference_owner", "reference_position", "reference_repeats")
    values = dict(zip(names, np.array(slots, np.int32).reshape(-1, len(names)).T, strict=True))
    most = max(1, *map(len, lengths))
    padded = torch.tensor([row + [-1] * (most - len(row)) for row in lengths])
    return Axis.of(slot_counts, _USUAL_REFERENCE_WORDS, **values), padded


def _token_tables(tokens: list[str], vectors: WordVectors) -> dict[str, Tensor]:
    """Per distinct token, after a row of zeros for padding: its vector, the forms that it matches by, its shape."""
    forms = numbering()
    matched = [(number, forms[t.lower()], forms[t.lower()[:_STEM_LETTERS]]) for number, t in enumerate(tokens, 1)]
    shapes = [(t[0].isupper(), t.isupper(), t[0].isdigit()) for t in tokens]
    tables = {
        "vectors": vectors.lookup(tokens).half(),
        "forms": torch.tensor(matched, dtype=torch.int32),
        "shapes": torch.tensor(shapes),
    }
    return {name: torch.cat([torch.zeros_like(table[:1]), table]) for name, table in tables.items()}
