"""Runs a step as a CUDA graph, so that thousands of small kernels cost one launch."""

import gc
from collections.abc import Callable, Hashable

import torch
from torch import nn


def is_capturable(network: nn.Module) -> bool:
    """A module that may wait for the host, or copy from it, says so with `capturable = False`."""
    return all(getattr(module, "capturable", True) for module in network.modules())


class Replayer:
    """A step must not wait for the host, and may pass things in and out only through tensors that outlive it.

    Its first call with a key runs as written, which is also the warm-up that capture needs: no state has to be
    put back. The second call records it, and that and all later calls replay the record.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._seen: set[Hashable] = set()
        if enabled:
            self._stream = torch.cuda.Stream()
            # No graph's memory outlives its replay, so all of them can use the same.
            self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, key: Hashable, step: Callable[[], None]) -> None:
        if not self.enabled:
            step()
            return
        if key not in self.graphs:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                if key in self._seen:
                    self.graphs[key] = self._record(step)
                else:
                    self._seen.add(key)
                    step()
            torch.cuda.current_stream().wait_stream(self._stream)
        if key in self.graphs:
            self.graphs[key].replay()

    def _record(self, step: Callable[[], None]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # collecting an earlier stage's graph now would spoil the capture
        try:
            # Other threads, such as NCCL's watchdog, may go on using the device meanwhile.
            with torch.cuda.graph(graph, pool=self._pool, stream=self._stream, capture_error_mode="thread_local"):
                step()
        finally:
            gc.enable()
        return graph
