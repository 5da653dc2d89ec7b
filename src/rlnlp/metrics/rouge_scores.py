"""ROUGE as the `rouge-score` package computes it, with a tokeniser that also keeps scripts other than Latin."""

__lazy_modules__ = ["regex"]

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from string import ascii_lowercase, digits
from typing import Any

import regex  # the standard library knows neither scripts nor marks

ROUGE_TYPES = ("rouge1", "rouge2", "rougeLsum")

_SPACE_OUT = bytes(byte if chr(byte) in ascii_lowercase + digits else ord(" ") for byte in range(256))
# These ranges hold only Latin letters, punctuation and currency signs, so text within them can take the fast path.
_MAYBE_ANOTHER_SCRIPT = re.compile(r"[^\x00-\u02af\u2000-\u20cf]")
UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")


def rouge(prediction_sentences: str | Sequence[str], reference_sentences: str | Sequence[str]) -> dict[str, float]:
    """Stemmed F1 of ROUGE-1, ROUGE-2 and summary-level ROUGE-L. A bare string holds one sentence a line."""
    scores = _scorer().score(target=_one_per_line(reference_sentences), prediction=_one_per_line(prediction_sentences))
    return {name: float(scores[name].fmeasure) for name in ROUGE_TYPES}


def rouge_words(text: str) -> list[str]:
    """Lower-cased, unstemmed tokens.

    Of Latin text only a-z and 0-9 survive, as in `rouge-score`. Other scripts give words with their combining marks,
    or single characters if they are written without spaces.
    """
    text = text.lower()
    if not text.isascii() and _MAYBE_ANOTHER_SCRIPT.search(text):
        return _word_in_any_script().findall(text)
    return text.encode("ascii", "replace").translate(_SPACE_OUT).decode().split()


@lru_cache(maxsize=2**20)
def stem(word: str) -> str:
    """The Porter stem of a token. As in `rouge-score`, tokens of up to three characters stay whole."""
    return _stemmer().stem(word) if len(word) > 3 else word


class _Tokenizer:
    def tokenize(self, text: str) -> list[str]:
        return [stem(word) for word in rouge_words(text)]


def _one_per_line(sentences: str | Sequence[str]) -> str:
    if isinstance(sentences, str):
        return sentences
    return "\n".join(sentence.replace("\n", " ") for sentence in sentences)


@cache
def _scorer() -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(list(ROUGE_TYPES), tokenizer=_Tokenizer())


@cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer()


@cache
def _word_in_any_script() -> Any:
    scripts = "".join(rf"\p{{Script={name}}}" for name in UNSPACED_SCRIPTS)
    # Unicode files the Japanese long-vowel sign under no script.
    unspaced = rf"[[\p{{L}}\p{{N}}]&&[{scripts}ー]]"
    spaced = rf"[[\p{{L}}\p{{N}}]--[{scripts}\p{{Script=Latin}}\p{{Script=Common}}]]"
    return regex.compile(rf"[a-z0-9]+|{unspaced}\p{{M}}*|{spaced}[{spaced}\p{{M}}]*", regex.VERSION1)
