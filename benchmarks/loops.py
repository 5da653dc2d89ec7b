"""Times one contender's training: the package through Lightning, or a plain loop with or without switches."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from options import empty_cache
from table import Measurement
from timing import Lap, peak_bytes, time_rounds
from torch import nn

from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.cache import link_tree
from rlnlp.jobs.callbacks.checkpoints import Monitor
from rlnlp.jobs.preparing import prepare
from rlnlp.jobs.session import Session
from rlnlp.jobs.stage import build_module, train_stage
from rlnlp.runs.folder import RunFolder
from rlnlp.training.checkpoints import save_checkpoint
from rlnlp.training.devices import autocast
from rlnlp.training.preparing.targets import training_corpus
from rlnlp.training.seeding import Schedule

# The rounds end the stage, long before it would validate or save.
_ENDLESS = ["trainer.validate_every=1e6", "checkpoint_minutes=1e6"]


@contextmanager
def open_session(overrides: Sequence[str]) -> Iterator[Session]:
    (plan,) = plans_for(list(overrides))
    spec = find_task(plan.task)
    with tempfile.TemporaryDirectory() as folder:
        session = Session(plan, spec, RunFolder(Path(folder)), prepare(plan, spec))
        link_tree(session.prepared.assets, session.run.model)
        if plan.model["name"] == "seq2seq":
            _start_from_word_counts(session)
        yield session


def _start_from_word_counts(session: Session) -> None:
    """From random weights no reply would ever end. With the corpus's word counts, they end about as the corpus's do."""
    bias = session.network.policy.word_bias
    tokens = session.data.corpus("train").axes["reply"].values["reply"]
    bias.data.copy_(tokens.bincount(minlength=len(bias)).log1p())


def fill_cache(overrides: Sequence[str], stage: str) -> None:
    """Beforehand, so that no contender's time or memory includes it."""
    with open_session(overrides) as session:
        training_corpus(session.plan, session.plan.stages[stage], session.task, session.prepared)


def typical[Each](batches: Sequence[Each], size: Callable[[Each], Any], count: int) -> list[Each]:
    """Batches at evenly spaced quantiles of size. A few of these stand for an epoch far better than a few at random."""
    ordered = sorted(batches, key=size)
    return [ordered[(2 * number + 1) * len(ordered) // (2 * count)] for number in range(count)]


def bucketed_batches(session: Session, stage: str, count: int) -> dict[int, list[int]]:
    """The rows of typical full batches of the package's first epoch, by step."""
    schedule = Schedule(session.plan, stage, session.data.corpus("train"), session.device, rank=0)
    full = [step for step in range(schedule.steps_per_epoch) if schedule.work(step).parts[:, 1].all()]
    steps = typical(full, lambda step: sum(schedule.work(step).widths), min(count, len(full)))
    return {step: schedule.work(step).parts[:, 0].flatten().tolist() for step in steps}


def shuffled_batches(session: Session, stage: str, count: int) -> list[list[int]]:
    lengths = next(iter(session.data.corpus("train").axes.values())).lengths.numpy()
    size = session.plan.stages[stage].batch_size or session.plan.trainer.batch_size
    batches = np.random.default_rng(0).permutation(len(lengths))[: len(lengths) // size * size].reshape(-1, size)
    return [rows.tolist() for rows in typical(list(batches), lambda rows: lengths[rows].max(), count)]


def time_package(overrides: Sequence[str], stage: str, steps: int, rounds: int) -> Measurement:
    """As a user's run goes, with logging and the weight average, but on the same few batches in every round."""
    with open_session(overrides) as session:
        batches = bucketed_batches(session, stage, steps)
    chosen, whole_epoch, begin = list(batches), Schedule.work, Monitor.on_train_start
    settings = [*_ENDLESS, f"stages.{stage}.steps={1000 * len(chosen)}", f"log_every={len(chosen)}"]
    with open_session([*overrides, *settings]) as session:

        def loop(lap: Lap) -> None:
            with (
                patch.object(Schedule, "work", lambda self, step: whole_epoch(self, chosen[step % len(chosen)])),
                patch.object(Monitor, "on_train_start", lambda *arguments: (lap(), begin(*arguments))),
            ):
                train_stage(session, stage, lap)

        found = time_rounds(loop, rounds, sum(map(len, batches.values())), session.device)
        found.notes = [describe_size(build_module(session, stage).trained_part())]
        if session.device.type == "cuda":
            found.notes.append(f"gradient norm {session.run.series()[-1]['train/gradient_norm']:.4g}")
        return found


def time_plain(
    overrides: Sequence[str], stage: str, steps: int, rounds: int, build: str, switches: bool, precision: str
) -> Measurement:
    """`build` names a function from a session to its items, and a network that turns a list of them into a loss.

    The switches are the package's very batches, a fused optimiser and TF32.
    """
    with open_session(overrides) as session:
        device = session.device
        if switches:
            torch.set_float32_matmul_precision("high" if device.type == "cuda" else "highest")
        torch.manual_seed(0)
        items, model = resolve_name(build)(session)
        chosen = (
            bucketed_batches(session, stage, steps).values() if switches else shuffled_batches(session, stage, steps)
        )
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
    with open_session(overrides) as session:
        module = build_module(session, stage).to(session.device)
        module.configure_optimizers().step()
        examples = typical(session.data.examples("validation"), lambda _: 0, count)
        corpus = session.task.encode(examples)
        found = []
        for work in (
            lambda: session.task.evaluate(module.network, corpus, examples, session.plan.trainer),
            lambda: save_checkpoint(session.run.path / "last.pt", module.snapshot()),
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
