"""Proof by enumeration: the production loss's expected gradient, against autograd of the expected reward."""

import pytest
import torch
from enumeration import expected_gradient, expected_loss, flat_gradient
from toy_problems import SHAPES, Sequence, Subset, Table, assert_exact

from rlnlp.core import (
    Baseline,
    DynamicCritical,
    Exact,
    Expected,
    GroupNormalized,
    Learned,
    LeaveOneOut,
    Method,
    MovingAverage,
    NoBaseline,
    Sampled,
    SelfCritical,
    SubsetPolicy,
    policy_gradient_loss,
)


def warm_average():
    average = MovingAverage()
    average.observe(torch.tensor(0.7))
    return average


def critic():
    torch.manual_seed(0)
    return Learned(4)


def sampled(baseline, samples=1):
    return Method(estimator=Sampled(samples), baseline=baseline).double()


def estimated_gradient(method, problem, joint=False):
    return expected_gradient(
        method, problem.policy, problem.reward, problem.parameters, joint=joint, features=problem.features
    )


def true_gradient(problem):
    gradient = flat_gradient(-problem.expected_reward().mean(), problem.parameters)
    assert gradient.norm() > 0.01
    return gradient


def relative_error(gradient, problem):
    truth = true_gradient(problem)
    return (gradient - truth).norm() / truth.norm()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("baseline", [NoBaseline, warm_average, critic, SelfCritical])
def test_one_sample_is_unbiased(shape, baseline):
    problem = shape()
    assert_exact(estimated_gradient(sampled(baseline()), problem), true_gradient(problem))


@pytest.mark.parametrize(
    ("shape", "baseline", "samples"),
    [
        *[(shape, LeaveOneOut, 2) for shape in SHAPES],
        *[(Table, baseline, 3) for baseline in (NoBaseline, warm_average, critic, SelfCritical, LeaveOneOut, Expected)],
        (Sequence, SelfCritical, 2),
    ],
)
def test_several_samples_are_unbiased(shape, baseline, samples):
    problem = shape()
    assert_exact(estimated_gradient(sampled(baseline(), samples), problem), true_gradient(problem))


@pytest.mark.parametrize(
    ("baseline", "samples"),
    [(NoBaseline, 1), (warm_average, 1), (critic, 1), (SelfCritical, 1), (Expected, 1), (LeaveOneOut, 2)],
)
def test_no_bias_enters_through_other_examples_of_the_batch(baseline, samples):
    problem = Table()
    assert_exact(estimated_gradient(sampled(baseline(), samples), problem, joint=True), true_gradient(problem))


def test_the_exact_estimator_needs_no_averaging():
    problem = Table()
    loss = Method(estimator=Exact())(problem.policy(), problem.reward)
    assert_exact(flat_gradient(loss.per_example.mean(), problem.parameters), true_gradient(problem))
    assert_exact(loss.series["reward"], problem.expected_reward())


@pytest.mark.parametrize("shape", SHAPES)
def test_self_critical_logs_the_expected_and_the_greedy_reward(shape):
    problem = shape()
    series = expected_loss(sampled(SelfCritical()), problem.policy, problem.reward).series
    greedy = torch.stack([problem.payoff(example, problem.greedy_action(example)) for example in range(2)])
    assert_exact(series["reward"], problem.expected_reward())
    assert_exact(series["baseline"], greedy)
    assert_exact(series["advantage"], problem.expected_reward() - greedy)
    assert_exact(series["loss/rl"], 1 - problem.expected_reward())


@pytest.mark.parametrize(("shape", "samples"), [(Table, 1), (Table, 2), (Subset, 1), (Sequence, 1)])
def test_dynamic_critical_follows_its_formula_and_is_biased(shape, samples):
    problem = shape()

    def paper_loss(example, action, p):
        greedy = problem.greedy_action(example)
        sample_reward, greedy_reward = problem.payoff(example, action), problem.payoff(example, greedy)
        if sample_reward > greedy_reward:
            return -(sample_reward - greedy_reward) * p.log()
        return -(greedy_reward - sample_reward) * problem.actions(example)[greedy].log()

    formula = sum(
        p.detach() * paper_loss(example, action, p)
        for example in range(problem.examples)
        for action, p in problem.actions(example).items()
    )
    gradient = estimated_gradient(sampled(DynamicCritical(), samples), problem)
    assert_exact(gradient, flat_gradient(formula / problem.examples, problem.parameters))
    assert relative_error(gradient, problem) > 0.05


@pytest.mark.parametrize(("shape", "samples"), [(Table, 3), (Subset, 2), (Sequence, 2)])
def test_group_normalized_follows_its_formula_and_is_biased(shape, samples):
    problem = shape()
    formula = 0
    for example in range(problem.examples):
        for probabilities, rewards in problem.groups(example, samples):
            deviations = rewards - rewards.sum() / samples
            spread = (deviations.square().sum() / (samples - 1)).sqrt()
            formula -= probabilities.detach().prod() * (deviations / (spread + 1e-4) * probabilities.log()).mean()
    gradient = estimated_gradient(sampled(GroupNormalized(), samples), problem)
    assert_exact(gradient, flat_gradient(formula / problem.examples, problem.parameters))
    # It points another way, so no learning rate would undo the bias.
    assert torch.cosine_similarity(gradient, true_gradient(problem), 0) < 0.995


@pytest.mark.parametrize("shape", SHAPES)
def test_the_proof_catches_a_flipped_sign(shape, monkeypatch):
    monkeypatch.setattr("rlnlp.core.estimators.policy_gradient_loss", lambda *args: -policy_gradient_loss(*args))
    problem = shape()
    assert_exact(relative_error(estimated_gradient(sampled(SelfCritical()), problem), problem), 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_proof_catches_a_baseline_that_leaks_its_own_sample(shape):
    class Leaky(Baseline):
        def value(self, trial):
            return 0.5 + 0.01 * trial.rewards

    problem = shape()
    assert_exact(relative_error(estimated_gradient(sampled(Leaky()), problem), problem), 0.01)


@pytest.mark.parametrize(("axis", "samples", "error"), [(1, 3, 1 / 3), (0, 1, 1 / 2)], ids=["group", "batch"])
def test_the_proof_catches_a_mean_that_includes_the_sample(axis, samples, error):
    class InclusiveMean(Baseline):
        def value(self, trial):
            return trial.rewards.mean(axis, keepdim=True).expand_as(trial.rewards)

    problem = Table()
    gradient = estimated_gradient(sampled(InclusiveMean(), samples), problem, joint=axis == 0)
    assert_exact(relative_error(gradient, problem), error)


def test_the_proof_catches_a_subset_scored_in_sorted_order(monkeypatch):
    class SortedSubset(SubsetPolicy):
        def score(self, choices):
            return super().score(choices.sort(-1).values)

    problem = Subset()
    problem.allowed = ((0, 1, 2, 3),) * 2
    # The reward ignores the order, so sorting changes nothing but the log-probabilities.
    problem.payoffs = sum(problem.payoffs[:, 0, 0].view(2, *axes) for axes in [(5, 1, 1), (1, 5, 1), (1, 1, 5)])
    assert_exact(estimated_gradient(Method(), problem), true_gradient(problem))
    monkeypatch.setattr(problem, "policy", lambda: SortedSubset(problem.logits, 3))
    assert relative_error(estimated_gradient(Method(), problem), problem) > 0.1
