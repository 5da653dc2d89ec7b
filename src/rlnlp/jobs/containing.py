"""Keeps Lightning's advice off the screen, and its changes to the process from outliving a stage."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from rlnlp.runs.signals import restoring_handlers

# A report that the user asked for, such as a profiler's, comes from a logger that is not among these.
_ADVISERS = (
    "pytorch_lightning.accelerators",
    "pytorch_lightning.utilities.rank_zero",
    "lightning_fabric.utilities.distributed",
    "lightning_fabric.utilities.rank_zero",
)
_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"  # importing Lightning sets it
_CUBLAS_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"  # `deterministic=True` sets it


@contextmanager
def containing_lightning() -> Iterator[None]:
    with ExitStack() as undo, restoring_handlers(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric|torch\._inductor")
        for adviser in map(logging.getLogger, _ADVISERS):
            undo.callback(adviser.setLevel, adviser.level)
            adviser.setLevel(logging.ERROR)
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        for name in (_NVML_CHECK, _CUBLAS_WORKSPACE):
            undo.callback(_set_variable, name, os.environ.get(name))
        if not torch.cuda.is_available():
            _set_variable(_NVML_CHECK, None)  # or every step of an optimizer would search for NVIDIA's library
        yield


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
