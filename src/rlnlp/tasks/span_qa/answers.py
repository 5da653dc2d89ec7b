"""Turns a reader's table of spans into the answers that it reports."""

from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor

from rlnlp.core import TablePolicy
from rlnlp.data.corpus import Batch
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.training.task import Prediction

_SPANS_AT_ONCE = 64


def span_texts(questions: Sequence[Question], batch: Batch, spans: Tensor) -> list[list[Prediction]]:
    """Return the texts of spans [B, A, 2], cut from the original contexts."""
    offsets = _offsets(batch, spans).tolist()
    return [[_answer(question, *pair) for pair in row] for question, row in zip(questions, offsets, strict=True)]


def with_no_answer_threshold(table: TablePolicy, threshold: float) -> TablePolicy:
    """Return the table in which no answer, the first row, must beat the best span by `threshold` in log-probability."""
    logits = torch.cat([table.logits[:, :1] - threshold, table.logits[:, 1:]], 1)
    return TablePolicy(logits, outcomes=table.outcomes)


def best_answers(questions: Sequence[Question], batch: Batch, table: TablePolicy, count: int) -> list[list[Prediction]]:
    """Return up to `count` different texts for each question, each with the probability of its most probable span."""
    rollout, probabilities = table.rows()
    order = table.logits.argsort(dim=1, descending=True, stable=True)
    offsets = _offsets(batch, rollout.outcomes.take_along_dim(order[..., None], 1)).cpu()
    valid_counts = table.logits.isfinite().sum(1).tolist()
    rows = zip(questions, offsets, probabilities.gather(1, order).cpu(), valid_counts, strict=True)
    return [list(islice(_distinct(question, at[:valid], p[:valid]), count)) for question, at, p, valid in rows]


def _distinct(question: Question, offsets: Tensor, probabilities: Tensor) -> Iterator[Prediction]:
    seen = set()
    for pairs, values in zip(offsets.split(_SPANS_AT_ONCE), probabilities.split(_SPANS_AT_ONCE), strict=True):
        for pair, probability in zip(pairs.tolist(), values.tolist(), strict=True):
            answer = _answer(question, *pair)
            if answer["answer"] not in seen:
                seen.add(answer["answer"])
                yield answer | {"probability": probability}


def _offsets(batch: Batch, spans: Tensor) -> Tensor:
    first, last = spans.unbind(-1)
    offsets = [batch["context_from"].gather(1, first), batch["context_to"].gather(1, last.clamp_min(0))]
    return torch.stack(offsets, -1) * (last >= 0)[..., None]


def _answer(question: Question, start: int, end: int) -> Prediction:
    return {"answer": question.context[start:end], "start": start, "end": end}
