"""Read questions from SQuAD JSON, Hugging Face rows, MRQA, plain rows or a table, and check their answers' offsets."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rlnlp.data.files.delimited import HEADER_SEARCH_LINES, find_header, read_table
from rlnlp.data.files.fields import is_missing, optional_name, text_or_number, whole_characters
from rlnlp.data.files.records import Reading, Record, as_record, describe, format_suffix, read_lines, read_records
from rlnlp.data.files.streams import Identifiers, Input, Stream, event_notes, gather, not_empty
from rlnlp.errors import UserError
from rlnlp.metrics.squad import normalized_words
from rlnlp.tasks.span_qa.data.cells import unpacked

MAX_QUESTION_WORDS = 1_000
MAX_QUESTION_CHARACTERS = 100_000  # one SQuAD training question is padded to 25,651
_REMEMBERED_CONTEXTS = 1_000
# The dotted names are those of a flattened Hugging Face table.
_ANSWER_KEYS = ("answers", "answer", "answers.text", "answer_text")
_OFFSET_KEYS = ("answer_start", "answers.answer_start")
_COLUMNS = {"id", "context", "question", *_ANSWER_KEYS, *_OFFSET_KEYS}
_TABLE_SUFFIXES = (".csv", ".tsv")

# What can happen to a question or its answer, worded for one question and for several.
_REPAIRED = (
    "answer offset was wrong and was repaired from the answer text",
    "answer offsets were wrong and were repaired from the answer text",
)
_SEARCHED = (
    "answer had no offset and was placed at its first occurrence",
    "answers had no offset and were placed at their first occurrence",
)
_ABSENT = (
    "question has an answer that is not in its context: it is scored, but not trained on",
    "questions have an answer that is not in their context: they are scored, but not trained on",
)
_BLANK = ("question is empty, and is read as '?'", "questions are empty, and are read as '?'")
_UNANSWERABLE = ("question is unanswerable", "questions are unanswerable")

_NO_ANSWER = ("",)
_NO_OFFSET = ("", "nan", "na", "null", "none")  # as tables spell a missing number
_FLAGS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False, "": None, "none": None}


@dataclass(frozen=True, slots=True)
class Question:
    """`context[start:end]` is the training answer; both offsets are -1 when there is none.

    `references` holds every accepted answer text, and is empty when the question is unlabelled. As in SQuAD 2.0's
    scorer, an unanswerable question's one reference is the empty text.
    """

    id: str
    context: str
    question: str
    references: tuple[str, ...]
    start: int
    end: int

    @property
    def unanswerable(self) -> bool:
        return self.references == _NO_ANSWER


class _Answer(NamedTuple):
    text: str
    claimed_start: int | None


def read_questions(rows: Input, labelled: bool) -> Reading[Question]:
    return gather(stream_questions(rows, labelled))


def stream_questions(rows: Input, labelled: bool) -> Stream[Question]:
    """The questions in order. Answers are required if `labelled`, and otherwise ignored."""
    if isinstance(rows, Path):
        return not_empty(_in_records(_file_records(rows), labelled), f"{rows} holds no questions.")
    return _in_records(rows, labelled)


def _file_records(path: Path) -> Iterator[Record]:
    if suffix := format_suffix(path, _TABLE_SUFFIXES):
        is_table = suffix in _TABLE_SUFFIXES
    else:
        top = [line for _, line in islice(read_lines(path), HEADER_SEARCH_LINES)]
        is_table = not "".join(top).lstrip().startswith(("{", "["))
        if is_table and len(_COLUMNS.intersection(find_header(top, _COLUMNS).names)) < 2:
            raise UserError(f"{path} is neither JSON nor a table whose header names 'context' and 'question'.")
    return read_table(path, _COLUMNS) if is_table else read_records(path)


def _in_records(records: Iterable[Record], labelled: bool) -> Stream[Question]:
    used = Identifiers()
    contexts: dict[str, str] = {}
    events: Counter[tuple[str, str]] = Counter()
    for paragraph, row in (pair for record in records for pair in _rows(record)):
        identifier = _identifier(row, position=used.count + 1)
        used.add(identifier, row.place)
        context = _shared_context(paragraph, contexts)
        question = _question(row, paragraph is not row, events)
        references, candidates = _labels(row, identifier, context) if labelled else ((), [])
        start, end = _training_span(context, candidates, events) if labelled else (-1, -1)
        yield Question(identifier, context, question, references, start, end)
    return event_notes(events)


def _rows(record: Record) -> Iterator[tuple[Record, Record]]:
    """Flatten any layout into pairs: the record that holds the context, and the one that holds the question."""
    fields = record.fields
    if "qas" in fields:
        yield from ((record, row) for row in _children(record, "qas", "question"))
    elif "context" in fields or "question" in fields:
        yield record, record
    elif "paragraphs" in fields:
        for paragraph in _children(record, "paragraphs", "paragraph"):
            yield from _rows(paragraph)
    elif "data" in fields:
        for article in _children(record, "data", "article"):
            yield from _rows(article)
    elif set(fields) != {"header"}:  # MRQA's first line
        raise _missing(record, "context")


def _children(record: Record, key: str, noun: str) -> Iterator[Record]:
    for number, item in enumerate(_list(record, key), start=1):
        yield as_record(f"{record.place}, {noun} {number}", item)


def _list(record: Record, key: str) -> list[Any] | tuple[Any, ...]:
    value = record.fields.get(key)
    if not isinstance(value, list | tuple):
        raise UserError(f"{record.place}: '{key}' must be a list, but is {describe(value)}.")
    return value


def _missing(record: Record, key: str) -> UserError:
    return UserError(
        f"{record.place}: there is no '{key}' field, only {list(record.fields)!r:.200}. Span question answering "
        "reads SQuAD JSON, MRQA, or rows with 'context', 'question' and, for training or scoring, 'answers'."
    )


def _shared_context(paragraph: Record, seen: dict[str, str]) -> str:
    """Check a context once, and keep one copy however many nearby rows repeat it."""
    if len(seen) > _REMEMBERED_CONTEXTS:
        seen.clear()
    context = paragraph.fields.get("context")
    if not isinstance(context, str) or context not in seen:
        context = _text(paragraph, "context")
    return seen.setdefault(context, context)


def _question(row: Record, is_nested: bool, events: Counter[tuple[str, str]]) -> str:
    # A published set must be scored whole, and CMRC 2018's trial set has such a question.
    if is_nested and row.fields.get("question") == "":
        events[_BLANK] += 1
        return "?"
    text = _text(row, "question")
    if len(text) > MAX_QUESTION_CHARACTERS or len(text.split()) > MAX_QUESTION_WORDS:
        raise UserError(
            f"{row.place}: the question has {len(text):,} characters, and is over the limit of "
            f"{MAX_QUESTION_WORDS:,} words or {MAX_QUESTION_CHARACTERS:,} characters. Shorten it."
        )
    return text


def _text(record: Record, key: str) -> str:
    if key not in record.fields:
        raise _missing(record, key)
    text = record.fields[key]
    if not isinstance(text, str):
        raise UserError(f"{record.place}: '{key}' must be text, but is {describe(text)}.")
    if not text.strip():
        raise UserError(f"{record.place}: the {key} is empty.")
    return whole_characters(text, record.place, key)


def _identifier(row: Record, position: int) -> str:
    # MRQA keys its predictions by 'qid', and some of its files keep their source's 'id' beside it.
    for key in ("qid", "id") if "detected_answers" in row.fields else ("id", "qid"):
        if name := optional_name(row, key):
            return name
    return str(position)


def _labels(row: Record, identifier: str, context: str) -> tuple[tuple[str, ...], list[_Answer]]:
    """The accepted texts, and the answers to try for a training span, best first."""
    given = _given_answers(row, context)
    answers = [answer for answer in _answers(row, given, context) if answer.text.strip()]
    detected = [answer for answer in _detected_answers(row, context) if answer.text.strip()]
    impossible = _is_impossible(row)
    if answers or detected:
        if impossible:
            raise UserError(f"{row.place}: question {identifier!r} has an answer, but 'is_impossible' is true.")
        return tuple(answer.text for answer in answers or detected), detected + answers
    if impossible or (impossible is None and _lists_no_answers(given)):
        return _NO_ANSWER, []
    raise UserError(
        f"{row.place}: question {identifier!r} has no answer, and training and scoring need 'answers'. If it is "
        "unanswerable, as in SQuAD 2.0, set 'is_impossible' to true. For unlabelled questions, use predict."
    )


def _is_impossible(row: Record) -> bool | None:
    value = row.fields.get("is_impossible")
    if (spelt := "" if is_missing(value) else str(value).strip().lower()) not in _FLAGS:
        raise UserError(f"{row.place}: 'is_impossible' must be true or false, but is {describe(value)}.")
    return _FLAGS[spelt]


def _given_answers(row: Record, context: str) -> Any:
    key = next((key for key in _ANSWER_KEYS if key in row.fields), "answers")
    return _texts(row.fields.get(key), row.place, key, context)


def _texts(value: Any, place: str, key: str, context: str) -> Any:
    """Parse a list that is stored as a string, unless the context contains that string, which makes it an answer."""
    return value if isinstance(value, str) and value in context else unpacked(value, place, key)


def _lists_no_answers(answers: Any) -> bool:
    """An empty list means that there is no answer. A blank or a null may only mean that the question is unlabelled."""
    texts = answers.get("text") if isinstance(answers, Mapping) else answers
    return isinstance(texts, list | tuple) and not texts


def _answers(row: Record, value: Any, context: str) -> Iterator[_Answer]:
    """Accept a list of objects (SQuAD), an object of lists (Hugging Face), and bare texts (MRQA, plain rows)."""
    offsets = [row.fields[key] for key in _OFFSET_KEYS if not _is_no_offset(row.fields.get(key))]
    if offsets and not any(isinstance(item, dict | Mapping) for item in _as_list(value)):
        value = {"text": value, "answer_start": offsets[0]}
    for item in _as_list(value):
        fields = as_record(row.place, item).fields if isinstance(item, dict | Mapping) else {"text": item}
        if "text" not in fields:
            raise UserError(f"{row.place}: an answer has no 'text' field, only {list(fields)!r:.200}.")
        texts = _as_list(fields["text"])
        claimed = unpacked(fields.get("answer_start"), row.place, "answer_start")
        starts = _as_list(None if _is_no_offset(claimed) else claimed) or [None] * len(texts)
        if texts and len(starts) != len(texts):
            raise UserError(f"{row.place}: the answers have {len(texts)} 'text' but {len(starts)} 'answer_start'.")
        for text, start in zip(texts, starts, strict=False):
            yield _Answer(_answer_text(text, row.place, context), _offset(start, row.place))


def _detected_answers(row: Record, context: str) -> Iterator[_Answer]:
    """MRQA's spans include their last character, and match the answer only once both are normalised."""
    if row.fields.get("detected_answers") is None:
        return
    for answer in _children(row, "detected_answers", "detected answer"):
        text = _answer_text(answer.fields.get("text"), answer.place, context)
        for span in _list(answer, "char_spans"):
            bounds = [_offset(bound, answer.place) for bound in _as_list(span)]
            if len(bounds) != 2 or bounds[0] is None or bounds[1] is None:
                raise UserError(f"{answer.place}: 'char_spans' must be a list of [first, last] pairs.")
            spanned = context[bounds[0] : bounds[1] + 1]
            is_match = spanned.strip() and normalized_words(spanned) == normalized_words(text)
            yield _Answer(spanned if is_match else text, bounds[0])


def _is_no_offset(value: object) -> bool:
    return is_missing(value) or (isinstance(value, str) and value.strip().lower() in _NO_OFFSET)


def _as_list(value: Any) -> list[Any] | tuple[Any, ...]:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def _answer_text(value: object, place: str, context: str) -> str:
    text = text_or_number(value, place, "answer")
    # A number does not show whether it was written "2" or "2.0", so the context decides.
    return str(value) if isinstance(value, float) and str(value) in context else text


def _offset(value: object, place: str) -> int | None:
    if type(value) is int:
        return value
    if _is_no_offset(value):
        return None
    digits = text_or_number(value, place, "answer's offset").strip().removesuffix(".0")
    if not re.fullmatch(r"-?[0-9]{1,18}", digits):
        raise UserError(f"{place}: the answer's offset must be a whole number, but is {describe(value)}.")
    return int(digits)


def _training_span(context: str, answers: list[_Answer], events: Counter[tuple[str, str]]) -> tuple[int, int]:
    """Return the span of the first answer that is in the context, without outer spaces. Count repairs in `events`."""
    for text, claimed in answers:
        if claimed is not None and claimed >= 0 and context.startswith(text, claimed):
            return claimed + len(text) - len(text.lstrip()), claimed + len(text.rstrip())
        if span := _find(context, text, claimed):
            events[_SEARCHED if claimed is None else _REPAIRED] += 1
            return span
    events[_ABSENT if answers else _UNANSWERABLE] += 1
    return -1, -1


def _find(context: str, text: str, near: int | None) -> tuple[int, int] | None:
    """The occurrence nearest to an offset. Without one, the first whole-word occurrence: "one", not "someone"."""
    # Any spacing matches, as in the score. The lookahead finds overlapping occurrences too.
    words = r"\s+".join(map(re.escape, text.split()))
    spans = (match.span(1) for match in re.finditer(f"(?=({words}))", context))
    if near is None:
        return min(spans, key=lambda span: _cuts_a_word(context, *span), default=None)
    return min(spans, key=lambda span: abs(span[0] - near), default=None)


def _cuts_a_word(context: str, start: int, end: int) -> bool:
    return context[max(start - 1, 0) : start].isalnum() or context[end : end + 1].isalnum()
