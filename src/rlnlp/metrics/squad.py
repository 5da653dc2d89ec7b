"""Answer overlap as SQuAD defines it. Each score is the best over the references, and 0 when there are none."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable

_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)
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
    """As in the 2.0 scorer: references without words are dropped, and with none left the right answer is empty."""
    return squad_exact_match(prediction, _with_words(references) or "")


def squad_v2_f1(prediction: str, references: str | Iterable[str]) -> float:
    answers = _with_words(references)
    return squad_f1(prediction, answers) if answers else squad_exact_match(prediction, "")


def scored_characters(text: str) -> list[str]:
    """The lower-cased characters other than spaces and punctuation."""
    kept = text.lower().translate(_DELETE_PUNCTUATION)
    return [one for one in kept if not (one.isspace() or unicodedata.category(one).startswith("P"))]


def character_exact_match(prediction: str, references: str | Iterable[str]) -> float:
    """1 if the characters that `character_f1` counts are a reference's, in order."""
    return float(_characters(prediction) in map(_characters, _each(references)))


def character_f1(prediction: str, references: str | Iterable[str]) -> float:
    """F1 over normalised characters other than spaces and punctuation, for scripts written without spaces."""
    return _best_f1(_characters(prediction), map(_characters, _each(references)))


def _each(references: str | Iterable[str]) -> Iterable[str]:
    return [references] if isinstance(references, str) else references


def _characters(text: str) -> list[str]:
    return scored_characters("".join(normalized_words(text)))


def _with_words(references: str | Iterable[str]) -> list[str]:
    return [reference for reference in _each(references) if normalized_words(reference)]


def _best_f1(predicted: list[str], references: Iterable[list[str]]) -> float:
    if not predicted:
        return 0.0
    counts = Counter(predicted)
    scores = (2 * (counts & Counter(gold)).total() / (len(predicted) + len(gold)) for gold in references)
    return max(scores, default=0.0)
