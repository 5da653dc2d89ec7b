"""Settings for the whole process. The command owns its process; `rlnlp.load` does not, and leaves them alone."""

import atexit
import gc
import os
from functools import cache
from pathlib import Path


@cache
def tune_process() -> None:
    """Call it before torch is imported."""
    atexit.register(gc.freeze)  # or Python spends up to a second looking for garbage on its way out
    # Each large tensor is mapped afresh at every step, and in small pages that costs a fifth of a CPU's time.
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
