"""Settings for the whole process. The command owns its process; `rlnlp.load` does not, and leaves them alone."""

import atexit
import ctypes
import gc
import os
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@cache
def tune_process() -> None:
    atexit.register(gc.freeze)  # or Python spends up to a second looking for garbage on its way out
    keep_freed_memory()


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, which must then clear its pages again for the next step."""
    chosen_by_user = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not chosen_by_user:
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
