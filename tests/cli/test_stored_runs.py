"""Run folders that a released version wrote must open whole. Never rewrite them: add a folder for each new format."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import rlnlp
from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import TASKS, find_task
from rlnlp.runs.folder import FORMAT, RunFolder
from rlnlp.runs.settings import flatten

STORED = sorted(path.parent for path in (Path(__file__).parents[1] / "stored_runs").glob("format-*/*/result.json"))
each_stored_run = pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
FIRST_FORMATS = {"generation": 2}  # of the tasks that came after format 1
RESCORED = {"dialogue"}  # the tasks whose scores mean something else than they did in the stored runs

# What a run had in effect if it was stored before the setting existed. A new setting gets its line here.
EARLIER_VALUES = {
    "data.allow_overlap": True,
    "data.max_held_out": None,
    "data.several_references": None,
    "data.stable_split": False,
    "data.subtitles": True,
    "model.abstain_threshold": 0.0,
    "model.block_ngrams": None,
    "model.context_turns": 2,
    "model.cues": False,
    "model.distractor_share": 0.0,
    "model.judge": None,
    "model.korean_syllables": False,
    "model.n_best": 0,
    "model.rouge_tokenizer": "english",
    "model.short_window": None,
    "model.window": None,
    "model.window_overlap": 128,
    "stages.main.batch_size": None,
    "stages.main.estimator.clip": None,
    "stages.main.estimator.updates": None,
    "stages.main.objective.handover": None,
    "callbacks": {},
    "optimizer.options": {},
    "optimizer.target": "torch.optim.AdamW",
    "runtime.lightning": {},
    "runtime.loggers": {},
    "scheduler": None,
    "task_source": None,
    "trainer.lightning": {},
    "trainer.validate_every_steps": None,
    "trainer.cpu_bfloat16": False,
    "trainer.selection_share": None,
}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def copy_as_stopped(stored, folder, seed=0):
    """One step before its end."""
    run = RunFolder(Path(shutil.copytree(stored, folder)))
    checkpoint = torch.load(run.checkpoint("last"), weights_only=True)
    checkpoint["position"] |= {"step": checkpoint["position"]["step"] - 1, "finished": False}
    torch.save(checkpoint, run.checkpoint("last"))
    run.update_result(status="running", seed=seed)
    runtime = run.config()["runtime"] | {"cache_dir": str(folder.parent / "cache")}
    run.write_config(run.config() | {"seed": seed, "runtime": runtime})
    return run


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_task_has_one_in_every_format(number):
    existing = {task for task in TASKS if FIRST_FORMATS.get(task, 1) <= number}
    assert {path.name for path in STORED if RunFolder(path).result()["format"] == number} == existing


@each_stored_run
def test_its_settings_keep_their_meaning(stored):
    run = RunFolder(stored)
    plan, written = run.plan(), flatten(run.config())
    spec = find_task(plan.task)
    typed = {"data": spec.data_settings(plan.data), "model": spec.model_settings(plan.model)}
    today = flatten(plan.model_dump(mode="json") | {key: part.model_dump(mode="json") for key, part in typed.items()})
    assert today == written | {key: EARLIER_VALUES[key] for key in today.keys() - written.keys()}


@each_stored_run
def test_it_predicts_as_it_did(stored):
    # These runs' own predictions hold conversations or rewards, so what `predict` gave was kept beside them.
    recorded = stored / (
        "replies.jsonl" if stored.name in ("dialogue", "generation") else "predictions.validation.jsonl"
    )
    assert rlnlp.load(stored, "cpu").predict(stored / "examples.jsonl") == read_lines(recorded)


@each_stored_run
def test_it_is_reported_on(stored, tmp_path, capsys, with_figures):
    assert main(["report", str(stored), "--output", str(tmp_path)]) == 0
    result = RunFolder(stored).result()
    assert f"{result['metrics'][result['headline']]:.2f}" in capsys.readouterr().out


@each_stored_run
def test_its_last_checkpoint_can_be_trained_on(stored, tmp_path, monkeypatch):
    run = copy_as_stopped(stored, tmp_path / "run")
    monkeypatch.chdir(run.path)
    assert main(["resume", "."]) == 0
    assert run.result()["status"] == "finished"


@each_stored_run
def test_its_own_command_can_start_from_it(stored):
    run = RunFolder(stored)
    (plan,) = plans_for([*run.plan().overrides, f"init_from='{stored}'"])
    saved = find_task(plan.task).model_settings(run.model_settings())
    assert all(plan.model[key] in (value, None) for key, value in saved.encoding().items())


@each_stored_run
def test_it_is_pooled_with_a_new_seed_of_its_command_only_within_its_format(stored, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "old"))
    assert main([*RunFolder(stored).plan().overrides, "seed=99", "hydra.run.dir=../new"]) == 0
    capsys.readouterr()
    assert main(["report", ".", "../new"]) == 0
    is_comparable = RunFolder(stored).result()["format"] == FORMAT and stored.name not in RESCORED
    assert (" 2/2 " in capsys.readouterr().out) == is_comparable


def test_an_earlier_sweeps_resumed_job_stays_with_its_finished_ones_and_a_new_job_does_not(
    tmp_path, monkeypatch, capsys
):
    stored = RunFolder(STORED[0])
    monkeypatch.chdir(shutil.copytree(stored.path, tmp_path / "project"))
    jobs = [{"folder": str(seed), "overrides": [*stored.plan().overrides, f"seed={seed}"]} for seed in range(3)]
    shutil.copytree(stored.path, tmp_path / "0")
    copy_as_stopped(stored.path, tmp_path / "1", seed=1)
    (tmp_path / "sweep.json").write_text(json.dumps({"format": 1, "directory": ".", "jobs": jobs}))
    assert main(["resume", str(tmp_path)]) == 0
    shown = capsys.readouterr()
    assert "an earlier rlnlp began this sweep" in shown.err
    assert " 2/2 " in shown.out
    assert " 1/1 " in shown.out
