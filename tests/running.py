"""Ways for a test to run the program."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.buckets import Buckets
from rlnlp.data.cache import link_tree
from rlnlp.jobs.session import Session
from rlnlp.jobs.stage import build_module
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import load_checkpoint
from rlnlp.training.preparing.prepare import prepare

RUN_PY = Path(__file__).parents[1] / "run.py"
TINY = ["data.train_examples=96", "data.validation_examples=24", "trainer.batch_size=16", "trainer.threads=1"]
TINY_DCN = ["task=dcnplus", *TINY, "model.hidden=8", "model.pool=2"]


def train(folder, *overrides):
    """Train in this process, which must succeed."""
    assert main([*overrides, f"hydra.run.dir='{folder}'"]) == 0
    return RunFolder(folder)


def command(*arguments, **options):
    """Run the program in a process of its own."""
    return subprocess.run([sys.executable, RUN_PY, *map(str, arguments)], capture_output=True, text=True, **options)


def final_weights(run, which="weights"):
    return load_checkpoint(run.checkpoint("last"))[which]


def open_session(folder, *overrides):
    """A run that is ready to train, for tests that look inside."""
    (plan,) = plans_for(list(overrides))
    spec, run = find_task(plan.task), RunFolder(folder)
    prepared = prepare(plan, spec)
    link_tree(prepared.assets, run.model)
    run.checkpoint("last").parent.mkdir()
    return Session(plan, spec, run, prepared)


def module_for(session):
    """The main stage's module, ready for its first step."""
    module = build_module(session, "main").to(session.device)
    module.configure_optimizers()
    module.try_largest_batch()
    return module


def rows_over(module, steps):
    for step in range(steps):
        module.training_step(step)
    return torch.stack(module.unread)


def first_rows(corpus, count, padding=0):
    numbers, widths = Buckets(corpus).rows(np.arange(count))
    return corpus.batch(torch.from_numpy(numbers), [width + padding for width in widths])
