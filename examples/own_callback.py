"""Your own Lightning callback. It logs the share of the network's weights that get no gradient.

python run.py task=babi +callbacks.unused=examples/own_callback.py:UnusedWeights
"""

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer


class UnusedWeights(Callback):
    """Adds the metric `train/unused_weights`, which reaches metrics.jsonl and every logger."""

    def __init__(self, threshold: float = 1e-8) -> None:
        self.threshold = threshold

    def on_before_optimizer_step(self, trainer: Trainer, module: LightningModule, optimizer: Optimizer) -> None:
        gradients = torch.cat([weight.grad.flatten() for weight in module.parameters() if weight.grad is not None])
        module.log("train/unused_weights", (gradients.abs() <= self.threshold).float().mean())
