"""The progress bar, which updates rarely when it writes to a log file."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, **options: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(desc=label, total=total, unit=unit, leave=False, dynamic_ncols=True, mininterval=interval, **options)
