"""What `predict` and `evaluate` are given, and what they say about the model."""

import io
import json
import os
import signal
import threading

import pytest
from example_rows import ROWS
from interrupting import signalled
from reporting import report_on
from running import RUN_PY, TINY, train

import rlnlp
from rlnlp.cli import main
from rlnlp.errors import UserError

STORED = RUN_PY.parent / "tests" / "stored_runs" / "format-1"
BABI = ["task=babi", *TINY, "model.hidden=8", "stages.main.steps=4"]


def lines_for(task, count):
    """More than one buffer's worth, so that a look at the top would lose some."""
    if task == "dialogue":
        return "".join(f"Hello, {'my good friend ' * 20}{n}.\n" for n in range(count)).encode()
    return "".join(json.dumps(ROWS[task](n) | {"note": "x" * 300}) + "\n" for n in range(count)).encode()


@pytest.mark.parametrize("task", ["dcnplus", "refresh", "babi", "dialogue"])
def test_a_pipe_and_standard_input_give_every_row(task, tmp_path, monkeypatch):
    model, content = rlnlp.load(STORED / task, "cpu"), lines_for(task, 40)
    (tmp_path / "file").write_bytes(content)
    expected = model.predict(tmp_path / "file")
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content], daemon=True).start()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert len(expected) == 40
    assert model.predict(tmp_path / "pipe") == model.predict("-") == expected


def test_a_mistake_on_standard_input_is_placed_there(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines_for("dcnplus", 1) + b"{oops\n")))
    assert main(["evaluate", str(STORED / "dcnplus"), "-"]) == 1
    assert "Error: standard input, line 2" in capsys.readouterr().err


def test_a_pipe_is_refused_as_training_data(tmp_path, capsys):
    os.mkfifo(tmp_path / "pipe")
    assert main(["task=babi", "data=files", "data.train=pipe"]) == 1
    assert "data.train=pipe is a pipe" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["A long article. " * 100, "短い", "null\0byte"])
def test_text_in_place_of_a_file_is_explained(text):
    with pytest.raises(UserError, match="A string is taken for a file's name"):
        rlnlp.load(STORED / "refresh", "cpu").predict(text)


def test_an_unfinished_run_says_whose_weights_it_has(tmp_path, caplog, capsys):
    with signalled(signal.SIGTERM, "main", 1):
        assert main([*BABI, "stages.warm_start.steps=3", "objective=rl", "hydra.run.dir=run"]) == 143
    said = "run is unfinished, and its weights are from step 3 of stage warm_start, before any training in main"
    rlnlp.load("run")
    assert said in caplog.text
    train(tmp_path / "onward", *BABI, "init_from=run")
    assert said in capsys.readouterr().out
    assert main(["resume", "run"]) == 0
    caplog.clear()
    rlnlp.load("run")
    assert not caplog.text


def test_a_run_that_ends_on_one_constant_action_says_so(tmp_path, capsys):
    (tmp_path / "river.py").write_text("def reward(answers, *_):\n    return [a == 'river' for a in answers]\n")
    overrides = ["reward=river.py:reward", "estimator=exact", "stages.main.steps=30", "stages.main.learning_rate=0.1"]
    run = train(tmp_path / "run", *BABI, *overrides)
    assert "one constant output, 'river', for 100% of the validation examples" in capsys.readouterr().out
    assert "1 of 1 seeds ended on one constant output" in report_on(run.path)[0]


def test_a_model_that_learned_is_not_called_constant(tmp_path):
    run = train(tmp_path / "run", "task=babi", *TINY, "stages.main.steps=40")
    assert "constant_action" not in run.result()


def test_evaluating_on_the_split_that_picked_the_weights_says_so(caplog):
    model = rlnlp.load(STORED / "babi", "cpu")
    model.evaluate([ROWS["babi"](500)])
    assert "picked the weights" not in caplog.text
    model.evaluate(STORED / "babi" / "examples.jsonl")
    assert "the validation split picked the weights" in caplog.text
