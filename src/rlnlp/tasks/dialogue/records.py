"""Conversations from JSON objects or Parquet rows: lists of turns, or chat-style messages."""

from collections.abc import Iterable, Mapping, Sequence

from rlnlp.data.fields import is_missing, optional_name, whole_characters
from rlnlp.data.files import Record, as_record, describe
from rlnlp.data.streams import Identifiers, Stream, counted
from rlnlp.errors import UserError
from rlnlp.tasks.dialogue.cleaning import rejoin, tidy, without_tags
from rlnlp.tasks.dialogue.conversations import MAX_TURN_CHARACTERS, Conversation, turn_too_long

_DAILYDIALOG_FIELDS = ("dialogue", "dialog")  # ParlAI's and Hugging Face's copies, both tokenised
_TURN_FIELDS = ("turns", "messages", *_DAILYDIALOG_FIELDS)
_UNSPOKEN_ROLES = ("system", "developer", "tool", "function")
_OTHER_TASKS = {
    "question answering": {"data", "paragraphs", "question"},
    "summarization": {"article", "highlights", "summary"},
}


def record_conversations(records: Iterable[Record]) -> Stream[Conversation]:
    used = Identifiers()
    joined = 0
    for record in records:
        key = _turn_field(record)
        identifier = used.of(record)
        messages = _messages(record, key)
        turns = _turns(messages)
        joined += len(messages) - len(turns)
        if len(longest := max(turns, key=len, default="")) > MAX_TURN_CHARACTERS:
            raise turn_too_long(record.place, longest)
        film = _name(record, "movie") or _name(record, "film")
        if film:  # scripts mark stress with <u> and <i>
            turns = [without_tags(turn) for turn in turns]
        clean = rejoin if key in _DAILYDIALOG_FIELDS else tidy
        yield Conversation(identifier, film or identifier, [clean(turn) for turn in turns])
    ending = "joined to the one before, from the same role"
    return counted(joined, f"message was {ending}", f"messages were {ending}")


def _turn_field(record: Record) -> str:
    present = [key for key in _TURN_FIELDS if not is_missing(record.fields.get(key))]
    # `turns` may also be a count, beside the messages.
    if lists := [key for key in present if isinstance(record.fields[key], list | tuple)]:
        return lists[0]
    if key := next((key for key in (*present, *_TURN_FIELDS) if key in record.fields), None):
        raise UserError(f"{record.place}: '{key}' must be a list of turns, but is {describe(record.fields[key])}.")
    task = next((task for task, names in _OTHER_TASKS.items() if names & record.fields.keys()), None)
    raise UserError(
        f"{record.place}: no 'turns' or 'messages' among {list(record.fields)!r:.200}. "
        + (f"This looks like {task} data. " if task else "")
        + 'A conversation is written {"turns": ["Hello.", "Hi!"]}.'
    )


def _name(record: Record, key: str) -> str:
    return optional_name(record, key).strip()


def _messages(record: Record, key: str) -> list[tuple[str, str]]:
    """The role, if there is one, and the text of everything that one speaker says to the other."""
    messages = []
    for number, item in enumerate(record.fields[key], start=1):
        place = f"{record.place}, turn {number}"
        if not isinstance(item, Mapping):
            messages.append(("", _text(place, item)))
            continue
        message = as_record(place, item)
        role = _name(message, "role").casefold()
        if role in _UNSPOKEN_ROLES or (message.fields.get("tool_calls") and not message.fields.get("content")):
            continue
        messages.append((role, _content(message)))
    return messages


def _content(message: Record) -> str:
    if not {"content", "text"} & message.fields.keys():
        raise UserError(f"{message.place}: no 'content' or 'text' among {list(message.fields)!r:.200}.")
    content = message.fields.get("content")
    if is_missing(content):
        content = message.fields.get("text")
    if not isinstance(content, list | tuple):
        return _text(message.place, content)
    # Parts without text are pictures or sound.
    parts = (
        as_record(message.place, part).fields.get("text") if isinstance(part, Mapping) else part for part in content
    )
    return " ".join(_text(message.place, part) for part in parts)


def _text(place: str, value: object) -> str:
    if is_missing(value):
        return ""
    if not isinstance(value, str):
        raise UserError(f"{place}: expected text, but found {describe(value)}.")
    return whole_characters(value, place, "text")


def _turns(messages: Sequence[tuple[str, str]]) -> list[str]:
    """Messages in a row from one role are one turn: the second is no reply to the first."""
    turns: list[list[str]] = []
    previous = ""
    for role, text in messages:
        if not role or role != previous:
            turns.append([])
        turns[-1].append(text)
        previous = role
    return [" ".join(texts) for texts in turns]
