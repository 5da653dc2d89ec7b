"""rlnlp.core in a plain PyTorch loop, with no Lightning or Hydra: python examples/plain_loop.py

A network learns to pick the two largest of six numbers, told only how many of its picks were right.
"""

from functools import partial

import torch
from torch import Tensor, nn

from rlnlp.core import LeaveOneOut, Method, Sampled, SubsetPolicy


def share_right(numbers: Tensor, picks: Tensor) -> Tensor:
    """Picks [examples, actions, 2] -> rewards [examples, actions]."""
    largest = numbers.topk(2).indices[:, None, None]
    return (picks[..., None] == largest).any(3).float().mean(2)


def train(steps: int = 200) -> float:
    network = nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Linear(32, 6))
    method = Method(estimator=Sampled(4), baseline=LeaveOneOut(), entropy=0.01)
    optimizer = torch.optim.Adam([{"params": network.parameters()}, *method.parameter_groups()], lr=0.02)
    for _ in range(steps):
        numbers = torch.randn(64, 6)
        loss = method(SubsetPolicy(network(numbers), 2), partial(share_right, numbers))
        optimizer.zero_grad()
        loss.per_example.mean().backward()
        optimizer.step()
        method.after_update(loss.series["reward"].mean())
    numbers = torch.randn(1000, 6)
    return share_right(numbers, SubsetPolicy(network(numbers), 2).greedy().outcomes).mean().item()


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"Share of picks that are right: {train():.2f}")
