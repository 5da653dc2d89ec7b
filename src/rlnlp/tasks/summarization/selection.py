"""Trigram blocking, which picks an extract whose sentences do not repeat each other."""

from collections.abc import Sequence
from itertools import combinations

import torch
from torch import Tensor

from rlnlp.core import Policy, SubsetPolicy
from rlnlp.metrics.rouge_scores import Tokenizer, TokenizerChoice, rouge_words
from rlnlp.tasks.summarization.data.reader import Article


def without_repeated_trigrams(
    policy: Policy, articles: Sequence[Article], max_sentences: int, choice: TokenizerChoice = "auto"
) -> Tensor:
    """Return the best extract [B, 1, m] in which no two sentences share a trigram (Liu and Lapata 2019)."""
    trigrams = [_trigrams(article.sentences[:max_sentences], article.tokenizer(choice)) for article in articles]
    if isinstance(policy, SubsetPolicy):
        orders = policy.logits.where(policy.mask, -torch.inf).argsort(dim=1, descending=True, stable=True).tolist()
        extracts = [_take_in_turn(order, own, policy.size) for order, own in zip(orders, trigrams, strict=True)]
        return torch.tensor(extracts, device=policy.logits.device)[:, None]
    table = policy.table()
    ranked = table.score(table.logits.argsort(dim=1, descending=True, stable=True)[..., None]).outcomes
    extracts = [
        next(row for row in rows if _is_fresh(row, own)) for rows, own in zip(ranked.tolist(), trigrams, strict=True)
    ]
    return torch.tensor(extracts, device=ranked.device)[:, None]


def _take_in_turn(order: list[int], trigrams: list[set], size: int) -> list[int]:
    taken: list[int] = []
    for sentence in order[: len(trigrams)]:
        if len(taken) < size and _is_fresh([*taken, sentence], trigrams):
            taken.append(sentence)
    return taken + [-1] * (size - len(taken))


def _is_fresh(extract: list[int], trigrams: list[set]) -> bool:
    return all(a.isdisjoint(b) for a, b in combinations([trigrams[number] for number in extract if number >= 0], 2))


def _trigrams(sentences: Sequence[str], tokenizer: Tokenizer) -> list[set]:
    rows = (rouge_words(sentence, tokenizer) for sentence in sentences)
    return [set(zip(words, words[1:], words[2:], strict=False)) for words in rows]
