"""Where a model runs, and in what precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from rlnlp.errors import UserError
from rlnlp.runs.plan import TrainerSettings


def choose_device(accelerator: str, count: int = 1) -> torch.device:
    if accelerator == "cpu" or (accelerator == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if (found := torch.cuda.device_count()) < count:
        raise UserError(
            f"This run needs {count} CUDA device(s), but PyTorch sees {found}. "
            "Change trainer.devices, or use trainer.accelerator=cpu."
        )
    return torch.device("cuda")


def autocast(device: torch.device, precision: str) -> AbstractContextManager:
    """`auto` is bfloat16 on a GPU that has it, and float32 elsewhere."""
    automatic = precision == "auto" and device.type == "cuda" and torch.cuda.is_bf16_supported(False)
    return torch.autocast(device.type, torch.bfloat16, enabled=automatic or precision == "bfloat16")


def training_precision(device: torch.device, trainer: TrainerSettings) -> str:
    """Only training steps take the CPU's bfloat16, so that a trained model predicts alike on every CPU."""
    wanted = trainer.precision == "auto" and trainer.cpu_bfloat16 and device.type == "cpu"
    return "bfloat16" if wanted and torch.cpu._is_avx512_bf16_supported() else trainer.precision


@contextmanager
def explaining_lack_of_memory(accumulate: int | None = None) -> Iterator[None]:
    """`accumulate` is the run's setting, or None for a model that is no longer training."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        advice = (
            f"Try trainer.accumulate={2 * accumulate}, which works through each batch in smaller parts and gives "
            "the same update, or a smaller trainer.batch_size."
            if accumulate
            else "Free some, or use --accelerator cpu."
        )
        raise UserError(f"The device ran out of memory. {advice}") from error
