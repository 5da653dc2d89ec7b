"""Spreads the processes that run one sweep's jobs on one machine over its GPUs."""

import os
import socket
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

_VISIBLE, _VISIBLE_TO_SWEEP = "CUDA_VISIBLE_DEVICES", "RLNLP_SWEEP_GPUS"

# CUDA reads its list of devices once, so a process keeps its slots for all its jobs. They are freed when it ends.
_slots: list[BaseFileLock] = []


def pass_on_visible_gpus() -> None:
    """Keep a copy of the list of visible GPUs, which submitit's local executor overwrites in every job."""
    os.environ[_VISIBLE_TO_SWEEP] = os.environ.get(_VISIBLE, "all")


def take_gpus(sweep: Path, devices: int) -> None:
    """Put the least used GPUs first in this process's list. Call this before CUDA starts."""
    if _slots:
        return
    if visible := os.environ.pop(_VISIBLE_TO_SWEEP, None):
        os.environ[_VISIBLE] = visible
        if visible == "all":
            del os.environ[_VISIBLE]
    import torch

    found = torch.cuda.device_count()  # this asks NVML, and does not start CUDA
    if found <= devices:
        return
    names = os.environ[_VISIBLE].split(",")[:found] if _VISIBLE in os.environ else [str(n) for n in range(found)]
    taken = _take_slots(sweep / ".gpus" / socket.gethostname(), names, devices)
    os.environ[_VISIBLE] = ",".join(dict.fromkeys([*taken, *names]))


def _take_slots(folder: Path, names: list[str], devices: int) -> list[str]:
    """Every GPU gets a first process before any gets a second."""
    folder.mkdir(parents=True, exist_ok=True)
    taken: list[str] = []
    for slot in count():
        if len(taken) == devices:
            break
        if (name := names[slot % len(names)]) not in taken:
            with suppress(Timeout):
                lock = FileLock(folder / f"{slot}.lock")
                lock.acquire(timeout=0)
                _slots.append(lock)
                taken.append(name)
    return taken
