"""The conversations that every format is read into, before they are cut into exchanges."""

from typing import NamedTuple

from rlnlp.errors import UserError

MAX_TURN_CHARACTERS = 100_000


class Conversation(NamedTuple):
    """A list of turns. An empty turn stays as "", so that its neighbours are not taken for a message and its reply."""

    id: str
    source: str  # the film, or else the conversation itself
    turns: list[str]
    group: str = ""  # the name that the file gives to what belongs together: a film, or a conversation's rows
    history: int = 0  # how many of the first turns belong to another conversation, and are not replies here


def turn_too_long(place: str, text: str) -> UserError:
    return UserError(f"{place}: a turn has {len(text):,} characters, over the limit of {MAX_TURN_CHARACTERS:,}.")


def no_replies(name: str) -> UserError:
    return UserError(f"{name} holds no conversation with two turns in a row, so there is no reply to learn or score.")
