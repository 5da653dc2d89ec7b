"""Someone else's run folder runs none of their code. Each test plants a canary in a folder that it made."""

import io
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from interrupting import watching_steps
from running import RUN_PY, TINY, train
from tiny_encoder import save_tiny_reader
from tiny_speakers import save_tiny_generator

from rlnlp.cli import main
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.sweep import SweepFolder

BABI = ["task=babi", *TINY, "model.hidden=8", "stages.main.steps=4", "baseline=none"]
ROW = {"story": ["Ada went home."], "context": "Ada is home.", "question": "Where is Ada?", "answer": "home"}
CANARY = """
import pathlib
import rlnlp.core

pathlib.Path({canary!r}).touch()

class Theirs(rlnlp.core.baselines.NoBaseline):
    pass

def reward(predictions, references, examples):
    return [1.0] * len(predictions)
"""


class Pickled:
    def __init__(self, canary):
        self.canary = canary

    def __reduce__(self):
        return os.mkdir, (str(self.canary),)


@pytest.fixture
def canary(tmp_path, monkeypatch):
    """The file that their code makes. The test works beside that code, as a user may after unpacking an archive."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rlnlp.config.registry._own_tasks", {})
    (tmp_path / f"{tmp_path.name}.py").write_text(CANARY.format(canary=str(tmp_path / "canary")))
    (tmp_path / "rows.jsonl").write_text(json.dumps(ROW))
    return tmp_path / "canary"


@pytest.fixture(scope="module")
def stopped_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs") / "run"
    with watching_steps(lambda: signal.raise_signal(signal.SIGTERM), at=(2,)):
        assert main([*BABI, "trainer.validate_every=0.1", f"hydra.run.dir={folder}"]) == 143
    return folder


def naming_code(source, kind):
    """A copy of the run whose config names the canary's file, and that name."""
    run = RunFolder(Path(shutil.copytree(source, Path.cwd() / "run")))
    config, file = run.config(), f"{Path.cwd().name}.py"
    config["runtime"]["directory"] = str(Path.cwd())
    name = {"reward": f"{file}:reward", "module": f"{Path.cwd().name}:reward"}.get(kind, f"{file}:Theirs")
    if kind == "baseline":
        config["stages"]["main"]["baseline"]["name"] = name
    elif kind.startswith("task"):
        config[kind] = name
    else:
        config["stages"]["main"]["reward"]["function"] = name
    run.write_config(config)
    return run, name


@pytest.mark.parametrize("kind", ["reward", "module", "baseline", "task", "task_source"])
def test_no_command_imports_what_their_config_names(stopped_run, canary, kind, monkeypatch, capsys):
    run, name = naming_code(stopped_run, kind)
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello\n"))
    for command in (["predict", "run", "rows.jsonl"], ["evaluate", "run", "rows.jsonl"], [*BABI, "init_from=run"]):
        assert main(command) == (kind == "task"), capsys.readouterr().err
    assert main(["report", "run"]) == 0
    assert main(["chat", "run"]) == main(["export", "run", "exported"]) == 1
    before = run.result()
    assert main(["resume", "run"]) == 1
    assert ("named as task=" if kind == "task" else f"--trust {name}") in capsys.readouterr().err
    assert run.result() == before
    assert not canary.exists()


@pytest.mark.parametrize("kind", ["reward", "baseline"])
def test_resume_runs_their_code_once_it_is_named(stopped_run, canary, kind):
    run, name = naming_code(stopped_run, kind)
    assert main(["resume", "run", "--trust", name]) == 0
    assert canary.exists()
    assert run.result()["status"] == "finished"


def test_the_same_name_in_another_directory_is_not_trusted(stopped_run, canary, tmp_path, monkeypatch):
    _, name = naming_code(stopped_run, "reward")
    (mine := tmp_path / "mine").mkdir()
    (mine / name.partition(":")[0]).write_text("def reward(predictions, *_): return [0] * len(predictions)")
    monkeypatch.chdir(mine)
    train(mine / "run", *BABI, f"reward.function={name}")
    assert main(["resume", str(tmp_path / "run")]) == 1
    assert not canary.exists()


@pytest.mark.parametrize(
    "override",
    [
        "reward.function={file}:reward",
        "reward={file}:reward",
        "baseline={file}:Theirs",
        "task={file}:Theirs",
        "hydra.searchpath=[pkg://{module}]",
    ],
)
def test_a_job_that_their_sweep_never_started_runs_no_code(canary, override, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)  # as it is for someone who unpacks into the checkout
    job = {"folder": "0", "overrides": ["task=babi", override.format(file=f"{tmp_path.name}.py", module=tmp_path.name)]}
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep" / "sweep.json").write_text(json.dumps({"format": 1, "directory": ".", "jobs": [job]}))
    assert main(["resume", "sweep"]) == 1
    assert ("import code" if "searchpath" in override else "--trust") in capsys.readouterr().err
    assert not canary.exists()


def test_ones_own_sweep_resumes_a_reward_that_it_never_reached(canary, tmp_path):
    rewards = f"reward.function=null,{tmp_path.name}.py:reward"
    with watching_steps(lambda: signal.raise_signal(signal.SIGTERM), at=(1,)):
        assert main(["-m", *BABI, rewards, "hydra.sweep.dir=sweep"]) == 143
    assert not canary.exists()
    assert main(["resume", "sweep"]) == 0
    assert [job.status for job in SweepFolder(tmp_path / "sweep").jobs()] == ["finished"] * 2


def test_their_task_needs_its_name_again(canary, tmp_path, monkeypatch, capsys):
    source = (RUN_PY.parent / "examples" / "ratings_task.py").read_text()
    (tmp_path / "their_ratings.py").write_text(source)
    train(tmp_path / "run", "task=their_ratings.py:RATINGS", "debug=smoke")
    monkeypatch.setattr("rlnlp.config.registry._own_tasks", {})
    (tmp_path / "rows.jsonl").write_text('{"text": "fine"}')
    assert main(["predict", "run", "rows.jsonl"]) == 1
    assert "task=FILE.py:NAME" in capsys.readouterr().err
    assert main(["predict", "run", "rows.jsonl", "task=their_ratings.py:RATINGS"]) == 0


def test_their_pickles_are_refused(stopped_run, canary, capsys):
    run = RunFolder(Path(shutil.copytree(stopped_run, "run")))
    for name in ("best", "last"):
        torch.save({"format": 1, "weights": Pickled(canary)}, run.checkpoint(name))
    for command in (["predict", "run", "rows.jsonl"], [*BABI, "init_from=run"], ["resume", "run"]):
        assert main(command) == 1
        assert "more than tensors" in capsys.readouterr().err
    assert not canary.exists()


def test_a_report_does_not_write_through_their_links(stopped_run, canary, with_figures):
    shutil.copytree(stopped_run, "run")
    Path("run/.report.html.partial").symlink_to(canary)
    Path("run/report.md").symlink_to(canary)
    (mine := Path("mine")).mkdir()
    (mine / "1-thesis.svg").touch()
    Path("run/report-figures").symlink_to(mine.absolute())
    assert main(["report", "run"]) == 0
    assert not canary.exists()
    assert list(mine.iterdir()) == [mine / "1-thesis.svg"]


@pytest.fixture(scope="module", params=["reader", "speaker"])
def pretrained_run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "reader":
        choices = ["task=transformer_qa", f"model.encoder={save_tiny_reader(folder / 'source', 'bert')}"]
        choices += ["model.window=64", "model.window_overlap=8", "stages.warm_start.epochs=0", "stages.main.epochs=0"]
    else:
        choices = [
            "task=dialogue",
            "model=pretrained",
            f"model.pretrained={save_tiny_generator(folder / 'source', 'gpt2')}",
        ]
        choices += [f"stages.{stage}.steps=0" for stage in ("backward", "mutual_information", "simulation")]
        choices += ["stages.forward.steps=1", "model.decoding=greedy", "model.max_reply_tokens=2", "model.openings=2"]
    return train(folder / "run", *choices, "data.train_examples=8", "data.validation_examples=2").path


@pytest.mark.parametrize("trick", ["auto_map", "pickled weights", "transformers_weights", "attn_implementation"])
def test_their_hugging_face_model_runs_no_code(pretrained_run, trick, canary, tmp_path, monkeypatch, capsys):
    saved = next(Path(shutil.copytree(pretrained_run, "run")).glob("model/**/config.json")).parent
    shutil.copy(f"{tmp_path.name}.py", saved / "theirs.py")
    classes = ("AutoConfig", "AutoModel", "AutoModelForCausalLM", "AutoModelForQuestionAnswering")
    planted = {
        "auto_map": {"auto_map": dict.fromkeys(classes, "theirs.Theirs"), "model_type": "theirs"},
        "transformers_weights": {"transformers_weights": "adapter_model.bin"},
        "attn_implementation": {"attn_implementation": "their_kernel"},
    }
    (saved / "config.json").write_text(
        json.dumps(json.loads((saved / "config.json").read_text()) | planted.get(trick, {}))
    )
    for name in ("pytorch_model.bin", "adapter_model.bin"):
        torch.save({"weight": Pickled(canary)}, saved / name)
    if trick == "pickled weights":
        (saved / "model.safetensors").unlink()
    monkeypatch.setattr("builtins.input", lambda *_: "y")  # transformers would ask whether to run it
    for command in (["predict", "run", "rows.jsonl"], ["export", "run", "exported"]):
        assert main(command) == 1
        assert (
            "Could not load" if trick in ("auto_map", "pickled weights") else f"sets {trick}"
        ) in capsys.readouterr().err
    assert not canary.exists()
