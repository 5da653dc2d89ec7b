"""ROUGE as the `rouge-score` package computes it, with tokenisers that also serve languages other than English."""

__lazy_modules__ = ["regex"]

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from string import ascii_lowercase, digits
from typing import Any, Literal, NamedTuple

import regex  # `re` cannot match Unicode scripts or combining marks

type Tokenizer = Literal["english", "unicode"]
type TokenizerChoice = Literal["auto", "english", "unicode"]

ROUGE_TYPES = ("rouge1", "rouge2", "rougeLsum")

_SPACE_OUT = bytes(byte if chr(byte) in ascii_lowercase + digits else ord(" ") for byte in range(256))
# These ranges hold only Latin letters, punctuation and currency signs, so text within them can take the fast path.
_MAYBE_ANOTHER_SCRIPT = re.compile(r"[^\x00-\u02af\u2000-\u20cf]")
_BEYOND_ASCII_LETTER = re.compile(r"[^\x00-\x7f\W]")
_WORD = re.compile(r"\w+")
# These are rare in other languages, unlike "a", "in", "is", "of" and "was".
_ENGLISH_WORDS = {"the", "and", "with", "that", "this", "from", "were", "they", "their", "which", "his", "she", "it"}
UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")


def rouge(
    prediction_sentences: str | Sequence[str],
    reference_sentences: str | Sequence[str],
    tokenizer: TokenizerChoice = "auto",
) -> dict[str, float]:
    """Stemmed F1 of ROUGE-1, ROUGE-2 and summary-level ROUGE-L. A bare string holds one sentence a line."""
    prediction, reference = _one_per_line(prediction_sentences), _one_per_line(reference_sentences)
    scores = _scorer(choose_tokenizer(tokenizer, (prediction, reference))).score(reference, prediction)
    return {name: float(scores[name].fmeasure) for name in ROUGE_TYPES}


def rouge_l(
    prediction_sentences: str | Sequence[str],
    reference_sentences: str | Sequence[str],
    tokenizer: TokenizerChoice = "auto",
) -> float:
    """Stemmed F1 of plain ROUGE-L, for which each text is one sequence. It is `rouge-score`'s `rougeL`, but quicker."""
    texts = _one_per_line(prediction_sentences), _one_per_line(reference_sentences)
    prediction, reference = map(_Stems(choose_tokenizer(tokenizer, texts)).tokenize, texts)
    return 2 * _longest_common_subsequence(prediction, reference) / max(1, len(prediction) + len(reference))


def choose_tokenizer(choice: TokenizerChoice, texts: Iterable[str]) -> Tokenizer:
    """Resolve `auto` for these texts.

    It is `unicode` if words with letters beyond a-z, not counting names, outnumber the commonest English words.
    """
    if choice != "auto":
        return choice
    text = " ".join(texts)
    if text.isascii() or not _BEYOND_ASCII_LETTER.search(text := unicodedata.normalize("NFC", text)):
        return "english"
    words = _WORD.findall(text)
    has_names = any(map(str.islower, words))  # if every word is capitalised, capitals do not mark names
    foreign = sum(not word.isascii() and not (has_names and word.istitle()) for word in words)
    return "unicode" if foreign > sum(word.lower() in _ENGLISH_WORDS for word in words) else "english"


def rouge_words(text: str, tokenizer: Tokenizer = "english") -> list[str]:
    """Lower-cased, unstemmed tokens.

    `english` keeps only a-z and 0-9 of Latin text, as `rouge-score` does, and `unicode` keeps accented letters too.
    Other scripts give words with their combining marks, or single characters if they are written without spaces.
    """
    text = text.lower()
    if not text.isascii():
        if tokenizer == "unicode":
            return _word_in_any_script(tokenizer).findall(unicodedata.normalize("NFC", text))
        if _MAYBE_ANOTHER_SCRIPT.search(text):
            return _word_in_any_script(tokenizer).findall(text)
    return text.encode("ascii", "replace").translate(_SPACE_OUT).decode().split()


@lru_cache(maxsize=2**20)
def stem(word: str) -> str:
    """The Porter stem of a token. As in `rouge-score`, tokens of up to three characters stay whole."""
    return _stemmer().stem(word) if len(word) > 3 else word


class _Stems(NamedTuple):
    tokenizer: Tokenizer

    def tokenize(self, text: str) -> list[str]:
        return [stem(word) for word in rouge_words(text, self.tokenizer)]


def _longest_common_subsequence(first: list[str], second: list[str]) -> int:
    """The length of the longest common subsequence, by the bit-parallel algorithm.

    Each row of the usual table is one integer, with a zero bit wherever the row's value increases.
    """
    places: defaultdict[str, int] = defaultdict(int)
    for place, word in enumerate(second):
        places[word] |= 1 << place
    row = ones = (1 << len(second)) - 1
    for word in first:
        matches = row & places[word]
        row = ((row + matches) | (row - matches)) & ones
    return len(second) - row.bit_count()


def _one_per_line(sentences: str | Sequence[str]) -> str:
    if isinstance(sentences, str):
        return sentences
    return "\n".join(sentence.replace("\n", " ") for sentence in sentences)


@cache
def _scorer(tokenizer: Tokenizer) -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    return RougeScorer(list(ROUGE_TYPES), tokenizer=_Stems(tokenizer))


@cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer()


@cache
def _word_in_any_script(tokenizer: Tokenizer) -> Any:
    scripts = "".join(rf"\p{{Script={name}}}" for name in UNSPACED_SCRIPTS)
    # Unicode assigns the Japanese long-vowel sign to no particular script.
    unspaced = rf"[[\p{{L}}\p{{N}}]&&[{scripts}ー]]"
    spaced = rf"[[\p{{L}}\p{{N}}]--[{scripts}\p{{Script=Latin}}\p{{Script=Common}}]]"
    letter = r"\p{Script=Latin}0-9\uff10-\uff19"  # with the full-width digits
    latin = rf"[{letter}][{letter}\p{{M}}]*" if tokenizer == "unicode" else "[a-z0-9]+"
    return regex.compile(rf"{latin}|{unspaced}\p{{M}}*|{spaced}[{spaced}\p{{M}}]*", regex.VERSION1)
