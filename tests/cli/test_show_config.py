"""`--cfg job`, and the other things that a Hydra user expects of the command."""

import os
import sys
from pathlib import Path

import pytest
import yaml
from hydra.experimental.callback import Callback

from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import TASKS
from rlnlp.runs.sweep import SweepFolder

METHOD = ("objective", "estimator", "baseline", "reward")


@pytest.fixture
def shown(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def show(*arguments):
        assert main([*arguments, "--cfg", "job"]) == 0
        assert not list(tmp_path.iterdir())
        return yaml.safe_load(capsys.readouterr().out)

    return show


@pytest.mark.parametrize("task", TASKS)
def test_resolve_shows_each_stage_of_the_plan(task, shown):
    config, (plan,) = shown(f"task={task}", "--resolve"), plans_for([f"task={task}"])
    assert list(config["stages"]) == list(plan.stages)
    for name, stage in plan.stages.items():
        for group in ("objective", "estimator", "baseline"):
            chosen = getattr(stage, group)
            assert (config["stages"][name][group] or {}).get("name") == (chosen and chosen.name)
    last = list(config["stages"].values())[-1]
    assert [config[group] for group in METHOD] == [last[group] for group in METHOD]
    assert config["trainer"]["batch_size"] == plan.trainer.batch_size
    assert config["model"].items() >= plan.model.items()


def test_resolve_shows_what_one_choice_implies(shown):
    config = shown("task=babi", "baseline=leave_one_out", "--resolve")
    assert (config["objective"]["name"], config["estimator"]["samples"]) == ("rl", 4)
    assert config["reward"]["weights"] == {"accuracy": 1.0}
    targets = [config[group]["_target_"].removeprefix("rlnlp.core.") for group in METHOD]
    assert targets == ["Reinforcement", "Sampled", "LeaveOneOut", "WeightedSum"]
    assert config["model"]["_target_"].endswith(".RecurrentReader")


def test_resolve_shows_lightnings_spellings_where_they_take_effect(shown):
    typed = ["optimizer=sgd", "optimizer.lr=0.5", "trainer.gradient_clip_val=2", "trainer.profiler=simple"]
    config = shown("task=babi", *typed, "logger=csv", "--resolve")
    assert config["optimizer"].items() >= {"_target_": "torch.optim.SGD", "lr": 0.5, "momentum": 0}.items()
    assert config["stages"]["main"]["learning_rate"] == 0.5
    assert (config["trainer"]["gradient_clip"], config["trainer"]["profiler"]) == (2, "simple")
    assert config["logger"]["csv"]["_target_"].endswith("CSVLogger")


def test_without_resolve_every_key_that_can_be_typed_is_listed(shown):
    config = shown("task=babi")
    assert config["estimator"]["samples"] is None and "warm_start" in config["stages"] and "hydra" not in config


def test_a_sweep_shows_its_first_job(shown):
    config = shown("-m", "task=babi", "baseline=learned,none", "seed=4,5", "--resolve")
    assert (config["baseline"]["name"], config["seed"]) == ("learned", 4)


@pytest.mark.parametrize(
    "mistake", ["baseline=leave_one_out estimator.samples=1", "model.hiden=1", "reward=f1", "hydra.run.dir="]
)
def test_resolve_refuses_what_a_run_refuses(mistake, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["task=babi", *mistake.split()]) == 1
    refusal = capsys.readouterr()
    assert main(["task=babi", *mistake.split(), "--cfg", "job", "--resolve"]) == 1
    assert capsys.readouterr() == refusal


def test_hydras_interpolations_resolve(shown, tmp_path):
    config = shown("task=babi", "cache_dir=${hydra:runtime.cwd}/${hydra:runtime.choices.model}", "--resolve")
    assert config["cache_dir"] == f"{tmp_path}/lstm"


def test_a_sweeps_folder_may_be_an_interpolation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["-m", "task=babi", "debug=smoke", "hydra.sweep.dir=by_task/${task}"]) == 0
    assert SweepFolder(tmp_path / "by_task/babi").jobs()[0].overrides == ["task=babi", "debug=smoke"]


def test_hydra_still_shows_its_own_config(capsys):
    typed = list(sys.argv)
    assert main(["task=babi", "hydra/launcher=joblib", "--cfg", "hydra", "-p", "hydra.launcher.n_jobs"]) == 0
    assert capsys.readouterr().out == "2\n" and sys.argv == typed


class Recorder(Callback):
    def __getattribute__(self, event):
        def record(**_):
            with Path("events").open("a") as file:
                print(event, os.environ.get("FLAVOUR", "-"), file=file)

        return record if event.startswith("on_") else super().__getattribute__(event)


@pytest.mark.parametrize(("flags", "kind"), [([], "run"), (["-m"], "multirun")])
def test_hydras_callbacks_and_job_settings_apply(flags, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "recording", sys.modules[__name__])
    own = ["+hydra.callbacks.mine._target_=recording.Recorder", "+hydra.job.env_set.FLAVOUR=mint"]
    assert main([*flags, "task=babi", "debug=smoke", *own]) == 0
    events = Path("events").read_text().splitlines()
    assert events == [f"on_{kind}_start -", "on_job_start mint", "on_job_end -", f"on_{kind}_end -"]
