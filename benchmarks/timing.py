"""The one way in which any training loop is timed: in rounds of the same batches, after warming up on them."""

import resource
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from statistics import median

import torch
from processes import RSS_UNIT
from table import Measurement
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

type Lap = Callable[[], None]  # a loop calls this as it starts and after each round, until it raises


class _EnoughError(Exception):
    pass


def time_rounds(loop: Callable[[Lap], object], rounds: int, count: int, device: torch.device) -> Measurement:
    """On a GPU, a shape is captured the second time that it is seen, and a last round runs under the profiler."""
    on_gpu = device.type == "cuda"
    warm_rounds = 2 if on_gpu else 1
    clock: list[float] = []
    profiler = profile(activities=[ProfilerActivity.CUDA]) if on_gpu else None

    def lap() -> None:
        if on_gpu:
            torch.cuda.synchronize()
        clock.append(time.perf_counter())
        rounds_left = warm_rounds + rounds + 1 - len(clock)
        if profiler and rounds_left == 0:
            profiler.start()
        elif rounds_left <= 0:
            raise _EnoughError

    with suppress(_EnoughError):
        loop(lap)
    spans = [end - start for start, end in pairwise(clock)]
    seconds = spans[warm_rounds : warm_rounds + rounds]
    if len(seconds) < rounds:
        raise RuntimeError(f"The loop ended after {len(spans)} of its {warm_rounds + rounds} rounds.")
    warm_up = max(0.0, sum(spans[:warm_rounds]) - warm_rounds * median(seconds))
    if not profiler:
        return Measurement(seconds, peak_bytes(device), count, warm_up)
    profiler.stop()
    # Profiling slows the host and not the kernels, so the wall time is that of the rounds without it.
    kernels = [event for event in profiler.events() if event.device_type == DeviceType.CUDA]
    busy = covered_seconds(kernel.time_range for kernel in kernels if not kernel.is_user_annotation)
    return Measurement(seconds, peak_bytes(device), count, warm_up, min(1.0, busy / median(seconds)))


def covered_seconds(ranges: Iterable) -> float:
    """How long at least one of the profiler's ranges is open. Kernels on different streams overlap."""
    covered = reached = 0.0
    for start, end in sorted((each.start, each.end) for each in ranges):
        covered += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return covered / 1e6


def peak_bytes(device: torch.device | None = None) -> int:
    if device and device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT


def hardware() -> tuple[str, bool, bool]:
    """In words; whether it is a GPU; and whether it has bfloat16."""
    on_gpu = torch.cuda.is_available()
    cpu = f"{torch.get_num_threads()} CPU threads ({torch.backends.cpu.get_cpu_capability()})"
    words = f"{torch.cuda.get_device_name() + ', ' if on_gpu else ''}{cpu}, torch {torch.__version__}"
    return words, on_gpu, torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
