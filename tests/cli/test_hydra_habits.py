"""What people who know Hydra type and write, and what the files of earlier releases hold."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from running import RUN_PY

from rlnlp.cli import main
from rlnlp.plugins import own_code
from rlnlp.runs.sweep import SweepFolder

GLOBAL = "# @package _global_\n"
BABI = GLOBAL + "defaults: [{override /task: babi}]\n"
FILES = {
    "mine.yaml": "defaults: [config, _self_, {override task: babi}]\nseed: 3\n",
    "swept.yaml": "defaults: [mine, _self_]\nhydra: {mode: MULTIRUN, sweeper: {params: {seed: '4,5'}}}\n",
    "bare.yaml": "seed: 3\n",
    "experiment/named.yaml": BABI + "baseline: {name: moving_average, decay: 0.5}\n",
    "experiment/retargeted.yaml": GLOBAL + "defaults: [squad_cpu, _self_]\nestimator: {_target_: rlnlp.core.Sampled}\n",
    "experiment/targets.yaml": BABI
    + """baseline: {_target_: rlnlp.core.Learned}
optimizer: {_target_: torch.optim.SGD}
scheduler: {_target_: torch.optim.lr_scheduler.LinearLR}
""",
    "experiment/network.yaml": BABI + "model: {_target_: absent.Network}\n",
    "experiment/unpackaged.yaml": "defaults: [{override /task: babi}]\n",
    "baseline/slow.yaml": "name: moving_average\ndecay: 0.99\n",
    "baseline/extended.yaml": "defaults: [self_critical, _self_]\n_partial_: true\n",
    "logger/team.yaml": GLOBAL + "wandb: {project: team, entity: null, group: null, offline: true}\n",
    "task/targeted.yaml": "_target_: my_package.TASK\n",
}
SHOW = ["--config-dir", "conf", "--cfg", "job", "--resolve"]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        path = Path("conf", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.mark.parametrize(
    ("typed", "key", "expected"),
    [
        ("task=babi baseline.name=leave_one_out", "baseline.name", "leave_one_out"),
        ("task=babi baseline=slow", "baseline.decay", 0.99),
        ("task=babi baseline=learned", "baseline.hidden", 64),
        ("task=babi logger=team", "wandb.project", "team"),
        ("task=babi --run", "task", "babi"),
        ("experiment=named", "baseline.decay", 0.5),
        ("experiment=named baseline=none", "baseline.name", "none"),
        ("experiment=retargeted", "estimator.name", "sampled"),
        ("experiment=targets", "optimizer._target_", "torch.optim.SGD"),
        ("experiment=targets baseline=extended", "baseline.name", "self_critical"),
        ("experiment=targets scheduler=torch.optim.lr_scheduler:ConstantLR", "scheduler.factor", 1 / 3),
        ("experiment=network model=lstm", "model.name", "lstm"),
        ("--config-name mine", "seed", 3),
        ("-cn mine.yaml seed=1", "seed", 1),
        ("-cn swept", "seed", 4),
    ],
)
def test_a_spelling_resolves(typed, key, expected, capsys):
    assert main([*typed.split(), *SHOW, "--package", key]) == 0
    assert yaml.safe_load(capsys.readouterr().out) == expected


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("task=babi baseline.name=none baseline._target_=rlnlp.core.Learned", "set the same thing"),
        ("task=babi logger=null", "write '~logger'"),
        ("task=babi trainer=gpu", "trainer cannot be replaced by one value"),
        ("task=babi ~seed", "The setting seed is missing"),
        ("task=babi callbacks=early_stopping callbacks.early_stopping.patience=few", "patience=few must be"),
        ("task=targeted", "names its code under `defaults`"),
        ("experiment=unpackaged", "# @package _global_"),
        ("-cn bare", "defaults: [config, _self_]"),
    ],
)
def test_a_mistake_is_one_message(typed, message, capsys):
    assert main([*typed.split(), *SHOW]) == 1
    assert message in capsys.readouterr().err


def test_a_choice_is_found_in_hydras_search_path(tmp_path, capsys):
    assert main(["task=babi", "baseline=slow", f"hydra.searchpath=[file://{tmp_path}/conf]", *SHOW[2:]]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["baseline"]["decay"] == 0.99


def test_a_task_is_named_by_its_target(capsys):
    shutil.copy(RUN_PY.parent / "examples" / "ratings_task.py", "targeted_task.py")
    assert main(["task._target_=targeted_task.RATINGS", *SHOW]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["task"] == "ratings"


def test_a_job_that_never_started_resumes_with_the_sweeps_primary_config():
    assert main(["-m", "-cd", "conf", "-cn", "mine", "debug=smoke", "hydra.sweep.dir=sweep"]) == 0
    shutil.rmtree("sweep/0")
    assert main(["resume", "sweep"]) == 0
    assert SweepFolder(Path("sweep")).jobs()[0].folder.plan().seed == 3


def test_a_stored_sweep_cannot_choose_a_primary_config_of_its_own(tmp_path, capsys):
    Path("theirs.yaml").write_text("defaults: [config, _self_]\n")
    jobs = [{"folder": "0", "overrides": ["task=babi", "debug=smoke"]}]
    record = {"format": 2, "directory": str(tmp_path), "config_name": "../theirs", "jobs": jobs}
    Path("sweep.json").write_text(json.dumps(record))
    assert main(["resume", ".", "--config-dir", "conf"]) == 1
    assert "must name a file NAME.yaml in a --config-dir" in capsys.readouterr().err


def test_an_entry_point_does_not_make_the_working_directory_importable(tmp_path, monkeypatch):
    """`resume` works in the directory that a folder names, and needs no --trust for installed code."""
    monkeypatch.setattr(own_code, "installed", lambda kind: {"average": "rlnlp.core:MovingAverage"})
    assert own_code.load("baseline", "average").__name__ == "MovingAverage"
    assert str(tmp_path) not in sys.path
