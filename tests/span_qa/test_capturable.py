"""The shared checks of the fast path, on every reader, with windows and with unanswerable questions."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from rlnlp.tasks.span_qa.data.demo import demo_questions
from rlnlp.tasks.span_qa.task import SpanQA

CHECKS = runpy.run_path(str(Path(__file__).parents[1] / "training" / "test_fast_path.py"))
MNEMONIC = "task=mnemonic_reader model.hidden=4 model.dropout=0.1"
TRANSFORMER = "task=transformer_qa model.encoder={encoder} model.dropout=0.1"
ABSTAINING = [
    "task=dcnplus model.hidden=4 model.pool=2 baseline=expected",
    f"{MNEMONIC} model.window=32 model.encoder={{encoder}} baseline=learned",
    f"{TRANSFORMER} baseline=learned reward=exact_match",
]
each_method = pytest.mark.parametrize("method", [MNEMONIC, TRANSFORMER, *ABSTAINING])


@pytest.fixture
def settings(method, tmp_path, monkeypatch):
    def some_unanswerable(self, count, seed):
        questions = demo_questions(count, seed)
        questions[::3] = [replace(question, references=("",), start=-1, end=-1) for question in questions[::3]]
        return questions

    if method in ABSTAINING:
        monkeypatch.setattr(SpanQA, "demo", some_unanswerable)
    return f"{method} cache_dir={tmp_path}/cache"


@each_method
def test_the_step_never_waits_for_the_host(tmp_path, settings):
    CHECKS["test_the_step_never_waits_for_the_host"](tmp_path, settings)


@pytest.mark.gpu
@each_method
def test_replay_matches_eager(tmp_path, settings):
    CHECKS["test_replay_matches_eager_across_buckets_while_the_schedule_moves"](tmp_path, settings)
