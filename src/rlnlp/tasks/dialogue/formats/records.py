"""Conversations from records, each of which is a list of turns, a message with its reply, or one turn."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from rlnlp.data.files.fields import is_missing, optional_name, text_or_number
from rlnlp.data.files.records import Record, describe
from rlnlp.data.files.streams import Identifiers, Stream, counted
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.data.cleaning import detokenized, tidy, without_tags
from rlnlp.tasks.dialogue.data.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long
from rlnlp.tasks.dialogue.formats.messages import Message, as_turns, is_spoken, listed_messages

_DAILYDIALOG_FIELDS = ("dialogue", "dialog")  # ParlAI's and Hugging Face's copies, both tokenised
TURN_FIELDS = ("turns", "messages", *_DAILYDIALOG_FIELDS, "conversations", "conversation", "utterances")
HISTORY_FIELDS = ("history", "context")
MESSAGE_FIELDS = ("message", "prompt", "question", "input", "instruction", "utterance", "text", "content")
REPLY_FIELDS = ("reply", "response", "answer", "output", "completion")
SPEAKER_FIELDS = ("speaker", "role", "sender", "author")
GROUP_FIELDS = tuple(f"{name}_id" for name in ("conversation", "conv", "dialogue", "dialog", "chat", "thread"))
FILM_FIELDS = ("movie", "film")
_OTHER_TASKS = {
    "question answering": [{"data"}, {"paragraphs"}, {"question", "context"}, {"question", "story"}, {"answers"}],
    "summarization": [{"article"}, {"highlights"}, {"summary"}],
}
_LAYOUTS = (
    'A row is a conversation, as in {"turns": ["Hello.", "Hi!"]}; a message and a reply; or a speaker and a text.'
)


class _Talk(NamedTuple):
    record: Record  # the first record, which has the id and the names
    messages: list[Message]
    field: str = ""  # the field that listed the messages


def record_conversations(records: Iterable[Record], labelled: bool = True) -> Stream[Conversation]:
    """Yield the records' conversations. Unless `labelled`, a reply that has a field of its own is left out."""
    used = Identifiers()
    joined = 0
    for record, messages, field in _talks(iter(records), labelled):
        identifier, turns = used.of(record), as_turns(messages)
        joined += len(messages) - len(turns)
        if len(longest := max(turns, key=len, default="")) > MAX_TURN_CHARACTERS:
            raise turn_too_long(record.place, longest)
        film = _name(record, FILM_FIELDS)
        if film:  # scripts mark stress with <u> and <i>
            turns = [without_tags(turn) for turn in turns]
        turns = detokenized(turns) if field in _DAILYDIALOG_FIELDS else [tidy(turn) for turn in turns]
        yield Conversation(identifier, film or identifier, turns, film or _name(record, GROUP_FIELDS))
    ending = "joined to the one before, from the same role"
    return counted(joined, f"message was {ending}", f"messages were {ending}")


def _talks(records: Iterator[Record], labelled: bool) -> Iterator[_Talk]:
    for record in records:
        if field := _turn_field(record):
            yield _Talk(record, listed_messages(record.fields[field], record.place), field)
        elif _is_one_turn(record):
            yield from _gathered_turns(list(chain([record], records)))
        else:
            yield _Talk(record, _message_and_reply(record, labelled))


def _turn_field(record: Record) -> str | None:
    """Return the field that lists the turns, if any. `turns` may also hold a count, and `conversation` a name."""
    present = _among(record, TURN_FIELDS)
    if lists := [key for key in present if isinstance(record.fields[key], list | tuple)]:
        return lists[0]
    if present and not _among(record, MESSAGE_FIELDS):
        key = min(present, key=lambda key: is_missing(record.fields[key]))
        raise UserError(f"{record.place}: '{key}' must be a list of turns, but is {describe(record.fields[key])}.")
    for task, layouts in _OTHER_TASKS.items():
        if any(names <= record.fields.keys() for names in layouts):
            raise _lacks(record, "'turns' or 'messages'", f"This looks like {task} data. ")
    return None


def _is_one_turn(record: Record) -> bool:
    is_placed = _among(record, (*SPEAKER_FIELDS, *GROUP_FIELDS, "conversation"))
    return bool(is_placed) and not _among(record, (*REPLY_FIELDS, *HISTORY_FIELDS))


def _gathered_turns(records: list[Record]) -> Iterable[_Talk]:
    """Group rows of one turn each into conversations, which may be interleaved. A repeated id names a conversation."""
    ids = [optional_name(record, "id") for record in records]
    naming = (*GROUP_FIELDS, "conversation", *(["id"] if len(set(ids)) < len(ids) else []))
    talks: dict[tuple[str, str], _Talk] = {}
    for record in records:
        if not (field := _only(record, MESSAGE_FIELDS)):
            raise _lacks(record, "'text' or 'message'")
        columns = _among(record, naming)[:1]
        name, film = _name(record, columns), _name(record, FILM_FIELDS)
        if columns and not name:
            raise UserError(f"{record.place}: '{columns[0]}' is empty, so this turn belongs to no conversation.")
        if (film, name) not in talks:  # each film may number its conversations anew
            names = {"id": "/".join(filter(None, (film, name))), "film": film, GROUP_FIELDS[0]: name}
            talks[film, name] = _Talk(Record(record.place, names), [])
        if is_spoken(speaker := _name(record, SPEAKER_FIELDS)):
            talks[film, name].messages.append(Message(speaker.casefold(), _cell(record, field)))
    return talks.values()


def _message_and_reply(record: Record, labelled: bool) -> list[Message]:
    before = [field for fields in (HISTORY_FIELDS, MESSAGE_FIELDS) if (field := _only(record, fields))]
    if not before:
        raise _lacks(record, "'turns', 'messages' or 'message'")
    reply = _only(record, REPLY_FIELDS) if labelled else None
    if labelled and not reply:
        raise _lacks(record, "'turns', 'messages' or 'reply'")
    messages: list[Message] = []
    for field in [*before, reply] if reply else before:
        value = record.fields[field]
        # Several strings in the reply's field would be alternative replies, not consecutive turns.
        if isinstance(value, list | tuple) and not (field == reply and any(isinstance(item, str) for item in value)):
            messages += listed_messages(value, record.place)
        elif (text := _cell(record, field)).strip() or field not in HISTORY_FIELDS:
            messages.append(Message("", text))
    return messages


def _cell(record: Record, field: str) -> str:
    value = record.fields[field]
    return "" if is_missing(value) else text_or_number(value, record.place, field)


def _among(record: Record, fields: Iterable[str]) -> list[str]:
    return [field for field in fields if field in record.fields]


def _only(record: Record, fields: Iterable[str]) -> str | None:
    if len(found := _among(record, fields)) > 1:
        raise UserError(f"{record.place}: both '{found[0]}' and '{found[1]}' could be the same turn. Keep one of them.")
    return found[0] if found else None


def _name(record: Record, fields: Iterable[str]) -> str:
    return next(filter(None, (optional_name(record, field).strip() for field in _among(record, fields))), "")


def _lacks(record: Record, wanted: str, hint: str = "") -> UserError:
    return UserError(f"{record.place}: no {wanted} among {list(record.fields)!r:.200}. {hint}{_LAYOUTS}")
