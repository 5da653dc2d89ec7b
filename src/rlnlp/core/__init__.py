"""The policy-gradient core, in plain PyTorch.

Shapes use four letters: B examples, A actions per example, T steps per action and V options per step. In a mask, True
marks what is real and False marks padding.
"""

from rlnlp.core.baselines import (
    Baseline,
    Credit,
    DynamicCritical,
    Expected,
    GroupNormalized,
    Learned,
    LeaveOneOut,
    MovingAverage,
    NoBaseline,
    SelfCritical,
    Trial,
)
from rlnlp.core.estimators import Candidates, Clipped, Draw, Estimator, Exact, Sampled, TopK, equal_masses
from rlnlp.core.loss import Term, policy_gradient_loss
from rlnlp.core.method import Experience, Loss, Method
from rlnlp.core.objectives import Mixed, Mixer, Objective, Reinforcement, Supervised, Uncertainty
from rlnlp.core.policies import Choose, Policy, Reward, Rollout, TablePolicy
from rlnlp.core.rewards import WeightedSum
from rlnlp.core.subsets import SubsetPolicy

__all__ = [
    "Baseline",
    "Candidates",
    "Choose",
    "Clipped",
    "Credit",
    "Draw",
    "DynamicCritical",
    "Estimator",
    "Exact",
    "Expected",
    "Experience",
    "GroupNormalized",
    "Learned",
    "LeaveOneOut",
    "Loss",
    "Method",
    "Mixed",
    "Mixer",
    "MovingAverage",
    "NoBaseline",
    "Objective",
    "Policy",
    "Reinforcement",
    "Reward",
    "Rollout",
    "Sampled",
    "SelfCritical",
    "SubsetPolicy",
    "Supervised",
    "TablePolicy",
    "Term",
    "TopK",
    "Trial",
    "Uncertainty",
    "WeightedSum",
    "equal_masses",
    "policy_gradient_loss",
]
