"""Adds to Hydra's Slurm launcher: it sizes each job, submits several arrays at once, and cancels them."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from rlnlp.cli.terminal import say, typed
from rlnlp.errors import Interrupted, UserError

_CPUS_PER_DEVICE = 4


def register_resolvers() -> None:
    """Register the interpolations that conf/hydra/ready/submitit_slurm.yaml uses."""
    OmegaConf.register_new_resolver("rlnlp.gpus", _gpus, replace=True)
    OmegaConf.register_new_resolver("rlnlp.cpus", _cpus, replace=True)


def _gpus(accelerator: str, devices: object) -> int | None:
    return None if accelerator == "cpu" else _counted(devices)


def _cpus(threads: int | None, devices: object) -> int:
    return (threads or _CPUS_PER_DEVICE) * _counted(devices)


def _counted(devices: object) -> int:
    if not isinstance(devices, int) or devices < 1:
        raise UserError(f"Slurm must be asked for a number of devices, so trainer.devices={devices} cannot work.")
    return devices


def is_launcher(config: DictConfig) -> bool:
    return config.hydra.launcher._target_.endswith(".SlurmLauncher")


def submit_together(launches: list[Callable[[], None]]) -> None:
    """Each launch blocks until its array ends. Unlike an executor's threads, this pool's do not delay an exit."""
    with ThreadPool(len(launches)) as pool:
        outcome = pool.map_async(lambda launch: launch(), launches, chunksize=1)
        while not outcome.ready():
            outcome.wait(0.2)  # a signal that another thread receives would never end a wait without a timeout
        outcome.get()


@contextmanager
def cancelling_on_interrupt(config: DictConfig) -> Iterator[None]:
    """Ctrl-C cancels the jobs submitted in this block. After another signal, as at a logout, the jobs go on."""
    sweep = Path(config.hydra.sweep.dir).absolute()
    earlier = _submitted(sweep)
    try:
        yield
    except Interrupted as stop:
        ids = sorted(_submitted(sweep) - earlier)
        if ids and stop.signal == signal.SIGINT and _cancel(ids):
            say(f"Cancelled in Slurm: {' '.join(ids)}. To submit again, add hydra.sweep.dir={typed(sweep)}.")
        else:
            which = " ".join(ids) or f"--me --name={config.hydra.launcher.name}"
            say(f"The jobs that were submitted are still in Slurm. To cancel them: scancel {which}")
        raise


def _submitted(sweep: Path) -> set[str]:
    """The Slurm ids of this sweep's jobs. submitit names a folder after each one, such as 123 or 123_0."""
    return {found[1] for path in sweep.glob(".submitit/*") if (found := re.fullmatch(r"(\d+)(_\d+)?", path.name))}


def _cancel(ids: list[str]) -> bool:
    with suppress(OSError):
        return subprocess.run(["scancel", *ids], check=False).returncode == 0
    return False


def check_tasks(nodes: int) -> None:
    """A run on several nodes needs one Slurm task on each, and that task starts one process per device."""
    tasks = os.environ.get("SLURM_NTASKS")
    if nodes == 1 or tasks is None:
        return
    if int(tasks) != nodes and "NODE_RANK" not in os.environ:
        raise UserError(
            f"trainer.num_nodes={nodes} needs one Slurm task on each node, but this job has {tasks} in all. "
            f"Ask for --nodes={nodes} --ntasks-per-node=1."
        )
    # Lightning, which finds the first node's address, refuses --ntasks without this.
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", "1")
