"""A few validation examples with the model's outputs, for people to read."""

from typing import Any

import numpy as np
import torch

from rlnlp.data.buckets import Buckets
from rlnlp.data.splitting import evenly_spaced
from rlnlp.training.module import PolicyGradientModule
from rlnlp.training.preparing.task_data import TaskData
from rlnlp.training.seeding import reseed
from rlnlp.training.task import Prediction

_SAMPLE_ROWS = 10


@torch.no_grad()
def sample_outputs(module: PolicyGradientModule, data: TaskData) -> list[Prediction]:
    """The reported output and one sample from the policy, with their rewards, for evenly spaced validation examples."""
    task = data.task
    corpus = data.corpus("validation").to(module.device)
    indices = np.array(evenly_spaced(range(len(corpus)), _SAMPLE_ROWS))
    examples = [data.examples("validation")[index] for index in indices]
    batch = corpus.batch(torch.from_numpy(indices).to(module.device), Buckets(corpus).rows(indices).widths)
    reseed(module.device, module.seed, "samples")
    module.method.objective.anneal(1.0)
    network = module.network.eval()
    reward = module.reward(network, batch, lambda: examples)
    rows: list[dict[str, Any]] = [
        {"id": example.id, "input": task.prompt(example), "reference": _text(next(iter(task.references(example)), ""))}
        for example in examples
    ]
    sampled = module.act(network, batch).policy.sample(1).outcomes
    for name, outcomes in {"greedy": task.decode(network, batch, examples), "sample": sampled}.items():
        predictions, rewards = task.predictions(examples, batch, outcomes), reward(outcomes)[:, 0].tolist()
        for row, (prediction,), value in zip(rows, predictions, rewards, strict=True):
            row |= {name: _text(prediction[task.output]), f"{name}_reward": value}
    return rows


def _text(output: object) -> str:
    return " ".join(map(str, output)) if isinstance(output, list) else str(output)
