"""Generated stories in which animals move about, each with a question about where one of them is."""

import random

from rlnlp.tasks.babi.data.reader import Question, document_of

_ANIMALS = ("otter", "heron", "badger", "lynx")
_PLACES = ("meadow", "river", "orchard", "marsh", "cave", "hill")
_MOVES = ("wandered to", "hurried to", "crept to", "set off for")


def demo_questions(count: int, seed: int) -> list[Question]:
    generator = random.Random(seed)
    return [_question(str(number), generator) for number in range(1, count + 1)]


def _question(identifier: str, generator: random.Random) -> Question:
    moves = [(generator.choice(_ANIMALS), generator.choice(_PLACES)) for _ in range(generator.randint(3, 6))]
    story = tuple(f"The {animal} {generator.choice(_MOVES)} the {place}." for animal, place in moves)
    animal, place = generator.choice(list(dict(moves).items()))
    return Question(identifier, story, f"Where is the {animal}?", place, document_of(story), "")
