"""ParlAI's numbered text, in which PersonaChat and ConvAI2 come: "5 message<tab>reply", from 1 in each conversation."""

import re
from collections.abc import Sequence
from itertools import count

from rlnlp.data.files.streams import Stream, counted
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import detokenized
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long
from rlnlp.tasks.dialogue.formats.plain_text import Lines

_NUMBERED = re.compile(r"(\d+) (.*)")
_PERSONA = re.compile(r"(?:your|partner's) persona:", re.IGNORECASE)
_SILENCE = ("__SILENCE__", "<SILENCE>")


def is_numbered(lines: Sequence[str]) -> bool:
    return lines[0].startswith("1 ") and all(map(_NUMBERED.match, lines)) and any("\t" in line for line in lines)


def numbered_conversations(lines: Lines, name: str) -> Stream[Conversation]:
    identifiers = map(str, count(1))
    turns: list[str] = []
    personas = 0

    def finished() -> Conversation:
        return Conversation(identifier := next(identifiers), identifier, detokenized(turns))

    for number, line in lines:
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        if not (found := _NUMBERED.match(line.strip())):
            raise UserError(f"{place}: no number starts this line, though the others have one.")
        if found[1] == "1" and turns:
            yield finished()
            turns = []
        if _PERSONA.match(found[2]):
            personas += 1
            continue
        said = found[2].split("\t", 2)[:2]  # a reward and candidate replies may follow
        if len(said) < 2:
            raise UserError(
                f"{place}: this is neither a persona nor a message, a tab and a reply. "
                "If it is a bAbI story, use task=babi."
            )
        if len(longest := max(said, key=len)) > MAX_TURN_CHARACTERS:
            raise turn_too_long(place, longest)
        turns += ["" if turn.strip() in _SILENCE else turn for turn in said]
    if turns:
        yield finished()
    return counted(personas, "persona line was skipped", "persona lines were skipped")
