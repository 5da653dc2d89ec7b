"""Where a model runs, and in what precision."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed

from rlnlp.errors import UserError
from rlnlp.runs.plan import TrainerSettings

# On the CPU, PyTorch reports a failed allocation as a plain RuntimeError.
_CPU_ALLOCATION_FAILED = re.compile(r"DefaultCPUAllocator|bad_alloc|bad allocation|Cannot allocate memory")


def choose_device(accelerator: str, count: int = 1) -> torch.device:
    if accelerator == "cpu" or (accelerator == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if (found := torch.cuda.device_count()) < count:
        raise UserError(
            f"This run needs {count} CUDA device(s), but PyTorch sees {found}. "
            "Change trainer.devices, or use trainer.accelerator=cpu."
        )
    for index in range(count):
        _check_built_for(index)
    return torch.device("cuda")


def _check_built_for(index: int) -> None:
    """Kernels, `sm_80`, run on later GPUs of their own major version. PTX, `compute_80`, runs on any later GPU."""
    built = torch.cuda.get_arch_list()
    targets = re.findall(r"(sm|compute)_(\d+)(\d)([a-z]?)", " ".join(built))  # none in a build for ROCm
    major, minor = found = torch.cuda.get_device_capability(index)
    for kind, built_major, built_minor, suffix in targets:
        target = (int(built_major), int(built_minor))
        runs_on_later = suffix != "a" and (target[0] == major or (kind == "compute" and not suffix))
        if target == found or (target < found and runs_on_later):
            return
    if targets:
        raise UserError(
            f"PyTorch {torch.__version__} cannot run on the {torch.cuda.get_device_name(index)}: that GPU is "
            f"sm_{major}{minor}, and this build is for {', '.join(built)}. Install a build for it from "
            "https://pytorch.org/get-started, or use trainer.accelerator=cpu (--accelerator cpu for a trained model)."
        )


def from_each_process[Value](value: Value, processes: int) -> list[Value]:
    """The values that a run's processes call this with, in order of rank."""
    values: list[Any] = [value] * processes
    if processes > 1:
        distributed.all_gather_object(values, value)
    return values


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    """Run a forward pass in that precision, whatever autocast is on around it."""
    try:
        with torch.autocast(device.type, torch.bfloat16, _uses_bfloat16(device, precision), cache_enabled=True):
            yield
    finally:
        torch.clear_autocast_cache()  # inside another autocast, copies of the weights would outlive their update


def _uses_bfloat16(device: torch.device, precision: str) -> bool:
    """`auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""
    return precision == "bfloat16" or (
        precision == "auto" and device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    )


def training_precision(device: torch.device, trainer: TrainerSettings) -> str:
    """Only training steps use the CPU's bfloat16, so that a trained model predicts alike on every CPU."""
    cpu_may = trainer.precision == "auto" and trainer.cpu_bfloat16 and device.type == "cpu"
    if _uses_bfloat16(device, trainer.precision) or (cpu_may and torch.cpu._is_avx512_bf16_supported()):
        return "bfloat16"
    return "float32"


@contextmanager
def explaining_lack_of_memory(accumulate: int | None = None) -> Iterator[None]:
    """`accumulate` is the run's setting, or None for a model that is no longer training."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        on_gpu = isinstance(error, torch.OutOfMemoryError)
        if not (on_gpu or isinstance(error, MemoryError) or _CPU_ALLOCATION_FAILED.search(str(error))):
            raise
        freeing = "Free some, or use --accelerator cpu." if on_gpu else "Free some, or give it shorter inputs."
        advice = memory_advice(accumulate) if accumulate else freeing
        raise UserError(f"The {'device' if on_gpu else 'machine'} ran out of memory. {advice}") from error


def memory_advice(accumulate: int) -> str:
    return (
        f"Try trainer.accumulate={2 * accumulate}, which works through each batch in micro-batches and gives "
        "the same update, or a smaller trainer.batch_size or model."
    )
