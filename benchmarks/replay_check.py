"""Checks one case on the default path, and its CUDA graphs against eager training."""

import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from outcomes import Row, differing_names, seeded_metrics, train, weight_distance
from pytorch_lightning import Trainer
from verdicts import Findings

# In bfloat16, rounding soon sets even two eager runs of most models apart. A case may still ask for it.
_COMPARABLE = ["trainer.precision=float32", "trainer.compile=false"]
_TOLERANCE = 1e-3


@dataclass
class Passes:
    """One stage's backward passes."""

    eager: int = 0
    replayed: int = 0

    @property
    def replayed_share(self) -> float:
        return self.replayed / max(1, self.eager + self.replayed)


def check_case(overrides: list[str], folder: Path) -> Findings:
    """Train three times: with the defaults, and in float32 with and without graphs."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the other cores have cases of their own
    default, replayed, eager = (folder / name for name in ("default", "replayed", "eager"))
    with counting_passes() as stages:
        train(default, overrides)
        train(replayed, [*_COMPARABLE, *overrides])
    train(eager, [*_COMPARABLE, *overrides, "trainer.graphs=false"])
    pairs = list(zip(seeded_metrics(eager), seeded_metrics(replayed), strict=True))
    agreeing = [not differing_names(_training(one), _training(other), _TOLERANCE) for one, other in pairs]
    # A training metric that is not finite ends the run with an error, so only the final scores are left to check.
    scores = json.loads((default / "result.json").read_text())["metrics"]
    return Findings(
        finite=all(map(math.isfinite, scores.values())),
        replayed_share=min(stage.replayed_share for stage in stages),
        agreeing_share=sum(agreeing) / len(agreeing),
        weight_distance=max(weight_distance(eager, replayed, name) for name in ("last", "best")),
    )


def _training(row: Row) -> Row:
    return {name: value for name, value in row.items() if name.startswith("train/")}


@contextmanager
def counting_passes() -> Iterator[list[Passes]]:
    """Count each stage's backward passes by watching PyTorch itself, so that the package's word is not needed."""
    stages: list[Passes] = []
    recorded = 0  # the backward passes in the graph that is being recorded

    def on_backward(*_: Any) -> None:
        nonlocal recorded
        if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
            recorded += 1
        elif stages:
            stages[-1].eager += 1

    def on_capture_end(graph: Any, *_: Any) -> None:
        nonlocal recorded
        graph.backward_passes, recorded = recorded, 0

    def on_replay(graph: Any) -> None:
        stages[-1].replayed += graph.backward_passes

    with (
        _watching(Trainer, "fit", lambda *_: stages.append(Passes())),
        _watching(torch.autograd, "grad", on_backward),
        _watching(torch.autograd, "backward", on_backward),
        _watching(torch.cuda.CUDAGraph, "capture_end", on_capture_end),
        _watching(torch.cuda.CUDAGraph, "replay", on_replay),
    ):
        yield stages


def _watching(owner: Any, name: str, watcher: Callable[..., None]) -> Any:
    """A context in which `watcher` gets the positional arguments of each call to that function, before it runs."""
    function = getattr(owner, name)

    def watched(*arguments: Any, **options: Any) -> Any:
        watcher(*arguments)
        return function(*arguments, **options)

    return patch.object(owner, name, watched)
