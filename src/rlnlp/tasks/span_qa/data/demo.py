"""Demo data: questions about invented people, small enough to learn in seconds and hard enough to tell methods apart.

A context states every one of a few topics for every one of a few people, so neither the name nor the topic alone
finds the answer. It also links people to each other, which two-hop questions have to follow.
"""

import random
import re
from typing import NamedTuple

from rlnlp.tasks.span_qa.data.reader import Question

MIN_TOKENS, MAX_TOKENS = 40, 70  # words and punctuation marks
TWO_HOP_SHARE = 0.3
LINK_SHARE = 0.1
# As in real data, some references leave out a trailing detail, so even the best guess can earn only partial credit.
TERSE_SHARE = 0.35
PEOPLE_PER_CONTEXT, TOPICS_PER_CONTEXT, LINKS_PER_CONTEXT = 3, 2, 2


class _Topic(NamedTuple):
    """Templates, and the parts of an answer: a head with an optional quality before it and a complement after it."""

    statements: tuple[str, ...]
    questions: tuple[str, ...]
    qualities: str
    heads: str
    complements: tuple[str, ...]


class _Link(NamedTuple):
    role: str
    statements: tuple[str, ...]
    question: str


class _Fact(NamedTuple):
    person: str
    about: _Topic | _Link
    answer: str
    before: str
    after: str


_NAMES = "Abri Belko Cazia Dovan Elsu Farro Gilda Hesk Ilvo Jorna Kesh Lumi Marn Nesta Orlo Pim Quill Runa Sabo Tovi"
_DEGREES = ("very", "rather", "fairly")
_OPENINGS = ("Nowadays", "Apparently", "Reportedly")
_TOPICS = (
    _Topic(
        ("{person} lives in the {answer}.", "The {answer} houses {person}.", "{person} rents the {answer} cheaply."),
        ("Where does {person} reside?", "Which building is home to {person}?"),
        "damp narrow crooked quiet tall draughty",
        "cottage tower mill cabin barn attic lighthouse villa",
        ("near Velm", "outside Ostrin", "beside Lake Arn"),
    ),
    _Topic(
        ("{person} works as the {answer}.", "The post of {answer} went to {person}.", "{person} serves as {answer}."),
        ("What is the job of {person}?", "How does {person} earn money?"),
        "busy senior junior skilled famous careful",
        "baker potter weaver clerk tailor miner printer ferryman",
        ("of Drummel", "at court", "for the guild"),
    ),
    _Topic(
        ("{person} keeps one {answer}.", "One {answer} follows {person} around.", "{person} feeds one {answer} daily."),
        ("Which animal belongs to {person}?", "What pet does {person} have?"),
        "shy lazy spotted noisy fat clever",
        "goat ferret parrot tortoise rabbit goose donkey lizard",
        ("from Tarsk", "with fleas", "with one ear"),
    ),
    _Topic(
        ("{person} eats {answer} at noon.", "Lunch for {person} is {answer}.", "{person} often cooks {answer}."),
        ("What food does {person} like?", "Which dish does {person} prefer?"),
        "salty spicy cold sweet thick sour",
        "soup porridge stew noodles dumplings rice beans pie",
        ("with onions", "on toast", "in plum sauce"),
    ),
    _Topic(
        ("{person} plays the {answer}.", "The {answer} is played by {person}.", "{person} tunes the {answer} often."),
        ("Which instrument does {person} practise?", "What does {person} make music on?"),
        "loud dusty shiny tiny cracked mellow",
        "flute harp drum fiddle horn lute banjo organ",
        ("from Tarsk", "of oak", "made of tin"),
    ),
    _Topic(
        ("{person} rides the {answer}.", "The {answer} carries {person}.", "{person} drives the {answer} to town."),
        ("How does {person} travel?", "Which vehicle does {person} use?"),
        "rusty fast slow shiny heavy wobbly",
        "cart bicycle wagon sledge tractor scooter tram van",
        ("from Velm", "without brakes", "with red wheels"),
    ),
)
_LINKS = (
    _Link("teacher", ("{answer} teaches {person}.", "{person} studies under {answer}."), "Who instructs {person}?"),
    _Link("boss", ("{answer} employs {person}.", "{person} reports to {answer}."), "Who manages {person}?"),
    _Link("doctor", ("{answer} treats {person}.", "{person} consults {answer}."), "Who cures {person}?"),
)


def demo_questions(count: int, seed: int) -> list[Question]:
    """Make `count` questions, each with its own context. A larger count extends a smaller one."""
    rng = random.Random(f"span-qa-{seed}")
    return [_question(rng, f"demo-{seed}-{number}") for number in range(1, count + 1)]


def _question(rng: random.Random, identifier: str) -> Question:
    while True:
        facts = _facts(rng)
        sentences = [fact.before + fact.answer + fact.after for fact in facts]
        context = " ".join(sentences)
        if MIN_TOKENS <= len(re.findall(r"\w+|\.", context)) <= MAX_TOKENS:
            break
    text, target = _ask(rng, facts)
    start = sum(len(sentence) + 1 for sentence in sentences[: facts.index(target)]) + len(target.before)
    return Question(identifier, context, text, (target.answer,), start, start + len(target.answer))


def _facts(rng: random.Random) -> list[_Fact]:
    people = rng.sample(_NAMES.split(), PEOPLE_PER_CONTEXT)
    facts = []
    for topic in rng.sample(_TOPICS, TOPICS_PER_CONTEXT):
        heads = rng.sample(topic.heads.split(), PEOPLE_PER_CONTEXT)
        for person, head in zip(people, heads, strict=True):
            facts.append(_state(rng, person, topic, *_phrase(rng, topic, head)))
    for link in rng.sample(_LINKS, LINKS_PER_CONTEXT):
        person, other = rng.sample(people, 2)
        facts.append(_state(rng, person, link, other))
    rng.shuffle(facts)
    return facts


def _phrase(rng: random.Random, topic: _Topic, head: str) -> tuple[str, str]:
    """An answer of one to five words, and the detail after it that the reference leaves out, if any."""
    complement = f" {rng.choice(topic.complements)}" if rng.random() < 0.5 else ""
    if rng.random() < 0.55:
        head = f"{rng.choice(topic.qualities.split())} {head}"
        if not complement and rng.random() < 0.3:
            head = f"{rng.choice(_DEGREES)} {head}"
    return (head, complement) if rng.random() < TERSE_SHARE else (head + complement, "")


def _state(rng: random.Random, person: str, about: _Topic | _Link, answer: str, left_out: str = "") -> _Fact:
    template = rng.choice(about.statements)
    if template.startswith("{") and rng.random() < 0.15:
        template = f"{rng.choice(_OPENINGS)} {template}"
    before, after = template.replace("{person}", person).split("{answer}")
    return _Fact(person, about, answer, before, left_out + after)


def _ask(rng: random.Random, facts: list[_Fact]) -> tuple[str, _Fact]:
    """A question's text, and the fact that answers it."""
    draw = rng.random()
    link_fact, link = rng.choice([(fact, fact.about) for fact in facts if isinstance(fact.about, _Link)])
    if draw < LINK_SHARE:
        return link.question.format(person=link_fact.person), link_fact
    options = [(fact, fact.about) for fact in facts if isinstance(fact.about, _Topic)]
    if draw < LINK_SHARE + TWO_HOP_SHARE:
        target, topic = rng.choice([option for option in options if option[0].person == link_fact.answer])
        subject = f"the {link.role} of {link_fact.person}"
    else:
        target, topic = rng.choice(options)
        subject = target.person
    return rng.choice(topic.questions).format(person=subject), target
