"""What people type around the commands."""

import os
import sys
from pathlib import Path

import pytest

from rlnlp.cli import main

RUN = str(Path(__file__).parents[1] / "stored_runs" / "format-1" / "babi")


@pytest.fixture
def predict(tmp_path):
    (tmp_path / "story.txt").write_text("1 Ana went home.\n2 Where is Ana?")
    return lambda *others: main(["predict", RUN, str(tmp_path / "story.txt"), *others])


@pytest.mark.parametrize(
    "others", [["accelerator=cpu"], ["trainer.accelerator=cpu"], ["--accelerator", "cpu", "task=babi"]], ids=" ".join
)
def test_predict_takes_the_words_that_training_took(predict, others, capsys):
    assert predict(*others) == 0
    assert '"answer"' in capsys.readouterr().out


def test_predict_refuses_another_task_and_a_second_file(predict, capsys):
    assert predict("task=refresh") == 1
    assert "trained for task=babi, not task=refresh" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        predict("more.txt")
    assert "'more.txt' is not KEY=VALUE" in capsys.readouterr().err


def test_a_closed_pipe_ends_predict_quietly(predict, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w", buffering=1) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert predict() == 141


@pytest.mark.parametrize("arguments", [["task=babi", "--help"], ["prepare", "-h"]], ids=" ".join)
def test_help_may_follow_other_arguments(arguments, capsys):
    assert main(arguments) == 0
    assert "predict RUN FILE" in capsys.readouterr().out


def test_a_report_goes_to_the_home_folder_that_a_tilde_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert main(["report", RUN, "--output=~/report"]) == 0
    assert (tmp_path / "home" / "report" / "report.html").is_file()
