"""Turns the rows of metrics.jsonl into curves."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeGuard

import numpy as np

type Rows = Sequence[dict[str, Any]]
MAX_POINTS = 150


class Curve(NamedTuple):
    """One metric's values `y` at the steps or times `x`."""

    x: np.ndarray
    y: np.ndarray


class Band(NamedTuple):
    """The mean, minimum and maximum of several seeds' curves."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def names(rows: Iterable[dict[str, Any]], prefix: str) -> list[str]:
    """The names that start with `prefix` and have a number in some row, in order of appearance."""
    numeric = dict.fromkeys(name for row in rows for name, value in row.items() if is_finite(value))
    return [name for name in numeric if name.startswith(prefix)]


def curve(rows: Rows, name: str, against: str = "step") -> Curve:
    """One metric's curve. If it has more than MAX_POINTS points, neighbouring points are averaged."""
    pairs = [(row[against], row[name]) for row in rows if is_finite(row.get(name)) and is_finite(row.get(against))]
    points = np.array(sorted(pairs, key=lambda pair: pair[0]), dtype=float).reshape(-1, 2)
    if len(points) > MAX_POINTS:
        edges = np.linspace(0, len(points), MAX_POINTS + 1).astype(int)
        points = np.add.reduceat(points, edges[:-1]) / np.diff(edges)[:, None]
    return Curve(points[:, 0], points[:, 1])


def by_stage(rows: Rows) -> dict[str, Rows]:
    stages: dict[str, Rows] = {}
    for stage, group in groupby(rows, key=lambda row: str(row.get("stage"))):
        stages[stage] = [*stages.get(stage, []), *group]
    return stages


def band(curves: Sequence[Curve]) -> Band:
    """The band covers only the range that all the curves cover, so that every mean is over the same seeds."""
    start, end = max(each.x[0] for each in curves), min(each.x[-1] for each in curves)
    x = np.unique(np.concatenate([each.x for each in curves]))
    x = x[(x >= start) & (x <= end)]
    if len(x) > MAX_POINTS:
        x = np.linspace(start, end, MAX_POINTS)
    y = np.array([np.interp(x, each.x, each.y) for each in curves])
    return Band(x, y.mean(axis=0), y.min(axis=0), y.max(axis=0))


def validation_name(metric: str, rows: Iterable[dict[str, Any]]) -> str | None:
    """The validation metric that goes with a reported metric, such as `val/f1` for `test/f1`."""
    available = names(rows, "val/")
    wanted = "val/" + metric.partition("/")[2]
    return wanted if wanted in available else next(iter(available), None)
