"""Ways for a test to stop a run at a chosen step, and to compare what comes of it."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from running import TINY

from rlnlp.training.checkpoints import load_checkpoint
from rlnlp.training.module import PolicyGradientModule

# Six steps an epoch.
BABI = ["task=babi", *TINY, "model.hidden=8", "trainer.accelerator=cpu", "stages.main.epochs=2", "log_every=2"]
TWO_STAGES = [*BABI, "stages.warm_start.epochs=2", "model.dropout=0.2"]

_TRIPWIRE = """
import os, pathlib

calls = 0

def reward(predictions, references, examples):
    global calls
    calls += 1
    armed = pathlib.Path(__file__).with_name("armed")
    if calls == {call} and os.environ.get("LOCAL_RANK", "1") == "1" and armed.exists():
        armed.unlink()
        os.kill(os.getpid(), {signal})
    return [float(prediction in own) for prediction, own in zip(predictions, references)]
"""


def tripwire(folder, signal, call):
    """An override whose reward signals its own process, the first time that a process has called it so often."""
    (folder / "tripwire.py").write_text(_TRIPWIRE.format(signal=int(signal), call=call))
    (folder / "armed").touch()
    return f"reward.function={folder}/tripwire.py:reward"


@contextmanager
def watching_steps(action=None, at=None):
    """Yields the steps taken in this process, as (run's name, stage, step). `action` precedes the first one `at`."""
    steps, original = [], PolicyGradientModule.training_step
    pending = [action] if action else []

    def training_step(module, batch, batch_idx):
        steps.append((Path(module.trainer.default_root_dir).name, module.stage, module.steps_done))
        if pending and steps[-1][-len(at) :] == at:
            pending.pop()()
        return original(module, batch, batch_idx)

    with patch.object(PolicyGradientModule, "training_step", training_step):
        yield steps


def signalled(signal, *at):
    return watching_steps(lambda: os.kill(os.getpid(), signal), at)


def assert_same_result(run, expected):
    assert run.result()["metrics"] == expected.result()["metrics"]
    for name, parts in {"last": ("weights", "average", "method", "optimizer"), "best": ("weights",)}.items():
        found, wanted = (load_checkpoint(each.checkpoint(name)) for each in (run, expected))
        for part in parts:
            torch.testing.assert_close(found[part], wanted[part], rtol=0, atol=0)
    assert _validations(run) == _validations(expected)
    assert run.samples() == expected.samples()
    steps = [row["step"] for row in run.metric_rows()]
    assert steps == sorted(set(steps))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def _validations(run):
    return [(row["step"], name, value) for row in run.metric_rows() for name, value in row.items() if "val/" in name]
