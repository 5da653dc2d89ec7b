"""The two ways to train a subset policy without sampling from it."""

import itertools
from collections import Counter

import pytest
import torch
from enumeration import flat_gradient
from host_sync import no_host_sync
from toy_problems import Subset, assert_exact

from rlnlp.core import Candidates, Exact, Method, SubsetPolicy

CANDIDATES = [[(0, 1, 3), (1, 2), (2,)], [(0, 1), (1,), (0,)]]


@pytest.fixture
def problem():
    problem = Subset()
    problem.allowed = ((0, 1, 2, 3), (0, 1))
    return problem


def with_candidates(problem):
    candidates = torch.tensor([[problem.padded(subset) for subset in own] for own in CANDIDATES])
    return SubsetPolicy(problem.logits, 3, problem.mask(), candidates=candidates)


def test_exact_is_the_gradient_under_a_softmax_over_whole_subsets(problem):
    subsets = list(itertools.combinations(range(4), 3))
    probabilities = torch.stack([problem.logits[0, list(subset)].sum() for subset in subsets]).softmax(0)
    first = sum(p * problem.payoff(0, subset) for p, subset in zip(probabilities, subsets, strict=True))
    truth = torch.stack([first, problem.payoff(1, (0, 1))])
    with no_host_sync():
        loss = Method(estimator=Exact())(problem.policy(), problem.reward)
    assert_exact(loss.series["reward"], truth)
    assert_exact(*(flat_gradient(value.mean(), problem.parameters) for value in (loss.per_example, -truth)))


def test_candidates_is_cross_entropy_weighted_by_a_uniformly_drawn_candidates_reward(problem):
    def formula(example, subset):
        chances = problem.logits[example].sigmoid()
        items = problem.allowed[example]
        likelihood = torch.stack([chances[item] if item in subset else 1 - chances[item] for item in items]).prod()
        return -problem.payoff(example, subset) * likelihood.log()

    torch.manual_seed(0)
    method, policy, drawn = Method(estimator=Candidates()), with_candidates(problem), Counter()
    for _ in range(300):
        loss = method(policy, problem.reward)
        for example, own in enumerate(CANDIDATES):
            (subset,) = [subset for subset in own if problem.payoff(example, subset) == loss.series["reward"][example]]
            drawn[example, subset] += 1
            if drawn[example, subset] == 1:
                values = loss.per_example[example], formula(example, subset)
                assert_exact(*(flat_gradient(value, problem.parameters) for value in values))
    assert len(drawn) == 6
    assert all(abs(count - 100) < 25 for count in drawn.values())


def test_candidates_takes_its_entropy_from_a_sample_of_the_policy(problem):
    policy = with_candidates(problem)
    policy.sample = lambda count: policy.greedy()
    with no_host_sync():
        loss = Method(estimator=Candidates())(policy, problem.reward)
    surprise = [-problem.actions(example)[problem.greedy_action(example)].log() for example in range(2)]
    assert_exact(loss.series["entropy"], torch.stack(surprise))
