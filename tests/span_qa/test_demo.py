import re

import pytest

from rlnlp.tasks.span_qa.data.demo import demo_questions

# How each link is stated, from the person asked about to the one who has the role.
LINKS = {
    "teacher": r"(\w+) teaches {0}\.|{0} studies under (\w+)\.",
    "boss": r"(\w+) employs {0}\.|{0} reports to (\w+)\.",
    "doctor": r"(\w+) treats {0}\.|{0} consults (\w+)\.",
}


@pytest.fixture(scope="module")
def questions():
    return demo_questions(1000, seed=0)


def tokens(text):
    return re.findall(r"\w+|[^\w\s]", text)


def answering_sentence(question):
    context = question.context
    return context[context.rfind(".", 0, question.start) + 1 : context.index(".", question.start)]


def test_seeds_repeat_and_share_nothing(questions):
    assert demo_questions(20, seed=0) == questions[:20]
    others = demo_questions(300, seed=1)
    assert len({question.id for question in questions + others}) == 1300
    assert len({question.context for question in questions + others}) == 1300


def test_answers_are_whole_words_at_their_offsets(questions):
    for question in questions:
        assert question.references == (question.context[question.start : question.end],)
        assert question.context[: question.start][-1:] in ("", " ")
        assert question.context[question.end] in " ."


def test_sizes(questions):
    assert all(40 <= len(tokens(question.context)) <= 70 for question in questions)
    assert {len(question.references[0].split()) for question in questions} == {1, 2, 3, 4, 5}
    words = {word for question in questions for word in tokens(f"{question.context} {question.question}")}
    assert 150 < len(words) < 400


def test_questions_paraphrase(questions):
    for question in questions:
        shared = set(tokens(question.question)) & set(tokens(answering_sentence(question)))
        assert all(word.istitle() or word in {"the", "of", "to", "is", "on"} for word in shared)


def test_the_name_alone_does_not_find_the_answer(questions):
    for question in questions:
        (name,) = [word for word in tokens(question.question)[1:] if word.istitle()]
        assert tokens(question.context).count(name) >= 2


def test_two_hop_questions_are_answered_by_the_linked_person(questions):
    two_hop = 0
    for question in questions:
        if asked := re.search(r"the (teacher|boss|doctor) of (\w+)", question.question):
            two_hop += 1
            (link,) = re.findall(LINKS[asked[1]].format(asked[2]), question.context)
            assert "".join(link) in tokens(answering_sentence(question))
            assert asked[2] not in tokens(answering_sentence(question))
    assert 250 < two_hop < 350
