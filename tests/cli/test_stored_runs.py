"""Run folders that a released version wrote must open whole. Never rewrite them: add a folder for each new format."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import rlnlp
from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.tasks import TASKS

STORED = sorted(path.parent for path in (Path(__file__).parents[1] / "stored_runs").glob("format-*/*/result.json"))
each_stored_run = pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_task_has_one():
    assert {path.name for path in STORED} == set(TASKS)


@each_stored_run
def test_it_predicts_as_it_did(stored):
    # Dialogue's own predictions are whole conversations, so what `predict` gave was kept beside them.
    recorded = stored / ("replies.jsonl" if stored.name == "dialogue" else "predictions.validation.jsonl")
    assert rlnlp.load(stored, "cpu").predict(stored / "examples.jsonl") == read_lines(recorded)


@each_stored_run
def test_it_is_reported_on(stored, tmp_path, capsys):
    assert main(["report", str(stored), "--output", str(tmp_path)]) == 0
    result = RunFolder(stored).result()
    assert f"{result['metrics'][result['headline']]:.2f}" in capsys.readouterr().out


@each_stored_run
def test_its_last_checkpoint_can_be_trained_on(stored, tmp_path, monkeypatch):
    run = RunFolder(Path(shutil.copytree(stored, tmp_path / "run")))
    checkpoint = torch.load(run.checkpoint("last"), weights_only=True)
    checkpoint["position"] |= {"step": checkpoint["position"]["step"] - 1, "finished": False}
    torch.save(checkpoint, run.checkpoint("last"))
    run.update_result(status="running")
    run.write_config(run.config() | {"runtime": run.config()["runtime"] | {"cache_dir": str(tmp_path / "cache")}})
    monkeypatch.chdir(run.path)
    assert main(["resume", "."]) == 0
    assert run.result()["status"] == "finished"
