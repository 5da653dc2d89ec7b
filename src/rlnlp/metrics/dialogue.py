"""Diversity and repetition of replies, and the rules that end a simulated conversation (Li et al. 2016)."""

__lazy_modules__ = ["regex"]

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import combinations, pairwise
from statistics import fmean
from typing import Any

import regex  # `re` cannot match Unicode scripts or combining marks

from rlnlp.metrics.rouge_scores import UNSPACED_SCRIPTS

MAX_OVERLAP = 0.8
MAX_UTTERANCES = 8  # in a simulated conversation, the opening included
STOP_REASONS = ("dull", "repeated", "empty", "cap")

_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*")
_PLAIN_APOSTROPHES = str.maketrans("’‘ʼ", "'''")


def words(text: str) -> list[str]:
    """The lower-cased words, without punctuation. Contractions stay whole.

    In scripts that are written without spaces, each character is a word.
    """
    text = text.lower()
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _word_in_any_script().findall(unicodedata.normalize("NFC", text).translate(_PLAIN_APOSTROPHES))


def distinct(replies: Iterable[str], n: int) -> float:
    """Distinct-n: the number of different n-grams in all replies, divided by the number of words for every `n`."""
    ngrams: set[tuple[str, ...]] = set()
    total = 0
    for reply in map(words, replies):
        ngrams.update(tuple(reply[start : start + n]) for start in range(len(reply) - n + 1))
        total += len(reply)
    return len(ngrams) / max(total, 1)


def repetition(replies: Iterable[str]) -> float:
    """The share of all bigrams that had occurred earlier in their own reply."""
    repeated = total = 0
    for reply in replies:
        bigrams = list(pairwise(words(reply)))
        repeated += len(bigrams) - len(set(bigrams))
        total += len(bigrams)
    return repeated / max(total, 1)


def overlap(a: str, b: str) -> float:
    """The words that two turns share, counted with repeats, as a share of the longer turn."""
    first, second = Counter(words(a)), Counter(words(b))
    return (first & second).total() / max(first.total(), second.total(), 1)


def echo(messages: Sequence[str], replies: Sequence[str]) -> float:
    """The share of the replies' words that also occur in their messages, counted with repeats."""
    pairs = [(Counter(words(message)), Counter(words(reply))) for message, reply in zip(messages, replies, strict=True)]
    reply_words = sum(reply.total() for _, reply in pairs)
    return sum((message & reply).total() for message, reply in pairs) / max(1, reply_words)


def parroting(conversations: Iterable[Sequence[str]]) -> float:
    """The share of replies that copy the turn that they answer. No stopping rule catches such a reply."""
    return fmean(overlap(*pair) > MAX_OVERLAP for turns in conversations for pair in pairwise(turns))


def has_repeat(turns: Sequence[str]) -> bool:
    """Whether any turn nearly repeats an earlier one, by either speaker. The paper's stopping rule misses most."""
    return any(overlap(*pair) > MAX_OVERLAP for pair in combinations(turns, 2))


def commonest(conversations: Sequence[Sequence[str]]) -> float:
    """The share of the conversations that contain the reply which the most of them contain."""
    counts = Counter(said for turns in conversations for said in {tuple(words(turn)) for turn in turns[1:]})
    return max(counts.values()) / len(conversations)


def conversation_scores(conversations: Sequence[Sequence[str]]) -> dict[str, float]:
    """Scores of all the turns after the openings."""
    messages, replies = zip(*(pair for turns in conversations for pair in pairwise(turns)), strict=True)
    return {
        "repeats": 100 * fmean(map(has_repeat, conversations)),
        "commonest": 100 * commonest(conversations),
        "echo": 100 * echo(messages, replies),
        "length": fmean(len(words(reply)) for reply in replies),
        "parroting": 100 * parroting(conversations),
    }


def reply_scores(replies: Sequence[str], dull: Sequence[str]) -> dict[str, float]:
    """Scores of one reply to each message."""
    phrases = {tuple(words(phrase)) for phrase in dull}
    return {
        "distinct_1": distinct(replies, 1),
        "distinct_2": distinct(replies, 2),
        "dull_rate": 100 * fmean(tuple(words(reply)) in phrases for reply in replies),
        "repetition": 100 * repetition(replies),
    }


def first_stop(turns: Sequence[str], dull: Collection[tuple[str, ...]]) -> tuple[int, str]:
    """The number of replies before the one that ends the conversation by the paper's rule, and the reason."""
    for count in range(len(turns) - 1):
        if reason := stop_reason(turns[: count + 2], dull):
            return count, reason
    return len(turns) - 1, "cap"


def stop_reason(turns: Sequence[str], dull: Collection[tuple[str, ...]]) -> str | None:
    """The reason that the last turn ends the conversation, or None. `dull` holds the `words` of each dull phrase."""
    said = tuple(words(turns[-1]))
    if not said:
        return "empty"
    if said in dull:
        return "dull"
    if len(turns) > 2 and overlap(turns[-1], turns[-3]) > MAX_OVERLAP:
        return "repeated"
    return None


@cache
def _word_in_any_script() -> Any:
    """Unlike ROUGE's, these words keep their accents and apostrophes."""
    scripts = "".join(rf"\p{{Script={name}}}" for name in UNSPACED_SCRIPTS) + "ー"
    unspaced = rf"[[\p{{L}}\p{{N}}]&&[{scripts}]]\p{{M}}*"
    spaced = rf"(?:[[\p{{L}}\p{{N}}]--[{scripts}]]\p{{M}}*)+"
    return regex.compile(rf"{unspaced}|{spaced}(?:'{spaced})*", regex.VERSION1)
