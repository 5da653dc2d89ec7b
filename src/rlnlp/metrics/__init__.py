"""Scores for text, each from 0 to 1. Nothing here needs torch."""

from rlnlp.metrics.rouge_scores import rouge, rouge_l, rouge_words, stem
from rlnlp.metrics.squad import character_f1, normalized_words, squad_exact_match, squad_f1

__all__ = [
    "character_f1",
    "normalized_words",
    "rouge",
    "rouge_l",
    "rouge_words",
    "squad_exact_match",
    "squad_f1",
    "stem",
]
