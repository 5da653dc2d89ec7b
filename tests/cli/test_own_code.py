"""How the command passes on the names of the user's own code: to `resume`, and in the commands that it suggests."""

import shlex
import signal
from pathlib import Path

import pytest
from running import train

import rlnlp
from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.runs.folder import RunFolder

SMOKE = ["task=babi", "debug=smoke", "trainer.threads=1"]
CODE = """
import os, signal
import pytorch_lightning, torch
from rlnlp.tasks.babi.models.recurrent import RecurrentReader

class Network(RecurrentReader):
    pass

class Optimizer(torch.optim.SGD):
    pass

class StopsOnce(pytorch_lightning.Callback):
    def on_train_batch_end(self, *_):
        if not os.path.exists("stopped"):
            os.mkdir("stopped")
            signal.raise_signal(signal.SIGTERM)
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    """In a folder whose name neither a shell nor Hydra reads without quotes."""
    monkeypatch.chdir(tmp_path)
    path = Path("my code (2)", f"{tmp_path.name}.py")
    path.parent.mkdir()
    path.write_text(CODE)
    return path


def test_resume_asks_for_every_name_at_once_and_changes_nothing(file, tmp_path, monkeypatch, capsys):
    own = [f"model={file}:Network", f"optimizer={file}:Optimizer", f"callbacks={file}:StopsOnce"]
    assert main([*SMOKE, *own, "hydra.run.dir=run"]) == 128 + signal.SIGTERM
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another account"))
    before = RunFolder(Path("run")).result()
    assert main(["resume", "run"]) == 1
    assert RunFolder(Path("run")).result() == before
    flags = shlex.split(capsys.readouterr().err.partition("add: ")[2])
    assert flags[1::2] == [f"{file}:{name}" for name in ("Network", "Optimizer", "StopsOnce")]
    assert main(["resume", "run", *flags]) == 0


def test_the_suggested_commands_name_the_users_model(file, tmp_path, capsys):
    train(tmp_path / "run", *SMOKE, f"model={file}:Network")
    lines = capsys.readouterr().out.partition("Next:\n")[2].splitlines()
    predict, sweep = (shlex.split(line)[1:] for line in lines)
    Path("FILE").write_text("1 Ana went home.\n2 Where is Ana?")
    assert main(predict) == 0
    assert {plan.model["_target_"] for plan in plans_for(sweep[1:-1])} == {f"{file}:Network"}


def test_training_from_python_returns_the_users_model(file):
    assert type(rlnlp.train(*SMOKE, f"model={file}:Network").network).__name__ == "Network"
