"""Settings for the whole process. Only the command makes them: `rlnlp.load` and `rlnlp.train` never do."""

import atexit
import gc
import os
import sys
from functools import cache
from pathlib import Path


@cache
def tune_process() -> None:
    """Call this before torch is imported."""
    exit_quickly()
    # Large tensors are mapped afresh at every step. Without huge pages, that takes a fifth of the CPU's time.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@cache
def exit_quickly() -> None:
    """Skip the garbage collection at exit, which spends two seconds on the objects of imported libraries."""
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    gc.freeze()
    # Triton's bindings would list each object that was not collected as a leak, and have no switch to stop that.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
