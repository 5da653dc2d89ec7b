"""Conversations from text: one to a line with `__eou__` after each turn, or one turn to a line."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

from rlnlp.data.files.records import Reading
from rlnlp.data.files.streams import Stream
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import detokenized, spoken, tidy
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long

END_OF_TURN = re.compile("__eou__", re.IGNORECASE)

type Lines = Iterable[tuple[int, str]]


def marked_conversations(lines: Lines, name: str) -> Stream[Conversation]:
    identifiers = map(str, count(1))
    for number, line in lines:
        if not line.strip():
            continue
        turns = END_OF_TURN.split(line)
        if len(turns) == 1:
            raise UserError(
                f"{name}, line {number}: no __eou__ here, though other lines have it. "
                "Each line must be a whole conversation, with __eou__ after each turn."
            )
        if len(longest := max(turns, key=len)) > MAX_TURN_CHARACTERS:
            raise turn_too_long(f"{name}, line {number}", longest)
        if not turns[-1].strip():
            turns.pop()
        yield Conversation(identifier := next(identifiers), identifier, detokenized(turns))
    return []


def line_messages(lines: Lines, name: str, subtitles: bool) -> Stream[Conversation]:
    """Each line as a conversation of its own."""
    identifiers = map(str, count(1))
    for number, line in lines:
        if len(line) > MAX_TURN_CHARACTERS:
            raise turn_too_long(f"{name}, line {number}", line)
        if text := spoken(line) if subtitles else tidy(line):
            yield Conversation(identifier := next(identifiers), identifier, [text])
    return []


def line_conversations(lines: Lines, name: str, subtitles: bool, max_lines: int | None) -> Reading[Conversation]:
    """Read each line as a turn. A blank line ends a conversation, unless the whole file is double-spaced."""
    clean = lru_cache(maxsize=2**16)(spoken if subtitles else tidy)  # also makes common lines share one string
    turns: list[str] = []
    gaps: list[tuple[int, int]] = []  # how many turns precede each run of blank lines, and its length
    notes: list[str] = []
    previous = 0
    for number, line in lines:
        if not line or line.isspace():
            continue
        if len(turns) == max_lines:
            notes.append(f"only the first {max_lines:,} lines were read (data.max_lines)")
            break
        if len(line) > MAX_TURN_CHARACTERS:
            raise turn_too_long(f"{name}, line {number}", line)
        if number > previous + 1 and turns:
            gaps.append((len(turns), number - previous - 1))
        previous = number
        turns.append(clean(line))
    spacing = min(length for _, length in gaps) if gaps and len(gaps) == len(turns) - 1 else 0
    starts = [0, *(start for start, length in gaps if length > spacing)]
    conversations = [
        Conversation(identifier := str(number), identifier, turns[start:end])
        for number, (start, end) in enumerate(zip(starts, [*starts[1:], len(turns)], strict=True), start=1)
    ]
    if spacing:
        notes.append("the file is double-spaced, so only wider gaps were taken to end a conversation")
    return Reading(conversations, notes)
