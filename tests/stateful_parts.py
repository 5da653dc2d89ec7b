"""Baselines and a network that keep state in each of the ways that a user might."""

from collections import deque

import numpy as np
import torch
from torch import nn

from rlnlp.core import Baseline
from rlnlp.tasks.babi.models.classifier import Classifier


class InBuffers(Baseline):
    capturable = True

    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(1, 1))

    def value(self, trial):
        earlier = self.level.clone()
        self.level.lerp_(trial.rewards.mean(), 0.5)
        return earlier.expand_as(trial.rewards)


class InAttributes(Baseline):
    def __init__(self):
        super().__init__()
        self.calls, self.recent, self.squash = 0, deque([0.0], maxlen=3), lambda x: x / (1 + x)

    def value(self, trial):
        self.calls += 1
        level = self.squash(self.calls) * sum(self.recent) / len(self.recent)
        self.recent.append(trial.rewards.mean().item())
        return torch.full_like(trial.rewards, level)


class OptsOut(InBuffers):
    capturable = False


class WronglyOptsIn(InAttributes):
    capturable = True


class ReplacesItsBuffer(InBuffers):
    def observe(self, mean_reward):
        self.level = self.level + mean_reward


class InAnArray(Baseline):
    def __init__(self):
        super().__init__()
        self.total = np.zeros(1)

    def value(self, trial):
        return torch.full_like(trial.rewards, self.total[0] / 10)

    def observe(self, mean_reward):
        self.total += mean_reward.item()


class WithExtraState(InAnArray):
    def get_extra_state(self):
        return self.total.tolist()

    def set_extra_state(self, state):
        self.total = np.array(state)


def baseline(name):
    return f"baseline={__file__}:{name}"


def add_batch_norm(monkeypatch):
    """To the head of every bAbI network, as `head.0`, beside a constant that holds infinities."""
    build = Classifier.__init__

    def build_with_batch_norm(network, feature_size, *arguments, **options):
        build(network, feature_size, *arguments, **options)
        network.head.insert(0, nn.BatchNorm1d(feature_size))
        network.register_buffer("mask", torch.tensor([0, -torch.inf]))

    monkeypatch.setattr(Classifier, "__init__", build_with_batch_norm)
