"""The plain span readers' examples and reward."""

from typing import NamedTuple

import torch
from plain import sequences
from torch import Tensor

from rlnlp.data.corpus import Corpus
from rlnlp.metrics import squad_f1
from rlnlp.tasks.span_qa.data.reader import Question


class Item(NamedTuple):
    context: Tensor
    question: Tensor
    gold: Tensor
    token_from: Tensor
    token_to: Tensor
    source: Question


def items_of(corpus: Corpus, questions: list[Question]) -> list[Item]:
    """The same tokens as the package trains on, one example at a time."""
    sides = [sequences(corpus, side, f"{side}_token") for side in ("context", "question")]
    offsets = [sequences(corpus, "context", key) for key in ("context_from", "context_to")]
    return [Item(*row) for row in zip(*sides, corpus.columns["gold"], *offsets, questions, strict=True)]


def span_f1(batch: list[Item], spans: Tensor, longest: int) -> Tensor:
    scores = []
    for item, (start, end) in zip(batch, spans.tolist(), strict=True):
        text = item.source.context[item.token_from[start] : item.token_to[end]] if 0 <= end - start < longest else ""
        scores.append(squad_f1(text, item.source.references))
    return torch.tensor(scores, device=spans.device)
