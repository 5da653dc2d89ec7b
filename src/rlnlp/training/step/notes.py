"""Remarks to the user during training."""

import sys

from pytorch_lightning.utilities import rank_zero_only
from tqdm import tqdm


@rank_zero_only
def note(text: str) -> None:
    tqdm.write(f"Note: {text}", file=sys.stderr)  # above the progress bar, which stays whole
