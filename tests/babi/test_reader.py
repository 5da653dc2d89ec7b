import gzip
import json
import re

import pytest

from rlnlp.errors import UserError
from rlnlp.tasks.babi.reader import stream_questions


def read_questions(path, labelled):
    return list(stream_questions(path, labelled))


STORIES = (
    "1 Ana walked to the cellar.\n"
    "2 Where is Ana? \tcellar\t1\n"
    "3 Ana gave Bo the key.\n"
    "4 Who has the key?\tBo\t3 1\n"
    "1 Bo took the cup and the pen.\n"
    "2 What has Bo?\tcup,pen\n"
)


def read(tmp_path, text, labelled=True):
    path = tmp_path / "stories.txt"
    path.write_bytes(text.encode())
    return read_questions(path, labelled)


def test_a_story_is_its_earlier_statements_without_its_earlier_questions(tmp_path):
    questions = read(tmp_path, STORIES)
    assert [(q.id, q.story, q.question, q.answer) for q in questions] == [
        ("1", ("Ana walked to the cellar.",), "Where is Ana?", "cellar"),
        ("2", ("Ana walked to the cellar.", "Ana gave Bo the key."), "Who has the key?", "bo"),
        ("3", ("Bo took the cup and the pen.",), "What has Bo?", "cup,pen"),
    ]
    assert questions[0].document == questions[1].document != questions[2].document


@pytest.mark.parametrize(
    "text", ["\ufeff" + STORIES.replace("\n", "\r\n"), STORIES.replace("\n", "\t\t\n\n"), STORIES.rstrip()]
)
def test_line_ends_and_blank_lines_change_nothing(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, STORIES)


def test_a_compressed_file_is_read(tmp_path):
    (tmp_path / "stories.gz").write_bytes(gzip.compress(STORIES.encode()))
    assert read_questions(tmp_path / "stories.gz", True) == read(tmp_path, STORIES)


def test_unlabelled_questions_need_no_answers_and_keep_none(tmp_path):
    bare = read(tmp_path, re.sub(r"\t.*", "", STORIES), labelled=False)
    assert bare == read(tmp_path, STORIES, labelled=False)
    assert [question.answer for question in bare] == ["", "", ""]


def test_a_row_gives_its_story_as_a_text_or_as_a_list(tmp_path):
    rows = [
        {"id": 7, "story": "Ana left. Bo came!\nBo sat", "question": "How many sat?", "answer": 1},
        {"story": ["Dr. Ana left."], "question": "Who left?", "answer": " Ana "},
    ]
    questions = read(tmp_path, "\n".join(map(json.dumps, rows)))
    assert [(q.id, q.story, q.answer) for q in questions] == [
        ("7", ("Ana left.", "Bo came!", "Bo sat"), "1"),
        ("2", ("Dr. Ana left.",), "ana"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 Ana left.\nWho left?\tAna", ", line 2: expected a number"),
        ("1 Ana left.\n\n3 Who left?\tAna", ", line 3: the sentence is numbered 3, but should be 2"),
        ("2 Ana left.", ", line 1: the sentence is numbered 2, but should be 1"),
        ("1 Ana left.\n2 Who left?", ", line 2: the question has no answer"),
        ("1 Ana left.\n2 Who left?\t\t1", ", line 2: the question has no answer"),
        ("1 Ana left.\n2 Who left? Ana 1", ", line 2: a tab must separate"),
        ("1 Ana left.\n2 Who left?\t1\tAna", ", line 2: after a question come"),
        ("1 " + "a" * 2001, ", line 1: a sentence has 2,001 characters"),
        ("1 Ana left.", " holds no questions"),
        ("[]", " holds no questions"),
        ('{"story": "Ana left.", "question": "Who?"}', ", line 1: there is no 'answer' field"),
        ('{"story": [1], "question": "Who?"}', ", line 1: 'story' must be a text or a list of texts"),
        ('{"story": " ", "question": "Who?"}', ", line 1: the story is empty"),
        ('{"story": "a", "question": null}', ", line 1: 'question' must be text"),
        ('{"story": "\\ud83d", "question": "Who?"}', ", line 1: the story holds half of a character"),
        ('{"id": 1, "story": "a", "question": "b", "answer": "c"}\n' * 2, ", line 2: the id '1' was already used"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_named_with_its_file_and_line(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(f"stories.txt{message}")):
        read(tmp_path, text)
