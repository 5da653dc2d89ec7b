"""Read conversations, in any of the formats, as messages and their replies."""

from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from operator import not_
from pathlib import Path

from rlnlp.data.examples import paused_collector
from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Input, Stream, counted, gather, in_parts, not_empty
from rlnlp.tasks.dialogue.data.continuations import join_rows
from rlnlp.tasks.dialogue.data.conversations import Conversation, no_replies
from rlnlp.tasks.dialogue.formats.detection import read_conversations
from rlnlp.tasks.dialogue.formats.records import record_conversations


@dataclass(frozen=True, slots=True)
class Exchange:
    """A reply and the turns before it."""

    id: str
    turns: tuple[str, ...]  # the turns before the reply, oldest first
    reply: str | None
    source: str  # the conversation or film that it is from


def read_exchanges(rows: Input, labelled: bool, subtitles: bool = False, context: int = 2) -> Reading[Exchange]:
    """If `labelled`, every turn that follows another is a reply. Otherwise each row is one message to reply to."""
    if not labelled:
        return gather(stream_messages(rows, subtitles, context))
    conversations = join_rows(gather(_conversations(rows, True, subtitles)))
    return with_replies(conversations, str(rows) if isinstance(rows, Path) else "The data", context)


def stream_messages(rows: Input, subtitles: bool = False, context: int = 2) -> Stream[Exchange]:
    """Each conversation as one message to reply to."""
    empty, notes = 0, []
    for part in in_parts(_conversations(rows, False, subtitles), 1):
        notes += part.notes
        for identifier, source, turns, *_ in part.examples:
            yield (exchange := Exchange(identifier, _last_turns(turns, context), None, source))
            empty += exchange.turns == ("",)
    return notes + counted(empty, "conversation is empty", "conversations are empty")


def _conversations(rows: Input, labelled: bool, subtitles: bool) -> Stream[Conversation]:
    if isinstance(rows, Path):
        return not_empty(read_conversations(rows, labelled, subtitles), f"{rows} holds no conversations.")
    return record_conversations(rows, labelled)


@paused_collector()
def with_replies(reading: Reading[Conversation], name: str, context: int = 2) -> Reading[Exchange]:
    """Each reply with up to `context` turns before it.

    An exchange's id is its conversation's, a colon, and the number of the turn that is the reply.
    """
    exchanges = []
    empty = single = 0
    for identifier, source, turns, _, history in reading.examples:
        empty += turns.count("")
        single += len(turns) < 2
        before: tuple[str, ...] = ()
        for number, turn in enumerate(turns, start=1):
            if before and turn and number > history:
                exchanges.append(Exchange(f"{identifier}:{number}", before, turn, source))
            before = (*before, turn)[-context:] if turn else ()
    if not exchanges:
        raise no_replies(name)
    notes = [
        *counted(empty, "turn is empty, and no exchange spans it", "turns are empty, and no exchange spans them"),
        *counted(single, "conversation has fewer than two turns", "conversations have fewer than two turns"),
    ]
    return Reading(exchanges, reading.notes + notes)


def _last_turns(turns: list[str], context: int) -> tuple[str, ...]:
    """Return the last turns, back to an empty one. Empty turns at the end are taken as a placeholder for the reply."""
    backwards = takewhile(bool, dropwhile(not_, reversed(turns)))
    return tuple(islice(backwards, context))[::-1] or ("",)
