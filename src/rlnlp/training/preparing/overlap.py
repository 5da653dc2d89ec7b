"""How many of the examples that are scored have an input that the model was trained on. One measure for every task."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlnlp.data.splitting import normalized
from rlnlp.errors import UserError
from rlnlp.runs.atomic import replacing
from rlnlp.runs.plan import DataSettings, FileData
from rlnlp.training.task import Task

type Overlap = dict[str, dict[str, int]]  # by scored split, then by the split that has the same inputs

NO_INPUTS = np.zeros(0, "<u8")


def input_hashes(task: Task, examples: Sequence[Any]) -> np.ndarray:
    """Eight bytes for each example, from which its text cannot be read back."""
    hashes = bytearray()
    for example in examples:
        hashes += hashlib.blake2b(normalized(task.model_input(example)).encode(), digest_size=8).digest()
    return np.frombuffer(hashes, NO_INPUTS.dtype)


def save_hashes(path: Path, hashes: np.ndarray) -> None:
    buffer = io.BytesIO()
    np.save(buffer, hashes)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def load_hashes(path: Path) -> np.ndarray:
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError) as error:
        raise UserError(f"Could not read {path}: {error}") from error


def count_shared(scored: np.ndarray, seen: np.ndarray) -> int:
    return int(np.isin(scored, seen).sum())


def measure_overlap(trained: np.ndarray, held_out: Mapping[str, np.ndarray]) -> Overlap:
    """Only the counts above zero."""
    overlap: Overlap = {}
    seen = {"train": trained}
    for split, hashes in held_out.items():
        counts = {source: count_shared(hashes, inputs) for source, inputs in seen.items()}
        if shared := {source: count for source, count in counts.items() if count}:
            overlap[split] = shared
        seen[split] = hashes
    return overlap


def refuse_overlap(overlap: Overlap, sizes: Mapping[str, int], data: DataSettings, init_from: str | None) -> None:
    """The user's own files may share half of a split. An official corpus is scored whatever it shares."""
    if not isinstance(data, FileData):
        return
    training = f"the training data of this run or of init_from={init_from}" if init_from else "the training data"
    for split, counts in overlap.items():
        for source, count in counts.items():
            where = training if source == "train" else f"the {source} split"
            problem = f"The inputs of {count:,} of {sizes[split]:,} {split} examples are also in {where}"
            if not data.allow_overlap and 2 * count > sizes[split]:
                raise UserError(
                    f"{problem}, so the {split} score would mean little. Use held-out data, "
                    "or add data.allow_overlap=true to have the overlap counted beside the score."
                )
            is_one_file = {split, source} <= data.local_paths().keys() and count == sizes[split] == sizes[source]
            if data.name != "files" and is_one_file:
                raise UserError(f"{problem}. Give the corpus's own {split} file as data.{split}.")
