"""Scores a split by the official rules of its benchmark, which is recognised from its questions."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from rlnlp.metrics import squad
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import KOREAN, SPACED, UNSPACED, Script, script_of

# Adversarial SQuAD (Jia and Liang 2017) names a variant by its original's id, this mark and a writer.
_VARIANT_MARK = "-high-conf"


class _Score(NamedTuple):
    f1: float
    exact_match: float


def describe_rules(questions: Sequence[Question]) -> dict[str, str]:
    rules = {"name": "squad-2.0" if _has_unanswerable(questions) else "squad-1.1"}
    scripts = set(map(script_of, {question.context for question in questions}))
    if UNSPACED in scripts:
        rules["unspaced"] = "mixed-segmentation"
    if KOREAN in scripts:
        rules["korean"] = "by-character"
    return rules | ({"variants": "worst"} if _has_variants(questions) else {})


def official_scores(answers: Sequence[str], questions: Sequence[Question]) -> dict[str, float]:
    """Return percentages. `f1` and `exact_match` are always the figures that the benchmark's authors would report."""
    version_two, script = _has_unanswerable(questions), cache(script_of)
    scored = [
        (question, _score(answer, question, version_two, script(question.context)))
        for answer, question in zip(answers, questions, strict=True)
    ]
    others: dict[str, float] = {}
    if _has_variants(questions):
        originals = [score for question, score in scored if _VARIANT_MARK not in question.id]
        others |= _means(originals, "original_f1", "original_exact_match")
        scored = _worst_variants(scored)
    if version_two:
        for name, unanswerable in {"HasAns": False, "NoAns": True}.items():
            group = [score for question, score in scored if question.unanswerable == unanswerable]
            others |= _means(group, f"{name}_f1", f"{name}_exact")
    return _means([score for _, score in scored], *_Score._fields) | others


def _score(answer: str, question: Question, version_two: bool, script: Script) -> _Score:
    measures = (script.f1, script.exact_match)
    if version_two and (script is SPACED or question.unanswerable):
        measures = (squad.squad_v2_f1, squad.squad_v2_exact_match)
    return _Score(*(measure(answer, question.references) for measure in measures))


def _worst_variants(scored: list[tuple[Question, _Score]]) -> list[tuple[Question, _Score]]:
    """Keep each question's first variant with the lowest F1. The original counts only if it has no variant."""
    families = defaultdict(list)
    for question, score in scored:
        families[question.id.partition(_VARIANT_MARK)[0]].append((question, score))
    return [min(family, key=lambda one: (_VARIANT_MARK not in one[0].id, one[1].f1)) for family in families.values()]


def _means(scores: list[_Score], *names: str) -> dict[str, float]:
    return {name: 100 * fmean(column) for name, column in zip(names, zip(*scores, strict=True), strict=False)}


def _has_unanswerable(questions: Sequence[Question]) -> bool:
    return any(question.unanswerable for question in questions)


def _has_variants(questions: Sequence[Question]) -> bool:
    return any(_VARIANT_MARK in question.id for question in questions)
