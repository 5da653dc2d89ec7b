"""Turns raters' answers into wins, losses and ties of the first run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rlnlp.rating.key import Key
from rlnlp.rating.layout import TIE
from rlnlp.rating.reading import Rating

WIN, LOSE = "win", "lose"
OUTCOMES = (WIN, LOSE, TIE)


class Tally(NamedTuple):
    """One question's outcomes, one for each pair that has an answer."""

    outcomes: Counter[str]
    answers: int
    without_majority: int


def tally(question: str, ratings: Sequence[Rating], key: Key) -> Tally:
    """Raters of one pair are not independent, so they vote, and the pair counts once."""
    votes_by_pair: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for rating in ratings:
        if answer := rating.answers.get(question):
            votes_by_pair[rating.pair][_outcome(answer, key.pairs[rating.pair].first_run_side)] += 1
    majorities = [_majority(votes) for votes in votes_by_pair.values()]
    return Tally(
        outcomes=Counter(majority or TIE for majority in majorities),
        answers=sum(votes.total() for votes in votes_by_pair.values()),
        without_majority=majorities.count(None),
    )


def _outcome(answer: str, first_run_side: str) -> str:
    if answer == TIE:
        return TIE
    return WIN if answer == first_run_side else LOSE


def _majority(votes: Counter[str]) -> str | None:
    outcome, count = votes.most_common(1)[0]
    return outcome if count > votes.total() / 2 else None
