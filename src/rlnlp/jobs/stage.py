"""Trains one stage with Lightning, from wherever the run's last checkpoint left it."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pkgutil import resolve_name
from typing import override

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from rlnlp.errors import Interrupted
from rlnlp.jobs.monitor import Monitor
from rlnlp.jobs.session import Session
from rlnlp.runs.signals import restoring_handlers
from rlnlp.training.devices import explaining_lack_of_memory
from rlnlp.training.module import PolicyGradientModule


class FlatDDP(DDPStrategy):
    """Lightning's process group without its gradient hooks, which a graph cannot replay. The step reduces instead.

    Every process builds the same weights from the same seed or checkpoint, so there is nothing to broadcast.
    """

    @override
    def configure_ddp(self) -> None:
        pass


def build_module(session: Session, stage: str) -> PolicyGradientModule:
    return resolve_name(session.spec.module_class)(session, stage)


def train_stage(session: Session, stage: str, on_rows: Callable[[], None] = lambda: None) -> None:
    settings = session.plan.trainer
    distributed = settings.processes > 1
    with _contained(), explaining_lack_of_memory(settings.accumulate):
        module = build_module(session, stage)
        monitor = Monitor(module, on_rows)
        trainer = Trainer(
            accelerator=session.device.type,
            devices=settings.devices,
            num_nodes=settings.num_nodes,
            strategy=FlatDDP() if distributed else "auto",
            # Named, or Lightning would take over a Slurm job's signals and process layout.
            plugins=LightningEnvironment(),
            callbacks=monitor,
            max_epochs=1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        # The monitor agrees on signals itself. Lightning's way makes every distributed step wait for the host.
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
        try:
            # A batch is a function of its step, so step numbers are all the loader gives. The monitor ends it.
            trainer.fit(module, count(monitor.position.step))
        finally:
            monitor.close()
    if monitor.stop_signal:
        raise Interrupted(monitor.stop_signal, session.run.path)


@contextmanager
def _contained() -> Iterator[None]:
    """Keep Lightning's advice off the screen, and its changes to the process from outliving the stage."""
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    threads = torch.get_num_threads()
    try:
        with restoring_handlers(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric|torch\._inductor")
            yield
    finally:
        torch.set_num_threads(threads)
