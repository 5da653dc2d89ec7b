"""Mirrors a run folder to Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rlnlp.runs.folder import RunFolder
from rlnlp.runs.plan import Plan


@contextmanager
def tracking(plan: Plan, run: RunFolder) -> Iterator[Callable[[], None]]:
    """Yields the function to call whenever the run's series have grown."""
    yield lambda: None
