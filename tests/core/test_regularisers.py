import pytest
import torch
from enumeration import expected_loss, flat_gradient
from toy_problems import SHAPES, Sequence, Subset, Table, assert_exact

from rlnlp.core import Exact, Method, Sampled, SelfCritical, Supervised, TablePolicy

CASES = [(Table, Exact()), (Table, Sampled()), (Subset, Sampled()), (Sequence, Sampled()), (Sequence, Sampled(2))]


def true_entropy(problem):
    return problem.expectation(lambda example, action, p: -p.log())


def true_divergence(problem, anchor):
    return problem.expectation(lambda example, action, p: (p / anchor.actions(example)[action]).log())


def assert_same_gradient(loss, truth, problem):
    gradients = [flat_gradient(value.mean(), problem.parameters) for value in (loss.per_example, truth)]
    assert_exact(*gradients)


@pytest.mark.parametrize(("shape", "estimator"), CASES)
def test_entropy_has_the_true_value_and_gradient(shape, estimator):
    problem = shape()
    loss = expected_loss(Method(estimator=estimator, entropy=0.3), problem.policy, problem.reward)
    assert_exact(loss.series["entropy"], true_entropy(problem))
    assert_same_gradient(loss, -problem.expected_reward() - 0.3 * true_entropy(problem), problem)


@pytest.mark.parametrize(("shape", "estimator"), CASES)
def test_kl_has_the_true_value_and_gradient(shape, estimator):
    problem, anchor = shape(), shape(seed=1)
    loss = expected_loss(Method(estimator=estimator, kl=0.7), problem.policy, problem.reward, reference=anchor.policy())
    assert_exact(loss.series["loss/kl"], true_divergence(problem, anchor))
    assert_same_gradient(loss, -problem.expected_reward() + 0.7 * true_divergence(problem, anchor), problem)
    assert not flat_gradient(loss.per_example.mean(), anchor.parameters).any()


@pytest.mark.parametrize("shape", SHAPES)
def test_both_terms_apply_to_a_supervised_objective(shape):
    problem, anchor = shape(), shape(seed=1)
    supervised = problem.logits.square().flatten(1).sum(1)
    method = Method(Supervised(), entropy=0.3, kl=0.7)
    loss = expected_loss(method, problem.policy, problem.reward, supervised=supervised, reference=anchor.policy())
    truth = supervised - 0.3 * true_entropy(problem) + 0.7 * true_divergence(problem, anchor)
    assert_same_gradient(loss, truth, problem)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_samples_kl_is_positive_and_zero_at_the_anchor(shape):
    torch.manual_seed(0)
    problem, anchor = shape(), shape(seed=1)
    method = Method(baseline=SelfCritical(), kl=1.0)

    def divergence(reference):
        return method(problem.policy(), problem.reward, reference=reference.policy()).series["loss/kl"]

    assert all((divergence(anchor) > 0).all() for _ in range(20))
    assert not divergence(problem).any()


def test_kl_is_infinite_if_the_reference_forbids_a_possible_row():
    logits = torch.zeros(1, 3)
    reference = TablePolicy(logits, torch.tensor([[True, True, False]]))
    loss = Method(kl=1.0)(TablePolicy(logits), lambda rows: rows[..., 0].float(), reference=reference)
    assert loss.series["loss/kl"].isposinf().all()
