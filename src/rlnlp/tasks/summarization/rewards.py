"""Computes the ROUGE of many extracts at once on the device, from the counts in overlap.py.

Extracts [B, A, m] hold sentence indices in any order, padded with -1, and are scored in document order. S counts the
slots, which are the references' words.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from rlnlp.core import Reward
from rlnlp.core.subsets import list_subsets, take_items
from rlnlp.data.corpus import Batch

SHORTLIST = 10  # the p of the supervised labels and of the oracle


class _Extracts:
    def __init__(self, batch: Batch, extracts: Tensor) -> None:
        lengths, firsts, lasts = batch["sentence_words"].unbind(-1)
        sizes = take_items(lengths, extracts)
        # A sentence without words is dropped, so that its neighbours join.
        extracts = extracts.where(sizes > 0, -1).sort(-1).values
        self.length = sizes.sum(-1)
        self.real = batch["slot_mask"][:, None]
        self.reference_ends = batch["reference_ends"][:, None]
        self.word, self.next_word, self.repeats, self.bigram_repeats = batch["slots"].int()[:, None].unbind(-1)
        self.joins = take_items(lasts, extracts[..., :-1]).int(), take_items(firsts, extracts[..., 1:]).int()
        self.unigrams, self.bigrams, self.on_subsequence = _sum_counts(batch, extracts).unbind(2)

    @property
    def rouge1(self) -> Tensor:
        # A reference's second "the" is matched only by an extract that has two.
        return self._f1(self.unigrams > self.repeats, 0)

    @property
    def rouge2(self) -> Tensor:
        counts = self.bigrams
        for last, first in zip(*(side.unbind(-1) for side in self.joins), strict=True):
            counts = counts + ((last[..., None] == self.word) & (first[..., None] == self.next_word))
        return self._f1(counts > self.bigram_repeats, 1)

    @property
    def rouge_lsum(self) -> Tensor:
        """Use the union of the common subsequences, counting a word no more often than the extract has it."""
        hit = self.on_subsequence > 0
        before = hit.cumsum(-1, dtype=torch.int32) - hit.int()
        first_of_word = torch.arange(hit.shape[-1], device=hit.device) - self.repeats
        earlier_hits = before - before.gather(-1, first_of_word.expand_as(hit))
        return self._f1(hit & (earlier_hits < self.unigrams), 0)

    def _f1(self, hits: Tensor, fewer: int) -> Tensor:
        """Return the best F1 over the references. `fewer` is the number of a text's words minus that of its n-grams."""
        ends = self.reference_ends
        if ends.shape[-1] == 1:
            counts, lengths = (hits & self.real).sum(-1, keepdim=True), ends
        else:
            so_far = F.pad(hits.cumsum(-1), (1, 0)).take_along_dim(ends, -1)
            counts, lengths = (F.pad(total, (1, 0)).diff() for total in (so_far, ends))
        return (2 * counts / (self.length[..., None] + lengths - 2 * fewer).clamp_min(1)).amax(-1)


def _sum_counts(batch: Batch, extracts: Tensor) -> Tensor:
    """Return each slot's three counts, summed over the extract's sentences, as [B, A, 3, S]."""
    (rows, sentences), slots = batch["sentence_mask"].shape, batch["slot_mask"].shape[1]
    # Row 0 of each article stays empty, for -1. Padding among the matches adds its zeros to row 1.
    sentence, slot = batch["matches"][..., :2].long().unbind(-1)
    places = ((sentence + 1) * 3 * slots + slot)[..., None] + torch.arange(3, device=slot.device) * slots
    table = torch.zeros(rows, (sentences + 1) * 3 * slots, dtype=torch.int32, device=slot.device)
    table = table.scatter_add_(1, places.flatten(1), batch["matches"][..., 2:].flatten(1).int()).view(-1, 3 * slots)
    chosen = extracts + 1 + torch.arange(rows, device=slot.device)[:, None, None] * (sentences + 1)
    parts = [table.index_select(0, column.flatten()) for column in chosen.unbind(-1)]
    return sum(parts[1:], parts[0]).view(*extracts.shape[:2], 3, slots)


def rouge(batch: Batch, extracts: Tensor) -> Tensor:
    scores = _Extracts(batch, extracts)
    return (scores.rouge1 + scores.rouge2 + scores.rouge_lsum) / 3


REWARDS: dict[str, Callable[[Batch, Tensor], Tensor]] = {
    "rouge": rouge,
    "rouge1": lambda batch, extracts: _Extracts(batch, extracts).rouge1,
    "rouge2": lambda batch, extracts: _Extracts(batch, extracts).rouge2,
    "rougeLsum": lambda batch, extracts: _Extracts(batch, extracts).rouge_lsum,
}


def find_candidates(batch: Batch, reward: Reward, p: int, m: int, k: int) -> dict[str, Tensor]:
    """Return the `best_sentences` [B, p] and the `candidates` [B, k, m].

    The sentences are scored one by one, and the candidates are their best subsets of up to m. Ties go to earlier
    sentences and smaller subsets. An article with fewer than k subsets repeats its best.
    """
    mask = batch["sentence_mask"]
    singles = torch.arange(mask.shape[1], device=mask.device).where(mask, -1)[..., None]
    best_sentences = _best(singles, reward(singles), mask, p)[..., 0]
    places, allowed = list_subsets(best_sentences >= 0, range(1, m + 1))
    subsets = take_items(best_sentences, places, absent=-1)
    candidates = _best(subsets, reward(subsets), allowed, k)
    candidates = candidates.where((candidates >= 0).any(-1, keepdim=True), candidates[:, :1])
    return {"best_sentences": best_sentences, "candidates": candidates}


def _best(extracts: Tensor, rewards: Tensor, allowed: Tensor, count: int) -> Tensor:
    """Return the best extracts [B, count, m] in order. They are empty where too few are allowed."""
    order = rewards.where(allowed, -torch.inf).argsort(dim=1, descending=True, stable=True)[:, :count]
    best = extracts.where(allowed[..., None], -1).take_along_dim(order[..., None], 1)
    return F.pad(best, (0, 0, 0, count - best.shape[1]), value=-1)
