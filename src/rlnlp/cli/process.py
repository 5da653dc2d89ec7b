"""Settings for the whole process. The command owns its process; `rlnlp.load` does not, and leaves them alone."""

import atexit
import gc
import os
import sys
from functools import cache
from pathlib import Path


@cache
def tune_process() -> None:
    """Call it before torch is imported."""
    exit_quickly()
    # Each large tensor is mapped afresh at every step, and in small pages that costs a fifth of a CPU's time.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@cache
def exit_quickly() -> None:
    """Save the two seconds in which Python would look for garbage among the libraries' objects on its way out."""
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    gc.freeze()
    # Triton's bindings would list each object that was not collected as a leak, and have no switch to stop that.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
