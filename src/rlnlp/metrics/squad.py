"""Answer overlap as SQuAD defines it. Each score is the best over the references, and 0 when there are none."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
UNSPACED_SCRIPTS = (
    "\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
HANGUL = "\u1100-\u11ff\u3130-\u318f\uac00-\ud7af"

_SINGLE_CHARACTER = rf"(?!\d)[{UNSPACED_SCRIPTS}{HANGUL}]"
_MIXED_WORD = re.compile(rf"{_SINGLE_CHARACTER}|(?:(?!{_SINGLE_CHARACTER})\S)+")
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_DELETE_KORQUAD_MARKS = str.maketrans("", "", f"{string.punctuation}《》〈〉‘’")
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def normalized_words(text: str) -> list[str]:
    """Lower-case, delete ASCII punctuation, drop articles and split, in that order."""
    return _ARTICLE.sub(" ", text.lower().translate(_DELETE_PUNCTUATION)).split()


def squad_exact_match(prediction: str, references: str | Iterable[str]) -> float:
    """1 if the prediction equals a reference once both are normalised, else 0."""
    words = normalized_words(prediction)
    return float(any(words == normalized_words(reference) for reference in _each(references)))


def squad_f1(prediction: str, references: str | Iterable[str]) -> float:
    """F1 over normalised words. As in the 1.1 scorer, two answers that normalise to nothing score 0."""
    return _best_f1(normalized_words(prediction), map(normalized_words, _each(references)))


def squad_v2_exact_match(prediction: str, references: str | Iterable[str]) -> float:
    """Exact match as in the 2.0 scorer.

    References without words are dropped. If none is left, the right answer is the empty string.
    """
    return squad_exact_match(prediction, _with_words(references) or "")


def squad_v2_f1(prediction: str, references: str | Iterable[str]) -> float:
    answers = _with_words(references)
    return squad_f1(prediction, answers) if answers else squad_exact_match(prediction, "")


def mixed_words(text: str) -> list[str]:
    """Split text as MLQA splits Chinese.

    It is lower-cased, stripped of punctuation and split into characters, but numbers and Latin words stay whole.
    """
    kept = text.lower().translate(_DELETE_PUNCTUATION)
    return _MIXED_WORD.findall("".join(one for one in kept if not unicodedata.category(one).startswith("P")))


def character_exact_match(prediction: str, references: str | Iterable[str]) -> float:
    """1 if the prediction has the same `mixed_words` as a reference, else 0."""
    return float(mixed_words(prediction) in map(mixed_words, _each(references)))


def character_f1(prediction: str, references: str | Iterable[str]) -> float:
    """F1 for scripts written without spaces. Each of their characters is a word, as is a number or a Latin word."""
    return _best_f1(mixed_words(prediction), map(mixed_words, _each(references)))


def korquad_characters(text: str) -> list[str]:
    """The lower-cased characters that KorQuAD's F1 counts: all except spaces and some punctuation."""
    return list("".join(text.lower().translate(_DELETE_KORQUAD_MARKS).split()))


def korquad_exact_match(prediction: str, references: str | Iterable[str]) -> float:
    """1 if the `korquad_characters` equal a reference's, else 0. KorQuAD's own scorer also compares the spaces."""
    return float(korquad_characters(prediction) in map(korquad_characters, _each(references)))


def korquad_f1(prediction: str, references: str | Iterable[str]) -> float:
    return _best_f1(korquad_characters(prediction), map(korquad_characters, _each(references)))


def _each(references: str | Iterable[str]) -> Iterable[str]:
    return [references] if isinstance(references, str) else references


def _with_words(references: str | Iterable[str]) -> list[str]:
    return [reference for reference in _each(references) if normalized_words(reference)]


def _best_f1(predicted: list[str], references: Iterable[list[str]]) -> float:
    if not predicted:
        return 0.0
    counts = Counter(predicted)
    scores = (2 * (counts & Counter(gold)).total() / (len(predicted) + len(gold)) for gold in references)
    return max(scores, default=0.0)
