"""Training contexts that are lengthened, so that a reader sees windows without the answer."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from running import open_session

from rlnlp.config.composing import plans_for
from rlnlp.tasks.span_qa.data.distractors import with_distractors
from rlnlp.tasks.span_qa.data.reader import Question


def about(name, answer="kite", question=None, words=10):
    """The context is its name over and over, and then the answer."""
    context = f"{name} " * (words - 1) + answer
    return Question(name, context, question or f"{name}?", (answer,), len(context) - len(answer), len(context))


QUESTIONS = [about(f"c{number}", f"x{number}x") for number in range(40)]


def test_a_share_of_the_contexts_is_filled_up_and_keeps_its_answer():
    found, notes = with_distractors(QUESTIONS, share=0.5, words=35)
    changed = [(long, short) for long, short in zip(found, QUESTIONS, strict=True) if long != short]
    assert len(changed) == 20
    assert notes[0].startswith("20 questions are trained on with distractors")
    for long, short in changed:
        assert len(long.context.split()) == 35
        assert long.context.count(short.context) == 1
        assert long.context[long.start : long.end] == short.references[0]
    assert {long.context.split("\n\n").index(short.context) for long, short in changed} == {0, 1, 2, 3}
    assert with_distractors(QUESTIONS, share=0.5, words=35).examples == found


@pytest.mark.parametrize(
    "unfit",
    [about("other", "KITE."), about("other", "owl", question="Own ?"), about("其他", "猫头鹰")],
    ids=["holds the answer", "answers the same question", "in another script"],
)
def test_an_unfit_context_is_no_distractor(unfit):
    own, fit = about("own"), about("fit", "hawk")
    (long, *_), _ = with_distractors([own, unfit, fit], share=1, words=100)
    assert sorted(long.context.split("\n\n")) == [fit.context, own.context]


def test_unanswerable_questions_get_distractors_too_and_full_contexts_none():
    unanswerable, full = replace(about("none"), references=("",), start=-1, end=-1), about("full", words=30)
    (long, same, *_), _ = with_distractors([unanswerable, full, *QUESTIONS], share=1, words=30)
    assert (len(long.context.split()), long.start, long.end) == (30, -1, -1)
    assert same == full


@pytest.mark.parametrize("task", ["mnemonic_reader", "transformer_qa"])
def test_readers_with_windows_train_with_distractors_by_default(task):
    (plan,) = plans_for([f"task={task}", "data=squad"])
    assert plan.model["distractor_share"] > 0


def test_held_out_contexts_neither_get_distractors_nor_become_them(tmp_path):
    rows = [{"context": one.context, "question": one.question, "answers": one.references} for one in QUESTIONS]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    settings = "task=mnemonic_reader data=files size=small data.validation_share=0.3 model.distractor_share=1"
    session = open_session(tmp_path / "run", *settings.split(), f"data.train={tmp_path}/rows.json")
    trained = [set(one.context.split()) for one in session.data.examples("train")]
    held_out = [set(one.context.split()) for one in session.data.examples("validation")]
    assert min(map(len, trained)) > 2 == max(map(len, held_out))
    assert not set().union(*trained) & set().union(*held_out)


def test_a_run_without_distractors_can_be_trained_on_with_them():
    stored = Path(__file__).parents[1] / "stored_runs" / "format-1" / "mnemonic_reader"
    onward = ["task=mnemonic_reader", f"init_from={stored}"]
    (kept,), (changed,) = plans_for(onward), plans_for([*onward, "model.distractor_share=0.2"])
    assert (kept.model["distractor_share"], changed.model["distractor_share"]) == (0, 0.2)
