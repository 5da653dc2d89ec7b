"""Runs the parts of a step as CUDA graphs, so that thousands of small kernels cost one launch."""

import gc
from collections.abc import Callable, Hashable
from typing import Literal, override

import torch

from rlnlp.training.step.notes import note

type Part = Literal["gradient", "optimizer", "after_update"]

_DESCRIPTIONS = {"gradient": "The forward and backward passes run", "optimizer": "The optimizer runs"}


class EagerRunner:
    """Runs each part of a step as it is written."""

    def __call__(self, part: Part, key: Hashable, function: Callable[[], None]) -> None:
        """Calls with the same `key` launch the same kernels, on tensors of the same shapes."""
        function()

    def replays(self, part: Part) -> bool:
        return False

    def keep_eager(self, part: Part, reason: str) -> None:
        """From now on, run this part as it is written, and tell the user why."""


class GraphRunner(EagerRunner):
    """Records a function once for each key, and replays the recording from then on.

    The function must not wait for the host, and can pass values in and out only through tensors that outlive it.
    Its first call runs as it is written, which is also the warm-up that recording needs. The second call records it.
    """

    def __init__(self) -> None:
        self.graphs: dict[tuple[Part, Hashable], torch.cuda.CUDAGraph] = {}
        self._warmed_up: set[tuple[Part, Hashable]] = set()
        self._eager: set[Part] = set()

    @override
    def __call__(self, part: Part, key: Hashable, function: Callable[[], None]) -> None:
        if part in self._eager:
            function()
        elif (graph := self.graphs.get((part, key))) is not None:
            graph.replay()
        elif (part, key) in self._warmed_up:
            self.graphs[part, key] = self.record(function)
        else:
            self._warmed_up.add((part, key))
            self.warm_up(function)

    @override
    def replays(self, part: Part) -> bool:
        return part not in self._eager

    @override
    def keep_eager(self, part: Part, reason: str) -> None:
        if part not in self._eager and part in _DESCRIPTIONS:
            note(f"{_DESCRIPTIONS[part]} without CUDA graphs, because {reason}.")
        self._eager.add(part)

    def warm_up(self, function: Callable[[], None]) -> None:
        function()

    def record(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Run the function once, and return its recording."""
        raise NotImplementedError


class CUDAGraphRunner(GraphRunner):
    """Warms up and records on a stream of its own, as CUDA requires."""

    def __init__(self) -> None:
        super().__init__()
        self._stream = torch.cuda.Stream()
        # No graph's memory outlives its replay, so all of them can share one pool.
        self._pool = torch.cuda.graph_pool_handle()

    @override
    def warm_up(self, function: Callable[[], None]) -> None:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function()
        torch.cuda.current_stream().wait_stream(self._stream)

    @override
    def record(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # collecting an earlier stage's graph now would spoil the recording
        try:
            # Other threads, such as NCCL's watchdog, may go on using the device meanwhile.
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
                function()
        finally:
            gc.enable()
        graph.replay()
        return graph
