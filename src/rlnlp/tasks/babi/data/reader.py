"""Read questions about stories from bAbI's numbered lines, or from rows with `story` and `question`."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlnlp.data.files.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.files.fields import text_or_number, whole_characters
from rlnlp.data.files.records import Record, describe, format_suffix, read_lines, read_records
from rlnlp.data.files.streams import Identifiers, Input, Stream, not_empty
from rlnlp.errors import UserError

MAX_SENTENCE_CHARACTERS = 2_000
# Each question holds all the sentences before it, so a story's cost grows with the square of its length.
MAX_STORY_LINES = 5_000

_TABLE_SUFFIXES = (".csv", ".tsv")
_COLUMNS = ("id", "story", "question", "answer")
_PERSONA = re.compile(r"(your|partner's) persona:")
_NUMBERED = re.compile(r"\s*([0-9]{1,9})\s+(\S.*)")
_SUPPORT = re.compile(r"[0-9 ]*")
_ANSWER_WITHOUT_TAB = re.compile(r"[?？].*\w$")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[\r\n]+")


@dataclass(frozen=True, slots=True)
class Question:
    """A question about a story."""

    id: str
    story: tuple[str, ...]  # the statements before the question, oldest first
    question: str
    answer: str  # in lower case; empty when unlabelled
    document: str  # shared by all the questions on one story
    task: str  # such as qa7; empty outside the bAbI release


class _Line(NamedTuple):
    text: str
    answer: str | None  # None for a statement


def parse_stories(lines: Iterable[tuple[int, str]], name: str, labelled: bool, task: str = "") -> list[Question]:
    """The questions in the numbered lines of the bAbI file `name`."""
    return list(_in_stories(lines, name, labelled, task))


def stream_questions(rows: Input, labelled: bool) -> Stream[Question]:
    """The questions in order. Answers are required if `labelled`, and otherwise ignored."""
    if not isinstance(rows, Path):
        return _in_records(rows, labelled)
    if (records := _records_in(rows)) is None:
        return _in_stories(read_lines(rows), str(rows), labelled)
    return not_empty(_in_records(records, labelled), f"{rows} holds no questions.")


def _in_stories(lines: Iterable[tuple[int, str]], name: str, labelled: bool, task: str = "") -> Stream[Question]:
    count = 0
    for story in _stories(lines, name, labelled):
        document = document_of([line.text for line in story if line.answer is None])
        statements: list[str] = []
        for text, answer in story:
            if answer is None:
                statements.append(text)
            else:
                count += 1
                yield Question(f"{task}-{count}".removeprefix("-"), tuple(statements), text, answer, document, task)
    if not count:
        raise UserError(f"{name} holds no questions. A question's line is: number, question, tab, answer.")
    return []


def _in_records(records: Iterable[Record], labelled: bool) -> Stream[Question]:
    used = Identifiers()
    for row in records:
        identifier = used.of(row)
        story, question = _row_story(row), _text(row, "question")
        answer = normalized_answer(_text(row, "answer")) if labelled else ""
        yield Question(identifier, story, question, answer, document_of(story), "")
    return []


def document_of(statements: Sequence[str]) -> str:
    """Identify a story by its text, so that a repeated story cannot lie on both sides of a split."""
    return hashlib.sha256("\n".join(statements).encode()).hexdigest()[:16]


def folded(text: str) -> str:
    """Lower-case the text, and normalise the way in which its accents are written."""
    return unicodedata.normalize("NFC", text.lower())


def normalized_answer(text: str) -> str:
    return " ".join(folded(text).split())


def _records_in(path: Path) -> Iterator[Record] | None:
    """Return the file's records, or None for bAbI's own format. If the name does not tell, the first lines do."""
    if suffix := format_suffix(path, _TABLE_SUFFIXES):
        return read_table(path, _COLUMNS) if suffix in _TABLE_SUFFIXES else read_records(path)
    top = list(islice((line for _, line in read_lines(path) if line.strip()), HEADER_SEARCH_LINES))
    if top[0].lstrip().startswith(("{", "[")):
        return read_records(path)
    return read_table(path, _COLUMNS) if {"story", "question"} <= set(find_header(top, _COLUMNS).names) else None


def _stories(lines: Iterable[tuple[int, str]], name: str, labelled: bool) -> Iterator[list[_Line]]:
    story: list[_Line] = []
    for line_number, line in lines:
        if not line.strip():
            continue
        place = f"{name}, line {line_number}"
        if not (match := _NUMBERED.fullmatch(line.rstrip())):
            raise UserError(
                f"{place}: expected a number, a space and a sentence, but found {line!r:.60}. "
                "The file must be in bAbI format, or JSON lines or CSV with 'story' and 'question'."
            )
        number = int(match[1])
        if number == 1 and story:
            yield story
            story = []
        if number != len(story) + 1:
            expected = f"{len(story) + 1}, or 1 to start a new story" if story else "1"
            raise UserError(f"{place}: the sentence is numbered {number}, but should be {expected}.")
        if number > MAX_STORY_LINES:
            raise UserError(f"{place}: the story is longer than the limit of {MAX_STORY_LINES:,} lines.")
        story.append(_line(match[2], place, labelled))
    yield story


def _line(content: str, place: str, labelled: bool) -> _Line:
    text, *fields = (field.strip() for field in content.split("\t"))
    _check_length(text, place)
    if _PERSONA.match(text):
        raise UserError(f"{place}: this is a PersonaChat conversation, not a story with questions. Use task=dialogue.")
    if not fields and not text.endswith(("?", "？")):
        if _ANSWER_WITHOUT_TAB.search(text):
            raise UserError(f"{place}: a tab must separate the question from its answer, in {text!r:.60}.")
        return _Line(text, None)
    if len(fields) > 2 or not _SUPPORT.fullmatch("".join(fields[1:])):
        raise UserError(
            f"{place}: after a question come a tab and the answer, then at most a tab and the numbers of the "
            f"supporting sentences, but found {fields!r:.60}."
        )
    if labelled and not (fields and fields[0]):
        raise UserError(f"{place}: the question has no answer after a tab. For unlabelled questions, use predict.")
    return _Line(text, normalized_answer(fields[0]) if labelled else "")


def _row_story(row: Record) -> tuple[str, ...]:
    story = _field(row, "story")
    if isinstance(story, str) and story.lstrip().startswith(("['", '["')):
        raise UserError(f"{row.place}: 'story' is a list written out as text. Join its sentences, or save JSON lines.")
    sentences = _SENTENCE_BREAK.split(story) if isinstance(story, str) else story
    if not isinstance(sentences, list | tuple) or not all(isinstance(sentence, str) for sentence in sentences):
        raise UserError(f"{row.place}: 'story' must be a text or a list of texts, but is {describe(story)}.")
    kept = tuple(_checked(sentence, row.place, "story") for sentence in sentences if sentence.strip())
    if not kept:
        raise UserError(f"{row.place}: the story is empty.")
    return kept


def _field(row: Record, key: str) -> object:
    if key not in row.fields:
        raise UserError(
            f"{row.place}: there is no '{key}' field, only {list(row.fields)!r:.200}. "
            "Rows need 'story', 'question' and, for training or scoring, 'answer'."
        )
    return row.fields[key]


def _text(row: Record, key: str) -> str:
    text = _checked(text_or_number(_field(row, key), row.place, key), row.place, key)
    if not text:
        raise UserError(f"{row.place}: the {key} is empty.")
    return text


def _checked(text: str, place: str, noun: str) -> str:
    _check_length(whole_characters(text, place, noun), place)
    return text.strip()


def _check_length(text: str, place: str) -> None:
    if len(text) > MAX_SENTENCE_CHARACTERS:
        raise UserError(f"{place}: a sentence has {len(text):,} characters; the limit is {MAX_SENTENCE_CHARACTERS:,}.")
