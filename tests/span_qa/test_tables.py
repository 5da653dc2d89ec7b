"""Questions in CSV and TSV, and answers that were stored as one string."""

import csv
import json

import numpy as np
import pytest

from rlnlp.data.files.records import as_record
from rlnlp.errors import UserError
from rlnlp.tasks.span_qa.data.reader import Question, read_questions

CONTEXT = 'A kite; then Pim\'s "red" kite,\nfrom 1907 [2].'
TEXTS, STARTS = ["kite", 'Pim\'s "red" kite'], [25, 13]
WANTED = Question("q", CONTEXT, "What?", tuple(TEXTS), 25, 29)
OBJECTS = [{"text": text, "answer_start": start} for text, start in zip(TEXTS, STARTS, strict=True)]
STORED = {
    "python": {"answers": str({"text": TEXTS, "answer_start": STARTS})},
    "json": {"answers": json.dumps({"text": TEXTS, "answer_start": STARTS})},
    "arrays": {"answers": str({"text": np.array(TEXTS, object), "answer_start": np.array(STARTS, np.int32)})},
    "scalars": {"answers": str({"text": list(np.array(TEXTS)), "answer_start": list(np.array(STARTS))})},
    "objects": {"answers": str(OBJECTS)},
    "array of objects": {"answers": str(np.array(OBJECTS))},
    "two columns": {"answers": str(TEXTS), "answer_start": str(STARTS)},
    "flattened": {"answers.text": str(np.array(TEXTS)), "answers.answer_start": str(np.array(STARTS))},
}


def row(**answers):
    return {"id": "q", "context": CONTEXT, "question": "What?"} | answers


def read(**answers):
    (question,), _ = read_questions([as_record("row 1", row(**answers))], labelled=True)
    return question


def write_table(path, fields, delimiter=",", top=""):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(top)
        csv.writer(file, delimiter=delimiter).writerows([fields, fields.values()])
    return path


@pytest.mark.parametrize("form", STORED)
def test_answers_stored_as_one_string_are_unpacked(tmp_path, form):
    assert read(**STORED[form]) == WANTED
    assert read_questions(write_table(tmp_path / "a.csv", row(**STORED[form])), labelled=True) == ([WANTED], [])


@pytest.mark.parametrize(("name", "delimiter"), [("a.CSV", ";"), ("a.tsv", "\t"), ("a.txt", ","), ("stdin", "\t")])
def test_a_table_is_read_whatever_its_name(tmp_path, name, delimiter):
    fields = {"": 0} | {key.title(): value for key, value in row(answer="kite", answer_start=25.0).items()}
    path = write_table(tmp_path / name, fields, delimiter, top="My questions\r\n\r\n")
    assert read_questions(path, labelled=True) == ([Question("q", CONTEXT, "What?", ("kite",), 25, 29)], [])


def test_text_that_is_neither_json_nor_our_table_is_refused_as_such(tmp_path):
    (tmp_path / "a.txt").write_text("passage,query\nA kite.,What?\n")
    with pytest.raises(UserError, match="neither JSON nor a table whose header names 'context' and 'question'"):
        read_questions(tmp_path / "a.txt", labelled=False)


@pytest.mark.parametrize("missing", ["", "NaN", "NA"])
def test_a_missing_offset_in_a_table_is_found_from_the_text(tmp_path, missing):
    path = write_table(tmp_path / "a.csv", row(answer="kite", answer_start=missing))
    (question,), (note,) = read_questions(path, labelled=True)
    assert (question.start, question.end) == (2, 6)
    assert "had no offset" in note


def test_json_is_not_taken_for_a_table_by_its_field_names(tmp_path):
    (tmp_path / "a.txt").write_text(json.dumps(row(tags=["a", "id", "context", "question", "b"], **STORED["json"])))
    assert read_questions(tmp_path / "a.txt", labelled=True).examples == [WANTED]


@pytest.mark.parametrize("stored", ["[]", str({"text": np.array([], object), "answer_start": np.array([], np.int32)})])
def test_a_stored_empty_list_means_unanswerable(stored):
    assert read(answers=stored, answer_start="").unanswerable


@pytest.mark.parametrize(
    ("stored", "references"),
    [
        ("[2]", ("[2]",)),
        ("[1907]", ("1907",)),
        ("[citation needed]", ("[citation needed]",)),
        ("('kite',)", ("kite",)),
        ("{'text': ['kite'], 'answer_start': [nan]}", ("kite",)),
    ],
)
def test_an_answer_that_only_looks_like_a_list_is_kept(stored, references):
    assert read(answers=stored, answer_start="").references == references


@pytest.mark.parametrize("stored", ["['kite', 'red ki", "{'text': list('kite')}", "['a' ... 'z']"])
def test_a_damaged_list_is_refused_and_not_scored_literally(stored):
    with pytest.raises(UserError, match="row 1: 'answers' is a list or an object stored as one string"):
        read(answers=stored)


def test_a_table_without_answers_can_be_predicted_but_not_scored(tmp_path):
    path = write_table(tmp_path / "a.csv", row(answers=""))
    assert read_questions(path, labelled=False).examples == [Question("q", CONTEXT, "What?", (), -1, -1)]
    with pytest.raises(UserError, match=r"a\.csv, line 2: question 'q' has no answer"):
        read_questions(path, labelled=True)
