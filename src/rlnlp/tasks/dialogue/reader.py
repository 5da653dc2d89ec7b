"""Read conversations, in any of the formats, as messages and their replies."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rlnlp.data.files import Reading, Record
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.conversations import Conversation, counted, no_replies
from rlnlp.tasks.dialogue.formats import read_conversations
from rlnlp.tasks.dialogue.records import record_conversations


@dataclass(frozen=True, slots=True)
class Exchange:
    id: str
    turns: tuple[str, ...]  # the one or two turns before the reply, oldest first
    reply: str | None
    source: str  # the conversation or film that it is from


def read_exchanges(path: Path, labelled: bool) -> Reading[Exchange]:
    """If `labelled`, every turn that follows another is a reply. Otherwise each row is one message to reply to."""
    conversations = read_conversations(path, labelled)
    if not conversations.examples:
        raise UserError(f"{path} holds no conversations.")
    return with_replies(conversations, str(path)) if labelled else _awaiting_replies(conversations)


def parse_exchanges(records: Iterable[Record], labelled: bool) -> Reading[Exchange]:
    """`read_exchanges` for records that are already in memory."""
    conversations = record_conversations(records)
    return with_replies(conversations, "The data") if labelled else _awaiting_replies(conversations)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Searching millions of new exchanges for cycles takes three times as long as making them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def with_replies(reading: Reading[Conversation], name: str) -> Reading[Exchange]:
    """An exchange's id is its conversation's, a colon, and the number of the turn that is the reply."""
    exchanges = []
    empty = single = 0
    for identifier, source, turns in reading.examples:
        empty += turns.count("")
        single += len(turns) < 2
        earlier = last = ""
        for number, turn in enumerate(turns, start=1):
            if last and turn:
                context = (earlier, last) if earlier else (last,)
                exchanges.append(Exchange(f"{identifier}:{number}", context, turn, source))
            earlier, last = last, turn
    if not exchanges:
        raise no_replies(name)
    notes = [
        *counted(empty, "turn is empty, and no exchange spans it", "turns are empty, and no exchange spans them"),
        *counted(single, "conversation has fewer than two turns", "conversations have fewer than two turns"),
    ]
    return Reading(exchanges, reading.notes + notes)


def _awaiting_replies(reading: Reading[Conversation]) -> Reading[Exchange]:
    exchanges = [
        Exchange(identifier, _last_turns(turns), None, source) for identifier, source, turns in reading.examples
    ]
    empty = sum(exchange.turns == ("",) for exchange in exchanges)
    return Reading(exchanges, reading.notes + counted(empty, "conversation is empty", "conversations are empty"))


def _last_turns(turns: list[str]) -> tuple[str, ...]:
    """Empty turns at the end are taken for the place where the reply goes."""
    end = max((number for number, turn in enumerate(turns, start=1) if turn), default=0)
    return tuple(filter(None, turns[max(end - 2, 0) : end])) or ("",)
