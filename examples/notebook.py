"""Training with Lightning's own Trainer, as in a notebook: python examples/notebook.py

It needs no command line, no config and no run folder.
"""

from functools import partial

import torch
from pytorch_lightning import Trainer, seed_everything

from rlnlp.core import LeaveOneOut, Method, Mixed, Sampled
from rlnlp.tasks.babi import BabiDataModule, BabiModule


def train(epochs: int = 3) -> float:
    seed_everything(0)
    data = BabiDataModule(model="memory_network", batch_size=32)
    method = Method(Mixed(rl_weight=0.5), Sampled(samples=4), LeaveOneOut())
    module = BabiModule(data.task, data.task.network(), method, optimizer=partial(torch.optim.AdamW, lr=0.01))
    trainer = Trainer(max_epochs=epochs)
    trainer.fit(module, data)
    return trainer.callback_metrics["val/accuracy"].item()


if __name__ == "__main__":
    print(f"Validation accuracy: {train():.1f}")
