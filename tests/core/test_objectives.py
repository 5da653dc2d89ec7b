import math

import pytest
import torch
from enumeration import expected_gradient, expected_loss, flat_gradient
from toy_problems import Table, assert_exact

from rlnlp.core import (
    DynamicCritical,
    Exact,
    Expected,
    GroupNormalized,
    LeaveOneOut,
    Method,
    Mixed,
    NoBaseline,
    Reinforcement,
    Sampled,
    SelfCritical,
    Supervised,
    Uncertainty,
)


def cross_entropy(problem):
    return torch.stack([-problem.actions(example)[(1,)].log() for example in range(problem.examples)])


def uncertainty_with_variances(*variances):
    objective = Uncertainty().double()
    objective.log_variances.data = torch.tensor(variances, dtype=torch.float64).log()
    return objective


@pytest.mark.parametrize(
    ("objective", "supervised_weight", "rl_weight"),
    [
        (Supervised(), 1, 0),
        (Reinforcement(), 0, 1),
        (Mixed(0.9), 0.1, 0.9),
        (uncertainty_with_variances(2, 0.1), 0.25, 5),
    ],
)
def test_an_objective_weights_the_two_true_gradients(objective, supervised_weight, rl_weight):
    problem = Table()
    method = Method(objective, baseline=SelfCritical())
    supervised = cross_entropy(problem)
    gradient = expected_gradient(method, problem.policy, problem.reward, problem.parameters, supervised=supervised)
    truth = supervised_weight * supervised - rl_weight * problem.expected_reward()
    assert_exact(gradient, flat_gradient(truth.mean(), problem.parameters))


def test_a_supervised_objective_neither_samples_nor_asks_for_rewards():
    supervised = torch.tensor([1.0, 2.0])
    loss = Method(Supervised())(None, None, supervised=supervised)
    assert loss.per_example.tolist() == loss.series["loss/supervised"].tolist() == [1, 2]


def fit_variances(method, supervised, reward, steps):
    problem = Table()
    optimizer = torch.optim.SGD(method.parameters(), lr=1.0)
    for _ in range(steps):
        loss = method(
            problem.policy(),
            lambda rows: torch.full(rows.shape[:2], reward, dtype=torch.float64),
            supervised=torch.full((2,), supervised, dtype=torch.float64),
        )
        optimizer.zero_grad()
        loss.per_example.mean().backward()
        optimizer.step()
        method.after_update(loss.series["reward"].mean())
    return loss.series


def test_uncertainty_settles_where_each_variance_is_half_its_loss():
    method = Method(Uncertainty(), Exact()).double()
    series = fit_variances(method, supervised=3.0, reward=0.6, steps=12)
    assert_exact(method.objective.log_variances.exp(), [3.0 / 2, 0.4 / 2])
    assert_exact(series["weight/supervised"], [1 / 3.0] * 2)
    assert_exact(series["weight/rl"], [1 / 0.4] * 2)


def test_uncertainty_stops_at_its_limits_and_comes_back():
    method = Method(Uncertainty(limit=3.0), Exact()).double()
    fit_variances(method, supervised=1000.0, reward=1.0, steps=6)
    assert_exact(method.objective.log_variances, [3, -3])
    fit_variances(method, supervised=3.0, reward=0.6, steps=15)
    assert_exact(method.objective.log_variances, [math.log(1.5), math.log(0.2)])


@pytest.mark.parametrize(
    "baseline", [NoBaseline, SelfCritical, DynamicCritical, LeaveOneOut, GroupNormalized, Expected]
)
def test_the_learned_weights_do_not_depend_on_the_baseline(baseline):
    problem = Table()
    method = Method(uncertainty_with_variances(2, 0.1), Sampled(2), baseline())
    supervised = cross_entropy(problem)
    loss = expected_loss(method, problem.policy, problem.reward, supervised=supervised)
    shortfall = 1 - problem.expected_reward().mean().item()
    slopes = [1 - supervised.mean().item() / (2 * 2), 1 - shortfall / (2 * 0.1)]
    assert_exact(flat_gradient(loss.per_example.mean(), method.parameters()), slopes)


@pytest.mark.parametrize(("best_reward", "shortfall"), [(1.0, 0.0), (5.0, 3.0)])
def test_the_shortfall_is_measured_from_the_best_reward_and_never_negative(best_reward, shortfall):
    loss = Method(best_reward=best_reward)(Table().policy(), lambda rows: torch.full(rows.shape[:2], 2.0))
    assert loss.series["loss/rl"].tolist() == [shortfall] * 2
