"""A CUDA graph's behaviour on the CPU: it reruns recorded operators on the same memory, and no Python."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rlnlp.training.callbacks.cuda_graphs import CUDAGraphs
from rlnlp.training.step.gradient import BatchGradient
from rlnlp.training.step.graphs import GraphRunner


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view and torch.Tag.inplace_view not in func.tags and func.namespace == "aten":
            options = {name: _aliased(value) for name, value in (kwargs or {}).items()}
            self.calls.append((func, _aliased(args), options, _tensors(_aliased(result)), torch.is_grad_enabled()))
        return result

    def replay(self):
        for func, args, options, recorded, grad_enabled in self.calls:
            # oneDNN's LSTM makes the workspace for its backward pass only while gradients are enabled.
            with torch.set_grad_enabled(grad_enabled):
                results = _tensors(func(*args, **options))
            for old, new in zip(recorded, results, strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def _aliased(value):
    """Other tensors on the same memory, since a later `transpose_` would change the shape of the tensor itself."""
    if isinstance(value, list | tuple):
        return [_aliased(each) for each in value]
    return value.detach() if isinstance(value, torch.Tensor) else value


def _tensors(result):
    return [
        each for each in (result if isinstance(result, list | tuple) else [result]) if isinstance(each, torch.Tensor)
    ]


class RecordingRunner(GraphRunner):
    """`replayed` counts the replays of each part."""

    def __init__(self):
        super().__init__()
        self.replayed = Counter()

    def __call__(self, part, key, function):
        self.replayed[part] += (part, key) in self.graphs
        super().__call__(part, key, function)

    def record(self, function):
        with Recording() as recording:
            function()
        return recording


@contextmanager
def replaying_on_the_cpu():
    """Yields the runners that stand in for those of CUDA graphs, one for each stage that is trained meanwhile."""
    runners = []

    def runner_for(device):
        runners.append(RecordingRunner())
        return runners[-1]

    with (
        patch.object(CUDAGraphs, "runner_for", staticmethod(runner_for)),
        patch.object(BatchGradient, "has_fixed_shapes", True),
    ):
        yield runners


def recorded_parts(runner):
    return {part for part, _ in runner.graphs}
