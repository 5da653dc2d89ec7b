import json
import os
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.data.files.records import as_record
from rlnlp.errors import UserError
from rlnlp.tasks.span_qa.data.reader import Question, read_questions

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)

CONTEXT = "  Zoë 😀 keeps\r\na red kite. Pim keeps a red kite from 1907. "
EXPECTED = [
    Question("q1", CONTEXT, "What does Pim keep?", ("red kite", "kite"), 39, 47),
    Question("2", CONTEXT, "From when?", ("1907",), 53, 57),
]
LABELS = [
    ("q1", "What does Pim keep?", [("red kite", 39), ("kite", 43)]),
    (2, "From when?", [("1907", 53)]),
]
SQUAD_QUESTIONS = [
    {"id": key, "question": question, "answers": [{"text": text, "answer_start": start} for text, start in answers]}
    for key, question, answers in LABELS
]
HUGGING_FACE = [
    {
        "id": str(key),
        "context": CONTEXT,
        "question": question,
        "answers": {"text": [text for text, _ in answers], "answer_start": [start for _, start in answers]},
    }
    for key, question, answers in LABELS
]
MRQA_QUESTIONS = [
    {
        "qid": key,
        "id": "from the source",
        "question": question,
        "answers": [text for text, _ in answers],
        "detected_answers": [{"text": text, "char_spans": [[start, start + len(text) - 1]]} for text, start in answers],
    }
    for key, question, answers in LABELS
]
LAYOUTS = {
    "squad": [{"version": "1.1", "data": [{"paragraphs": [{"context": CONTEXT, "qas": SQUAD_QUESTIONS}]}]}],
    "hugging face": HUGGING_FACE,
    "wrapped rows": [{"data": HUGGING_FACE}],
    "mrqa": [{"header": {"split": "dev"}}, {"context": CONTEXT, "qas": MRQA_QUESTIONS}],
}


def parse(*rows, labelled=True):
    return read_questions([as_record(f"row {number}", row) for number, row in enumerate(rows, start=1)], labelled)


def row(**changes):
    return {"context": CONTEXT, "question": "What?", "answers": ["kite"], **changes}


def upper_case_keys(value):
    if isinstance(value, dict):
        return {key.upper(): upper_case_keys(item) for key, item in value.items()}
    return [upper_case_keys(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("restyle", [list, upper_case_keys])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_agree(tmp_path, layout, restyle):
    path = tmp_path / "dev.json"
    path.write_text("\n".join(map(json.dumps, restyle(LAYOUTS[layout]))))
    questions, notes = read_questions(path, labelled=True)
    assert (questions, notes) == (EXPECTED, [])
    assert questions[0].context is questions[1].context


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(HUGGING_FACE), tmp_path / "dev.parquet")
    assert read_questions(tmp_path / "dev.parquet", labelled=True) == (EXPECTED, [])


def test_prediction_ignores_answers_and_numbers_the_rows():
    reading = parse(row(answers={"broken": True}), {"context": CONTEXT, "question": "What?"}, labelled=False)
    assert reading == ([Question(key, CONTEXT, "What?", (), -1, -1) for key in "12"], [])


@quick
@given(context=st.text("ab ", min_size=1).filter(str.strip), text=st.text("ab", min_size=1, max_size=3), data=st.data())
def test_offsets_go_to_the_nearest_occurrence(context, text, data):
    claimed = data.draw(st.integers(-3, len(context) + 3))
    (question,), notes = parse(row(context=context, answers=[{"text": text, "answer_start": claimed}]))
    occurrences = [start for start in range(len(context)) if context[start : start + len(text)] == text]
    nearest = min(occurrences, key=lambda start: abs(start - claimed), default=-1)
    assert (question.start, question.end) == (nearest, nearest + len(text) if occurrences else -1)
    assert (question.context, question.references) == (context, (text,))
    assert bool(notes) == (claimed not in occurrences)


@pytest.mark.parametrize(
    "changes",
    [
        '{"answers": "kite", "answer_start": NaN, "is_impossible": NaN}',
        '{"answers": "kite", "answer_start": ""}',
        '{"answers": [{"text": "kite"}], "answer_start": NaN}',
        '{"answers": [{"text": "kite", "answer_start": NaN}]}',
        '{"answers": {"text": ["kite"], "answer_start": [NaN]}}',
        '{"answers": {"text": ["kite", "red kite"], "answer_start": NaN}}',
    ],
)
def test_a_data_frames_gap_is_a_missing_offset(tmp_path, changes):
    (tmp_path / "rows.jsonl").write_text(json.dumps(row(**json.loads(changes))))
    (question,), notes = read_questions(tmp_path / "rows.jsonl", labelled=True)
    assert (question.start, question.end) == (21, 25)
    assert notes == ["1 answer had no offset and was placed at its first occurrence"]


def test_notes_count_what_happened():
    shifted = row(answers=[{"text": "red kite", "answer_start": 38}])
    assert parse(shifted, shifted, row(answers=["owl"])).notes == [
        "2 answer offsets were wrong and were repaired from the answer text",
        "1 question has an answer that is not in its context: it is scored, but not trained on",
    ]


@pytest.mark.parametrize(
    ("changes", "references", "span"),
    [
        ({"answers": [{"text": 1907, "answer_start": "53"}]}, ("1907",), (53, 57)),
        ({"answers": {"text": 1907.0, "answer_start": 53.0}}, ("1907",), (53, 57)),
        ({"context": "Version 2.0", "answers": [2.0]}, ("2.0",), (8, 11)),
        ({"context": "0 wins", "answers": [0], "answer_start": [0]}, ("0",), (0, 1)),
        ({"answers": [{"text": " red kite ", "answer_start": 38}]}, (" red kite ",), (39, 47)),
        ({"answers": [{"text": "keeps a\xa0red", "answer_start": 8}]}, ("keeps a\xa0red",), (8, 20)),
        ({"answers": ["owl", "", "Pim"]}, ("owl", "Pim"), (27, 30)),
        ({"context": "someone has one", "answers": "one"}, ("one",), (12, 15)),
        ({"detected_answers": [{"text": "The Red Kite", "char_spans": [[39, 46]]}]}, ("kite",), (39, 47)),
        ({"detected_answers": [{"text": "red kite", "char_spans": [[37, 44]]}]}, ("kite",), (39, 47)),
    ],
)
def test_answers_as_people_write_them(changes, references, span):
    (question,) = parse(row(**changes)).examples
    assert (question.references, (question.start, question.end)) == (references, span)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (row(id=7.0), "the id '7' was already used at row 1"),
        (row(id=True), "id must be text or a number"),
        (row(id="q", answers=None), "question 'q' has no answer.*SQuAD 2.0"),
        (row(answers=[" "]), "has no answer"),
        (row(answers=[], is_impossible=False), "has no answer"),
        (row(is_impossible=True), "has an answer, but 'is_impossible' is true"),
        (row(is_impossible="maybe"), "'is_impossible' must be true or false"),
        (row(answers={"text": ["red", "kite"], "answer_start": [17]}), "2 'text' but 1 'answer_start'"),
        (row(answers=[{"value": "kite"}]), "no 'text' field"),
        (row(answers=[float("nan")]), "answer must be text or a number"),
        (row(answers=[{"text": "kite", "answer_start": 1.5}]), "whole number"),
        (row(detected_answers=[{"text": "kite", "char_spans": [3, 7]}]), "pairs"),
        (row(question=" "), "question is empty"),
        (row(context=""), "context is empty"),
        (row(context=["Pim"]), "must be text, but is a list"),
        (row(context="cut \ud83d"), "half of a character"),
        (row(question="a " * 1_001), "over the limit"),
        ({"context": CONTEXT}, "no 'question' field"),
        ({"article": "Text.", "highlights": "Text."}, "no 'context' field, only .*highlights"),
        ({"data": {"a": 1}}, "'data' must be a list"),
    ],
)
def test_mistakes_are_named_by_place(bad, message):
    with pytest.raises(UserError, match=f"^row 2.*{message}"):
        parse(row(id="7"), bad)


def test_a_question_at_the_limit_and_a_context_of_any_length_are_read():
    assert parse(row(context="a " * 200_000, question="a " * 1_000)).examples


@pytest.mark.parametrize(
    "changes",
    [
        {"answers": [], "is_impossible": True, "plausible_answers": [{"text": "kite", "answer_start": 43}]},
        {"answers": []},
        {"answers": {"text": [], "answer_start": []}},
        {"answers": None, "is_impossible": 1},
        {"answers": "", "is_impossible": "TRUE"},
    ],
)
def test_unanswerable_questions_as_people_write_them(changes):
    questions, notes = parse(row(), row(**changes))
    assert [(question.unanswerable, question.start >= 0) for question in questions] == [(False, True), (True, False)]
    assert "1 question is unanswerable" in notes


def test_an_empty_question_of_a_published_set_is_kept():
    questions, notes = parse({"context": CONTEXT, "qas": [SQUAD_QUESTIONS[0] | {"question": ""}]})
    assert ([question.question for question in questions], notes) == (
        ["?"],
        ["1 question is empty, and is read as '?'"],
    )


def test_a_file_without_questions_is_refused(tmp_path):
    (tmp_path / "dev.json").write_text('{"data": []}')
    with pytest.raises(UserError, match=r"dev\.json holds no questions"):
        read_questions(tmp_path / "dev.json", labelled=False)


KEYS = st.sampled_from(["id", "answers", "text", "answer_start", "detected_answers", "char_spans", "qas", "question"])
values = st.recursive(
    st.sampled_from([None, True, -1, 3, 10**30, 1.5, "", " ", "kite", "3"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@quick
@given(st.dictionaries(KEYS, values, max_size=2))
def test_any_row_gives_a_sound_question_or_a_message(changes):
    try:
        questions = parse(row(**changes)).examples
    except UserError as error:
        assert str(error).startswith("row 1")
        return
    for question in questions:
        assert question.references
        assert question.start == question.end == -1 or 0 <= question.start < question.end <= len(CONTEXT)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "count"),
    [("dev-v1.1.json.xz", 10_570), ("mrqa-SQuAD-dev.jsonl.gz", 10_507), ("hf-layout-dev-sample.parquet", 1_057)],
)
def test_published_files(name, count):
    path = Path(os.environ.get("RLNLP_TEST_DATA", "absent")) / "qa" / name
    if not path.exists():
        pytest.skip(f"{name} is not under RLNLP_TEST_DATA")
    questions, notes = read_questions(path, labelled=True)
    assert (len(questions), notes) == (count, [])
