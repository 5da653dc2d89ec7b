"""Answer overlap as SQuAD 1.1 defines it. Each score is the best over the references, and 0 when there are none."""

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


def character_f1(prediction: str, references: str | Iterable[str]) -> float:
    """F1 over normalised characters other than spaces and punctuation, for scripts written without spaces."""
    return _best_f1(_characters(prediction), map(_characters, _each(references)))


def _each(references: str | Iterable[str]) -> Iterable[str]:
    return [references] if isinstance(references, str) else references


def _characters(text: str) -> list[str]:
    joined = "".join(normalized_words(text))
    return [character for character in joined if not unicodedata.category(character).startswith("P")]


def _best_f1(predicted: list[str], references: Iterable[list[str]]) -> float:
    if not predicted:
        return 0.0
    counts = Counter(predicted)
    scores = (2 * (counts & Counter(gold)).total() / (len(predicted) + len(gold)) for gold in references)
    return max(scores, default=0.0)
