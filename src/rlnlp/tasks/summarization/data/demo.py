"""Demo data: invented news, small enough to learn in seconds and hard enough to tell methods apart.

An article mixes a few events with small talk, and its summary paraphrases two or three of the events. Some events
are told twice, so the sentences that score best one by one need not make the best extract. Some are left out of the
summary by chance, so no model can reach the oracle.
"""

import random
from typing import NamedTuple

from rlnlp.tasks.summarization.data.reader import Article

MIN_SENTENCES, MAX_SENTENCES = 8, 16
REPEATED_SHARE = 0.45
LEFT_OUT_SHARE = 0.6  # of articles, which then tell one more event than their summary does


class _Event(NamedTuple):
    """Templates for a report, for its retelling and for the summary, and the words that can fill them."""

    report: str
    retelling: str
    highlight: str
    qualities: str
    things: str


_TOWNS = "Velm Ostrin Drummel Tarsk Arnby Quillon Hesket Marrow Lunde Pellam Sorrel Ketch"
_PEOPLE = "Abri Belko Cazia Dovan Elsu Farro Gilda Ilvo Jorna Nesta Orlo Runa Sabo Tovi"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_NUMBERS = "three four five six seven eight nine ten twelve twenty forty sixty"
_EVENTS = (
    _Event(
        "A fire destroyed the {thing} in {town} on {day}, injuring {number} workers.",
        "Again, {number} workers were hurt when fire destroyed the {thing}.",
        "Fire destroys {thing}, injuring {number} workers",
        "old wooden northern derelict",
        "mill bakery warehouse theatre",
    ),
    _Event(
        "The council approved {number} million crowns for a {thing} after a long debate.",
        "As noted, a {thing} will get the {number} million crowns that were approved.",
        "Council approves {number} million crowns for {thing}",
        "new larger public modern",
        "library harbour clinic school",
    ),
    _Event(
        "Police arrested {person} on {day} for stealing {number} {thing}.",
        "Officers repeated that {person} was arrested for stealing {thing}.",
        "{person} is arrested for stealing {number} {thing}",
        "rare silver antique painted",
        "clocks coins violins vases",
    ),
    _Event(
        "Floods closed the {thing} and forced {number} families to leave {town}.",
        "To recap, floods forced {number} families out and closed the {thing}.",
        "Floods close {thing} and force {number} families away",
        "main coastal upper eastern",
        "bridge road tunnel railway",
    ),
    _Event(
        "{person} won the {thing} title by {number} points on {day}.",
        "Judges confirmed that the {thing} title was won by {number} points.",
        "{person} wins {thing} title by {number} points",
        "national junior regional winter",
        "chess rowing archery fencing",
    ),
    _Event(
        "Scientists discovered {number} {thing} buried beneath a field near {town}.",
        "The scientists stressed that the {thing} they discovered were buried deep.",
        "Scientists discover {number} buried {thing}",
        "ancient giant bronze carved",
        "statues boats bells tablets",
    ),
    _Event(
        "Mayor {person} resigned on {day} over a scandal about {thing}.",
        "Aides agreed that the scandal about {thing} is why the mayor resigned.",
        "Mayor {person} resigns in scandal over {thing}",
        "missing forged secret unpaid",
        "permits loans ballots invoices",
    ),
    _Event(
        "Staff at the {thing} began a strike for {number} days to demand higher wages.",
        "Unions restated that the strike for higher wages affects the {thing}.",
        "Staff strike at {thing} for higher wages",
        "central municipal busiest oldest",
        "airport brewery quarry laundry",
    ),
)
_SMALL_TALK = (
    "{town} is a quiet place with about {number} shops.",
    "The weather on {day} was mild and mostly dry.",
    "{person} declined to comment when reached by telephone.",
    "Visitors often come to {town} for its weekly market.",
    "More details are expected by {day}.",
    "{person} has lived nearby for {number} years.",
    "Few people in {town} seemed surprised.",
    "Our reporter {person} contributed to this story.",
    "Buses ran as usual throughout {day}.",
    "Some readers may remember a fire drill held long ago.",
    "The council keeps its minutes in a back office.",
    "Police sometimes stroll through the park at noon.",
    "A neighbour called {person} was walking a dog at the time.",
    "Photographs will appear in the {day} edition.",
    "Nobody could say what might happen next.",
    "Local cafes served tea to {number} curious onlookers.",
)


def demo_articles(count: int, seed: int) -> list[Article]:
    """Make `count` articles. A larger count extends a smaller one."""
    rng = random.Random(f"summarization-{seed}")
    return [_article(rng, f"demo-{seed}-{number}") for number in range(1, count + 1)]


def _article(rng: random.Random, identifier: str) -> Article:
    town = rng.choice(_TOWNS.split())
    summarised = rng.choice((2, 3, 3))
    sentences, highlights = [], []
    for event in rng.sample(_EVENTS, summarised + (rng.random() < LEFT_OUT_SHARE)):
        thing = f"{rng.choice(event.qualities.split())} {rng.choice(event.things.split())}"
        details = _details(rng, town) | {"thing": thing}
        sentences.append(event.report.format(**details))
        if rng.random() < REPEATED_SHARE:
            sentences.append(event.retelling.format(**details))
        highlights.append(event.highlight.format(**details))
    length = rng.randint(max(MIN_SENTENCES, len(sentences) + 2), MAX_SENTENCES)
    sentences += [line.format(**_details(rng, town)) for line in rng.sample(_SMALL_TALK, length - len(sentences))]
    rng.shuffle(sentences)
    return Article(identifier, tuple(sentences), tuple(highlights[:summarised]))


def _details(rng: random.Random, town: str) -> dict[str, str]:
    choices = {"person": _PEOPLE, "day": _DAYS, "number": _NUMBERS}
    return {"town": town} | {name: rng.choice(words.split()) for name, words in choices.items()}
