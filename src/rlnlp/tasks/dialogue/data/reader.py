"""Read conversations, in any of the formats, as messages and their replies."""

from dataclasses import dataclass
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
    turns: tuple[str, ...]  # the one or two turns before the reply, oldest first
    reply: str | None
    source: str  # the conversation or film that it is from


def read_exchanges(rows: Input, labelled: bool, subtitles: bool = False) -> Reading[Exchange]:
    """If `labelled`, every turn that follows another is a reply. Otherwise each row is one message to reply to."""
    if not labelled:
        return gather(stream_messages(rows, subtitles))
    conversations = join_rows(gather(_conversations(rows, True, subtitles)))
    return with_replies(conversations, str(rows) if isinstance(rows, Path) else "The data")


def stream_messages(rows: Input, subtitles: bool = False) -> Stream[Exchange]:
    """Each conversation as one message to reply to."""
    empty, notes = 0, []
    for part in in_parts(_conversations(rows, False, subtitles), 1):
        notes += part.notes
        for identifier, source, turns, *_ in part.examples:
            yield (exchange := Exchange(identifier, _last_turns(turns), None, source))
            empty += exchange.turns == ("",)
    return notes + counted(empty, "conversation is empty", "conversations are empty")


def _conversations(rows: Input, labelled: bool, subtitles: bool) -> Stream[Conversation]:
    if isinstance(rows, Path):
        return not_empty(read_conversations(rows, labelled, subtitles), f"{rows} holds no conversations.")
    return record_conversations(rows, labelled)


@paused_collector()
def with_replies(reading: Reading[Conversation], name: str) -> Reading[Exchange]:
    """An exchange's id is its conversation's, a colon, and the number of the turn that is the reply."""
    exchanges = []
    empty = single = 0
    for identifier, source, turns, _, history in reading.examples:
        empty += turns.count("")
        single += len(turns) < 2
        earlier = last = ""
        for number, turn in enumerate(turns, start=1):
            if last and turn and number > history:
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


def _last_turns(turns: list[str]) -> tuple[str, ...]:
    """Return the last one or two turns. Empty turns at the end are taken as a placeholder for the reply."""
    end = max((number for number, turn in enumerate(turns, start=1) if turn), default=0)
    return tuple(filter(None, turns[max(end - 2, 0) : end])) or ("",)
