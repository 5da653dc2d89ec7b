"""The official SQuAD scores of many spans at once, on the device. See scored_words.py for chunks and fragments.

A span's scored words are a head (the fragment from its first token to the end of that chunk), the words of the
whole chunks in between, and a tail. S counts the slots: the words of all of a question's references.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.data.corpus import Batch


class _Words(NamedTuple):
    head: Tensor  # [B, A, W] padded with 0
    tail: Tensor
    first: Tensor  # [B, A] the range of the context's scored words in between
    beyond: Tensor

    def head_length(self) -> Tensor:
        return (self.head > 0).sum(-1)

    def length(self) -> Tensor:
        return self.head_length() + self.beyond - self.first + (self.tail > 0).sum(-1)


def f1(batch: Batch, spans: Tensor) -> Tensor:
    """Return the F1 [B, A] of spans [B, A, 2]. A span includes its last token, and (0, -1) is an invalid span."""
    words, wanted = _words(batch, spans), batch["reference_word"][:, None].int()
    # Cumulative counts overflow a byte, but their differences over a span are still right.
    running = F.pad((batch["scored_word"][..., None] == wanted).cumsum(1, dtype=torch.uint8), (0, 0, 1, 0))
    counts = _rows(running, words.beyond) - _rows(running, words.first)
    for edge_word in torch.cat([words.head, words.tail], -1).unbind(-1):
        counts += edge_word[..., None] == wanted
    # A reference's second "very" is matched only by a span that has two.
    shared = _per_reference(batch, counts > batch["reference_repeats"][:, None].clamp_max(255).byte())
    total = words.length()[..., None] + batch["reference_lengths"][:, None]
    return _or_abstaining(batch, spans, (2 * shared / total.clamp_min(1)).amax(-1))


def exact_match(batch: Batch, spans: Tensor) -> Tensor:
    words = _words(batch, spans)
    position = batch["reference_position"][:, None].expand(-1, spans.shape[1], -1)
    in_middle = position - words.head_length()[..., None]
    in_tail = in_middle - (words.beyond - words.first)[..., None]
    middle = _at(batch["scored_word"], (words.first[..., None] + in_middle).flatten(1)).view_as(position)
    found = _at(words.head, position).where(in_middle < 0, middle.where(in_tail < 0, _at(words.tail, in_tail)))
    matched = _per_reference(batch, found == batch["reference_word"][:, None])
    wanted = batch["reference_lengths"][:, None]
    return _or_abstaining(batch, spans, ((matched == wanted) & (words.length()[..., None] == wanted)).any(-1).float())


def _or_abstaining(batch: Batch, spans: Tensor, scores: Tensor) -> Tensor:
    """Only abstaining is right for an unanswerable question.

    The official scorer would also accept an empty span or "the".
    """
    abstained = (spans == 0).all(-1) & (batch["context_to"][:, :1] == 0)
    unanswerable = batch["unanswerable"][:, None]
    return (abstained & unanswerable).to(scores.dtype).where(abstained | unanswerable, scores)


def _words(batch: Batch, spans: Tensor) -> _Words:
    start, end = spans.unbind(-1)
    answered = end >= start
    to_chunk_end, into_chunk = _at(batch["context_after"], start), _at(batch["context_before"], end)
    crosses = answered & (end - start > to_chunk_end)
    head = _at(batch["context_fragment"], start) + to_chunk_end.minimum(end - start)
    tail = _at(batch["context_fragment"], end - into_chunk) + into_chunk
    beyond = _at(batch["context_middle_to"], end) * answered
    first = _at(batch["context_middle_from"], start).minimum(beyond)
    return _Words(batch["fragments"][head * answered], batch["fragments"][tail * crosses], first, beyond)


def _per_reference(batch: Batch, hits: Tensor) -> Tensor:
    """Count how many of each reference's slots are hit, from hits [B, A, S] to [B, A, reference]."""
    references = torch.arange(batch["reference_lengths"].shape[1], device=hits.device)
    owned = (batch["reference_owner"][..., None] == references) & batch["reference_mask"][..., None]
    return hits.float() @ owned.float()


def _at(values: Tensor, index: Tensor) -> Tensor:
    """A gather over the last axis, for indices that are out of range only where the result is not used."""
    return values.gather(-1, index.clamp(0, values.shape[-1] - 1))


def _rows(table: Tensor, index: Tensor) -> Tensor:
    return table[torch.arange(len(table), device=table.device)[:, None], index]
