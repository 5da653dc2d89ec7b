"""Ways for a test to run the program."""

import subprocess
import sys
import warnings
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from host_sync import no_host_sync
from pytorch_lightning import Callback

from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.buckets import Buckets
from rlnlp.data.cache import link_tree
from rlnlp.jobs.preparing import prepare
from rlnlp.jobs.session import Session
from rlnlp.jobs.stage import build_datamodule, build_module, build_trainer
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import load_checkpoint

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


class _ReadyError(Exception):
    pass


class _StopWhenReady(Callback):
    def on_train_batch_start(self, *_):
        raise _ReadyError


def module_for(session, stage="main"):
    """The stage's module inside its Trainer, stopped just before its first step."""
    module, trainer = build_module(session, stage), build_trainer(session, stage, [_StopWhenReady()], logger=False)
    trainer.strategy.teardown = lambda: None  # which would move the module off its device
    with suppress(_ReadyError), warnings.catch_warnings(action="ignore"):
        trainer.fit(module, build_datamodule(session, stage))
    module.log = lambda *_, **__: None  # Lightning allows it only inside its loops
    return module


def metrics_over(module, steps):
    """Take that many steps, and give each metric's value at each of them."""
    batches = (batch for epoch in count() for batch in module.loader.epoch(epoch))
    rows = []
    for batch in islice(batches, module.steps_done, module.steps_done + steps):
        module.training_step(batch, 0)
        rows.append(module.metrics.latest[2:].clone())
    return dict(zip((name.removeprefix("train/") for name in module.metrics.names), torch.stack(rows).T, strict=True))


def metrics_without_host_sync(module, steps):
    """As on a GPU: with fixed shapes, and with an error for any operation that would wait for the device."""
    module.optimizer.inner.step = lambda: None  # on the CPU it reads its learning rate as a number
    module.log_training_metrics = lambda: None  # logging does wait, but only every few dozen steps
    batches = module.loader.epoch(0)
    module.loader.epoch = lambda number: batches
    with patch.object(type(module.gradient), "has_fixed_shapes", True), no_host_sync():
        return metrics_over(module, steps)


def first_rows(corpus, rows, padding=0):
    numbers, widths = Buckets(corpus).rows(np.arange(rows))
    return corpus.batch(torch.from_numpy(numbers), [width + padding for width in widths])
