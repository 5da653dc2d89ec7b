import pytest
import torch
from enumeration import expected_gradient, flat_gradient
from toy_problems import Table, assert_exact

from rlnlp.core import DynamicCritical, Exact, Method, SelfCritical, TablePolicy
from rlnlp.core.diagnostics import GradientMoments, gradient, gradient_moments, measurable_gradient


def true_gradient(problem):
    return flat_gradient(-problem.expected_reward().mean(), problem.parameters)


def self_critical_variance(problem):
    """Examples are sampled independently, so their variances add."""
    variance = 0
    for example in range(problem.examples):
        greedy_reward = problem.payoff(example, problem.greedy_action(example))
        mean = second_moment = 0
        for action, p in problem.actions(example).items():
            loss = (greedy_reward - problem.payoff(example, action)) * p.log() / problem.examples
            sample = flat_gradient(loss, problem.parameters)
            mean += p.item() * sample
            second_moment += p.item() * sample.square().sum()
        variance += second_moment - mean.square().sum()
    return variance.item()


def measure(method, problem, draws):
    torch.manual_seed(0)
    return gradient_moments(method, problem.policy(), problem.reward, problem.parameters, draws)


def test_the_exact_estimator_has_neither_noise_nor_bias():
    problem = Table()
    moments = measure(Method(estimator=Exact()), problem, 3)
    assert moments.variance == 0
    assert moments.bias(true_gradient(problem)) < 1e-12
    assert problem.logits.grad is None


def test_the_moments_are_those_of_the_gradients_drawn():
    problem = Table()
    torch.manual_seed(0)
    drawn = torch.stack([gradient(Method(), problem.policy(), problem.reward, problem.parameters) for _ in range(9)])
    moments = measure(Method(), problem, 9)
    assert_exact(moments.mean, drawn.mean(0))
    assert moments.variance == pytest.approx(drawn.var(0).sum().item(), rel=1e-12)


def test_an_unbiased_method_measures_its_enumerated_variance_and_no_bias():
    problem = Table()
    truth = true_gradient(problem)
    moments = measure(Method(baseline=SelfCritical()), problem, 1500)
    assert moments.noise(truth) == pytest.approx(self_critical_variance(problem) / truth.square().sum().item(), rel=0.1)
    assert moments.bias(truth) < 0.08


def test_a_biased_method_measures_its_enumerated_bias():
    problem, method = Table(), Method(baseline=DynamicCritical())
    truth = true_gradient(problem)
    mean = expected_gradient(method, problem.policy, problem.reward, problem.parameters)
    bias = ((mean - truth).norm() / truth.norm()).item()
    assert measure(method, problem, 1500).bias(truth) == pytest.approx(bias, rel=0.1)


def test_bias_leaves_out_the_distance_that_is_due_to_chance():
    exact, mean = torch.tensor([2.0, 0.0]), torch.tensor([2.0, 5.0])
    assert GradientMoments(mean, variance=160.0, draws=10).bias(exact) == 3 / 2
    assert GradientMoments(mean, variance=300.0, draws=10).bias(exact) == 0


def test_a_variance_needs_two_draws():
    with pytest.raises(ValueError, match="at least two draws"):
        measure(Method(), Table(), 1)


@pytest.mark.parametrize(
    ("logits", "rewards", "measurable"),
    [([0, 0], [1, 0], True), ([9, 0], [1, 0], False), ([9, 0], [0, 1], False), ([0, 0], [3, 3], False)],
    ids=["learning", "solved", "collapsed", "reward_ignores_action"],
)
def test_the_exact_gradient_is_given_only_where_the_draws_can_find_it(logits, rewards, measurable):
    logits, rewards = torch.tensor([logits], dtype=torch.float64, requires_grad=True), torch.tensor(rewards)
    exact = measurable_gradient(TablePolicy(logits), lambda rows: rewards[rows[..., 0]], [logits], samples=128)
    assert (exact is not None) == measurable
    if measurable:
        assert_exact(exact, [-0.25, 0.25])


def test_bias_is_resolved_only_by_a_mean_whose_standard_error_is_small():
    exact = torch.tensor([3.0, 0.0])
    assert [GradientMoments(exact, 16.0, draws).resolves_bias(exact) for draws in (15, 16)] == [False, True]
