"""Chooses the exchanges from which conversations are simulated, and finds how people went on from them."""

from collections.abc import Sequence

from rlnlp.data.splitting import evenly_spaced
from rlnlp.metrics.dialogue import MAX_UTTERANCES
from rlnlp.tasks.dialogue.data.reader import Exchange


def human_conversations(examples: Sequence[Exchange], count: int) -> list[list[Exchange]]:
    """Pick evenly spaced exchanges, each with those that follow it, up to the length of a simulated conversation.

    Those that start a conversation come first, and others fill up the count.
    """
    starts = [number for number, example in enumerate(examples) if len(example.turns) == 1]
    others = [number for number, example in enumerate(examples) if len(example.turns) > 1]
    numbers = evenly_spaced(starts, count)
    numbers += evenly_spaced(others, count - len(numbers))
    return [_while_connected(examples[number : number + MAX_UTTERANCES - 1]) for number in sorted(numbers)]


def _while_connected(examples: Sequence[Exchange]) -> list[Exchange]:
    connected = [examples[0]]
    for example in examples[1:]:
        if example.turns[-2:] != (connected[-1].turns[-1], connected[-1].reply):
            break
        connected.append(example)
    return connected
