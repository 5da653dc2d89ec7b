import gzip
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.errors import UserError
from rlnlp.tasks.babi.data.reader import parse_stories, stream_questions
from rlnlp.tasks.babi.data.vocabulary import split_words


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
        ("1 your persona: i like tea.\n2 hi\thello", ", line 1: this is a PersonaChat conversation"),
        ("story,question,answer\n\"['A.', 'B.']\",Who?,A", ", line 2: 'story' is a list written out as text"),
        ("[]", " holds no questions"),
        ('{"story": "Ana left.", "question": "Who?"}', ", line 1: there is no 'answer' field"),
        ('{"story": [1], "question": "Who?"}', ", line 1: 'story' must be a text or a list of texts"),
        ('{"story": " ", "question": "Who?"}', ", line 1: the story is empty"),
        ('{"story": "a", "question": null}', ", line 1: the question must be text"),
        ('{"story": "\\ud83d", "question": "Who?"}', ", line 1: the story holds half of a character"),
        ('{"id": 1, "story": "a", "question": "b", "answer": "c"}\n' * 2, ", line 2: the id '1' was already used"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_named_with_its_file_and_line(tmp_path, text, message):
    with pytest.raises(UserError, match=re.escape(f"stories.txt{message}")):
        read(tmp_path, text)


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t"), ("a.txt", ";")])
def test_a_table_is_read_whatever_its_name(tmp_path, name, separator):
    rows = ["\ufeffMy stories", "", "Story|Question|Answer", "Ana left. Bo came.|Who left?|Ana", "||"]
    (tmp_path / name).write_bytes("\r\n".join(rows).replace("|", separator).encode())
    (question,) = read_questions(tmp_path / name, True)
    assert (question.story, question.question, question.answer) == (("Ana left.", "Bo came."), "Who left?", "ana")


def test_a_number_from_a_data_frame_is_an_answer(tmp_path):
    (question,) = read(tmp_path, '{"story": "Ana and Bo left.", "question": "How many left?", "answer": 2.0}')
    assert question.answer == "2"


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    composed, apart = (read(tmp_path, f"1 A {word}.\n2 Where?\t{word}")[0] for word in ("Caf\xe9", "Cafe\u0301"))
    assert composed.answer == apart.answer == "café"
    assert split_words(apart.story[0]) == ["a", "café", "."]


WORDS = st.lists(st.sampled_from(["Ana", "zoë", "花园", "7", "cup,pen", "🙂"]), min_size=1, max_size=3).map(" ".join)
STATEMENT = st.tuples(WORDS.map("{}.".format), st.none())
QUESTION = st.tuples(st.builds("{}{}".format, WORDS, st.sampled_from("?？")), WORDS)
STORY = st.builds(lambda first, rest: [first, *rest], STATEMENT, st.lists(STATEMENT | QUESTION, max_size=4))


@settings(max_examples=60, deadline=None)
@given(st.lists(STORY, min_size=1, max_size=3), QUESTION, st.sampled_from(["", "\t1", "\t2 1"]), st.booleans())
def test_stories_read_back_as_written(stories, last, support, labelled):
    lines, expected = [], []
    for story in [*stories[:-1], [*stories[-1], last]]:
        for number, (text, answer) in enumerate(story, start=1):
            lines.append(f"{number} {text}" + (f"\t{answer}{support}" if answer and labelled else ""))
            if answer:
                statements = tuple(earlier for earlier, answered in story[:number] if not answered)
                expected.append((statements, text, answer.lower() if labelled else ""))
    questions = parse_stories(enumerate(lines, start=1), "stories", labelled)
    assert [(each.story, each.question, each.answer) for each in questions] == expected
    assert len({each.id for each in questions}) == len(expected)


SCRAPS = st.lists(st.sampled_from([*"\t\t ?.1٣", "Ana", "\xa0", "\u2028"]), max_size=5).map("".join)


@settings(max_examples=100, deadline=None)
@given(st.lists(st.builds("{} {}".format, st.integers(1, 2), SCRAPS) | SCRAPS, max_size=3), st.booleans())
def test_any_lines_give_sound_questions_or_a_message(lines, labelled):
    try:
        questions = parse_stories(enumerate(lines, start=1), "stories", labelled)
    except UserError as error:
        assert re.match(r"stories(, line [123]:| holds no questions)", str(error))
    else:
        assert questions
        assert all(each.question and bool(each.answer) == labelled and all(each.story) for each in questions)
