"""The turns in a record's list: plain strings, or messages as chat services and ShareGPT write them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rlnlp.data.files.fields import is_missing, optional_name, whole_characters
from rlnlp.data.files.records import Record, as_record, describe
from rlnlp.errors import UserError

_TEXT_FIELDS = ("content", "text", "value")
_UNSPOKEN_ROLES = ("system", "developer", "tool", "function", "function_call", "observation", "ipython")
_TOOL_TYPES = ("tool_use", "tool_result", "function_call", "function_call_output")


class Message(NamedTuple):
    """One message of a chat log."""

    role: str  # empty if the file names none
    text: str


def listed_messages(items: Iterable[object], row_place: str) -> list[Message]:
    """Return the messages that the speakers say to each other, without system prompts and tool calls."""
    messages = []
    for number, item in enumerate(items, start=1):
        place = f"{row_place}, turn {number}"
        if not isinstance(item, Mapping):
            messages.append(Message("", turn_text(place, item)))
            continue
        message = as_record(place, item)
        role = optional_name(message, "from" if {"from", "value"} <= message.fields.keys() else "role")
        if is_spoken(role) and not _is_for_a_tool(message):
            messages.append(Message(role.strip().casefold(), _content(message)))
    return messages


def is_spoken(role: str) -> bool:
    return role.strip().casefold() not in _UNSPOKEN_ROLES


def turn_text(place: str, value: object) -> str:
    if is_missing(value):
        return ""
    if not isinstance(value, str):
        raise UserError(f"{place}: expected text, but found {describe(value)}.")
    return whole_characters(value, place, "text")


def as_turns(messages: Sequence[Message]) -> list[str]:
    """Join consecutive messages of one role into one turn, because the second is not a reply to the first."""
    turns: list[list[str]] = []
    previous = ""
    for role, text in messages:
        if not role or role != previous:
            turns.append([])
        turns[-1].append(text)
        previous = role
    return [" ".join(texts) for texts in turns]


def _is_for_a_tool(message: Record) -> bool:
    """Whether the message is only a tool call or its result."""
    fields, content = message.fields, message.fields.get("content")
    if content and isinstance(content, list | tuple):
        return all(isinstance(part, Mapping) and part.get("type") in _TOOL_TYPES for part in content)
    is_call = fields.get("tool_calls") or fields.get("function_call") or fields.get("type") in _TOOL_TYPES
    return bool(is_call) and not content


def _content(message: Record) -> str:
    if not (values := [message.fields[key] for key in _TEXT_FIELDS if key in message.fields]):
        raise UserError(f"{message.place}: no 'content', 'text' or 'value' among {list(message.fields)!r:.200}.")
    content = next((value for value in values if not is_missing(value)), None)
    if not isinstance(content, list | tuple):
        return turn_text(message.place, content)
    # Parts without text are pictures or sound.
    parts = (
        as_record(message.place, part).fields.get("text") if isinstance(part, Mapping) else part for part in content
    )
    return " ".join(turn_text(message.place, part) for part in parts)
