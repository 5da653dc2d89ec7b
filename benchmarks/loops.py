"""Times one contender's training: the package through Lightning, or a plain loop with or without switches."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from options import empty_cache
from pytorch_lightning import Callback, Trainer
from table import Measurement
from timing import Lap, peak_bytes, time_rounds
from torch import nn

from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.cache import link_tree
from rlnlp.data.corpus import Corpus
from rlnlp.jobs.callbacks.checkpoints import ResumableRun
from rlnlp.jobs.callbacks.progress_bar import StageProgressBar
from rlnlp.jobs.loggers.run_folder import RunFolderLogger
from rlnlp.jobs.preparing import prepare
from rlnlp.jobs.progress import Position
from rlnlp.jobs.session import Session
from rlnlp.jobs.snapshots import take_snapshot
from rlnlp.jobs.stage import build_datamodule, build_module, build_trainer
from rlnlp.runs.folder import RunFolder
from rlnlp.runs.signals import restoring_handlers
from rlnlp.training.checkpoints import save_checkpoint
from rlnlp.training.devices import autocast
from rlnlp.training.loaders import TrainingBatch, TrainingLoader
from rlnlp.training.module import PolicyGradientModule

# The rounds end the stage, long before it would validate or save.
_ENDLESS = ["trainer.validate_every=1e6", "checkpoint_minutes=1e6"]


@contextmanager
def open_session(overrides: Sequence[str]) -> Iterator[Session]:
    (plan,) = plans_for(list(overrides))
    spec = find_task(plan.task)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(plan, spec, RunFolder(Path(folder)), prepare(plan, spec))
        link_tree(session.prepared.assets, session.run.model)
        if plan.task == "dialogue":
            session.network.backward_trained.fill_(True)  # an untrained backward model takes just as long
        if plan.model["name"] == "seq2seq":
            _start_from_word_counts(session)
        yield session


def _start_from_word_counts(session: Session) -> None:
    """From random weights no reply would ever end. With the corpus's word counts, they end about as the corpus's do."""
    bias = session.network.policy.word_bias
    tokens = session.data.corpus("train").axes["reply"].values["reply"]
    bias.data.copy_(tokens.bincount(minlength=len(bias)).log1p())


def training_corpus(session: Session, stage: str) -> Corpus:
    """The corpus as that stage reads it, with any targets."""
    return build_datamodule(session, stage).training_corpus(build_module(session, stage))


def fill_cache(overrides: Sequence[str], stage: str) -> None:
    """Run this first, so that no contender's time or memory includes preparing the data."""
    with open_session(overrides) as session:
        training_corpus(session, stage)


def typical[Each](batches: Sequence[Each], size: Callable[[Each], Any], count: int) -> list[Each]:
    """Batches at evenly spaced quantiles of size. A few of these stand for an epoch far better than a few at random."""
    ordered = sorted(batches, key=size)
    return [ordered[(2 * number + 1) * len(ordered) // (2 * count)] for number in range(count)]


def typical_batches(loader: TrainingLoader, count: int) -> list[TrainingBatch]:
    """Typical full batches of the package's first epoch."""
    full = [batch for batch in loader.epoch(0) if batch.micro_batches[:, 1].all()]
    return typical(full, lambda batch: sum(batch.widths), min(count, len(full)))


def bucketed_batches(session: Session, stage: str, count: int) -> list[list[int]]:
    """The rows of the batches that the package is timed on."""
    loader = TrainingLoader(
        training_corpus(session, stage),
        examples=lambda _: [],
        position=lambda: (0, 0),
        batch_size=build_datamodule(session, stage).batch_size,
        accumulate=1,
        seed=(session.plan.seed, stage),
        device=session.device,
    )
    return [batch.micro_batches[0, 0].tolist() for batch in typical_batches(loader, count)]


def shuffled_batches(session: Session, stage: str, count: int) -> list[list[int]]:
    lengths = next(iter(session.data.corpus("train").axes.values())).lengths.numpy()
    size = build_datamodule(session, stage).batch_size
    batches = np.random.default_rng(0).permutation(len(lengths))[: len(lengths) // size * size].reshape(-1, size)
    return [rows.tolist() for rows in typical(list(batches), lambda rows: lengths[rows].max(), count)]


class Rounds(Callback):
    """Has the module train on the same `steps` typical batches again and again, and calls `lap` between rounds."""

    def __init__(self, steps: int, lap: Lap) -> None:
        self.steps, self.lap = steps, lap

    def on_train_start(self, _: Trainer, module: PolicyGradientModule) -> None:
        self.lap()  # before the module's dry run, which is part of the warm-up
        loader = module.loader
        batches = cycle(typical_batches(loader, self.steps))
        loader.epoch = lambda _: list(islice(batches, len(loader)))

    def on_train_batch_start(self, _: Trainer, module: PolicyGradientModule, *__: Any) -> None:
        if module.steps_done and module.steps_done % self.steps == 0:
            self.lap()


def time_package(overrides: Sequence[str], stage: str, steps: int, rounds: int) -> Measurement:
    """As a user's run goes, with logging and the EMA, but on the same few batches in every round."""
    with open_session(overrides) as session:
        batches = bucketed_batches(session, stage, steps)
    settings = [*_ENDLESS, f"stages.{stage}.steps={1000 * len(batches)}", f"log_every={len(batches)}"]
    with open_session([*overrides, *settings]) as session:
        module, logger = build_module(session, stage), RunFolderLogger(session.run, lambda: None)

        def loop(lap: Lap) -> None:
            callbacks = [ResumableRun(session, Position(stage), logger), StageProgressBar(), Rounds(len(batches), lap)]
            with restoring_handlers():
                build_trainer(session, stage, callbacks, logger=logger).fit(module, build_datamodule(session, stage))

        found = time_rounds(loop, rounds, sum(map(len, batches)), session.device)
        found.notes = [describe_size(module.trained_part())]
        if session.device.type == "cuda":
            found.notes.append(f"gradient norm {session.run.metric_rows()[-1]['train/gradient_norm']:.4g}")
        return found


def time_plain(
    overrides: Sequence[str], stage: str, steps: int, rounds: int, build: str, switches: bool, precision: str
) -> Measurement:
    """`build` names a function from a session to its items, and a network that turns a list of them into a loss.

    The switches are the package's very batches, a fused optimizer and TF32.
    """
    with open_session(overrides) as session:
        device = session.device
        if switches:
            torch.set_float32_matmul_precision("high" if device.type == "cuda" else "highest")
        torch.manual_seed(0)
        items, model = resolve_name(build)(session)
        chosen = (bucketed_batches if switches else shuffled_batches)(session, stage, steps)
        batches = [[items[row] for row in rows] for rows in chosen]
        trained = [parameter for parameter in model.to(device).parameters() if parameter.requires_grad]
        # Slowly, like the package in its long warm-up, so that neither learns the batches by heart.
        optimizer = torch.optim.AdamW(trained, 1e-5, fused=switches or None)

        def loop(lap: Lap) -> None:
            for step, batch in enumerate(cycle(batches)):
                if step % len(batches) == 0:
                    lap()
                with autocast(device, precision):
                    loss = model(batch)
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(trained, session.plan.trainer.gradient_clip)
                optimizer.step()

        found = time_rounds(loop, rounds, sum(map(len, batches)), device)
        found.notes = [describe_size(model)]
        return found


def time_between_steps(overrides: Sequence[str], stage: str, count: int, rounds: int) -> list[Measurement]:
    """Validation on `count` evenly spaced examples, and writing a checkpoint that a run could resume from."""
    with open_session([*overrides, "limit.steps=1"]) as session:
        module = build_module(session, stage)
        # One step gives the optimizer its state.
        trainer = build_trainer(session, stage, [], logger=False, limit_val_batches=0)
        trainer.fit(module, build_datamodule(session, stage))
        module.to(session.device)
        examples = typical(session.data.examples("validation"), lambda _: 0, count)
        corpus = session.task.encode(examples)
        found = []
        for work in (
            lambda: session.task.evaluate(module.network, corpus, examples, session.plan.trainer),
            lambda: save_checkpoint(session.run.path / "last.pt", take_snapshot(module, may_be_resumed=True)),
        ):
            seconds = []
            for _ in range(rounds):
                started = time.perf_counter()
                work()
                seconds.append(time.perf_counter() - started)
            found.append(Measurement(seconds, peak_bytes(session.device), None if found else count))
        return found


def time_preparing(overrides: Sequence[str]) -> Measurement:
    with empty_cache() as cache:
        (plan,) = plans_for([*overrides, cache])
        started = time.perf_counter()
        prepare(plan, find_task(plan.task))
        return Measurement([time.perf_counter() - started], peak_bytes())


def describe_size(model: nn.Module) -> str:
    return f"{sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad):,} parameters"
