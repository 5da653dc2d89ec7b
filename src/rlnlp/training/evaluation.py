"""Predictions for a whole split. Validation, testing and `predict` all come through here."""

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import torch
from torch import distributed, nn

from rlnlp.data.buckets import Buckets
from rlnlp.data.corpus import Corpus
from rlnlp.runs.plan import TrainerSettings
from rlnlp.training.devices import autocast, from_each_process

if TYPE_CHECKING:
    from rlnlp.training.task import Prediction, Task

# Without gradients, this many times the rows of a training pass fit in memory.
_ROOM_WITHOUT_GRADIENTS = 4


@torch.no_grad()
def predict(
    task: "Task",
    network: nn.Module,
    corpus: Corpus,
    examples: Sequence[Any],
    trainer: TrainerSettings,
    sharded: bool = False,
) -> list["Prediction"]:
    """One row per example, in order. With `sharded`, every process calls this and takes a share of the same batches."""
    device = next(network.parameters()).device
    corpus = corpus.to(device)
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if sharded else (0, 1)
    batch_size = -(-trainer.batch_size // trainer.accumulate) * (
        _ROOM_WITHOUT_GRADIENTS if device.type == "cuda" else 1
    )
    found: dict[int, Prediction] = {}
    was_training = network.training
    network.eval()
    for numbers, widths in islice(Buckets(corpus).in_order(batch_size), rank, None, processes):
        batch = corpus.batch(torch.from_numpy(numbers).to(device), widths)
        own = [examples[number] for number in numbers]
        with autocast(device, trainer.precision):
            predictions = task.answer(network, batch, own)
        for number, prediction in zip(numbers.tolist(), predictions, strict=True):
            found[number] = {"id": examples[number].id} | prediction
    network.train(was_training)
    found = {number: row for share in from_each_process(found, processes) for number, row in share.items()}
    return [found[number] for number in range(len(examples))]
