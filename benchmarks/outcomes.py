"""Trains through the command line, and compares what two runs left in their folders.

It uses only what the manual documents, so it works on any checkout of the package.
"""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RATE = "train/examples_per_second"

type Row = dict[str, Any]


def train(folder: Path, overrides: Sequence[str]) -> None:
    from rlnlp.cli import main  # not at the top, because compare.py first chooses the checkout

    if status := main([*overrides, f"hydra.run.dir='{folder}'"]):
        raise RuntimeError(f"Training ended with exit status {status}.")


def logged_rows(folder: Path) -> list[Row]:
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def seeded_metrics(folder: Path) -> list[Row]:
    """The logged rows, without the values that depend on the clock."""
    return [{name: row[name] for name in row if name not in (RATE, "seconds")} for row in logged_rows(folder)]


def differing_names(first: Row, second: Row, tolerance: float = 0.0) -> list[str]:
    """The metrics that only one row has, or that differ by more than the tolerance, both relatively and absolutely."""

    def agree(one: Any, other: Any) -> bool:
        if isinstance(one, float) and isinstance(other, float):
            return math.isclose(one, other, rel_tol=tolerance, abs_tol=tolerance)
        return one == other

    return [name for name in first | second if not agree(first.get(name), second.get(name))]


def weight_distance(first: Path, second: Path, checkpoint: str) -> float:
    """The norm of the difference between two runs' weights, relative to the norm of the first run's."""
    import torch

    files = [folder / "checkpoints" / f"{checkpoint}.pt" for folder in (first, second)]
    one, other = (torch.load(file, map_location="cpu")["weights"] for file in files)
    if {name: one[name].shape for name in one} != {name: other[name].shape for name in other}:
        return math.inf
    flat, other_flat = (torch.cat([weights[name].flatten().double() for name in one]) for weights in (one, other))
    return ((flat - other_flat).norm() / flat.norm()).item()
