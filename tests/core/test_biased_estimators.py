"""PPO's ratio, top-k draws and MIXER's schedule, each against its own formula."""

import pytest
import torch
from enumeration import flat_gradient
from toy_problems import SHAPES, assert_exact, random_values

from rlnlp.core import Clipped, DynamicCritical, LeaveOneOut, Method, Mixer, TablePolicy, TopK


@pytest.mark.parametrize("shape", SHAPES)
def test_clipped_has_the_gradient_of_ppos_objective(shape):
    torch.manual_seed(0)
    problem, method = shape(), Method(estimator=Clipped(16, clip=0.2), baseline=LeaveOneOut())
    experience = method.collect(problem.policy(), problem.reward)
    old = problem.policy().score(experience.tensors["choices"])
    with torch.no_grad():
        problem.logits += random_values(*problem.logits.shape, seed=7)
    loss = method(problem.policy(), problem.reward, experience=experience)

    rewards = problem.reward(old.outcomes)
    advantages = (rewards - (rewards.sum(1, keepdim=True) - rewards) / 15)[..., None]
    ratios = (problem.policy().score(old.choices).log_probs - old.log_probs.detach()).exp()
    objective = torch.minimum(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages).sum(2).mean(1).sum()
    assert_exact(
        flat_gradient(loss.per_example.sum(), problem.parameters), flat_gradient(-objective, problem.parameters)
    )
    assert 0 < loss.series["clipped"].mean() < 1


def test_clipped_refuses_a_baseline_that_reinforces_the_greedy_action():
    with pytest.raises(ValueError, match="no ratio"):
        Method(estimator=Clipped(), baseline=DynamicCritical())


def test_top_k_draws_the_runners_up_in_proportion_and_scores_them_by_the_whole_table():
    torch.manual_seed(0)
    chances = torch.tensor([[0.1, 0.4, 0.05, 0.3, 0.15]])
    rollout = TopK(samples=20_000, k=3)(TablePolicy(chances.log())).rollout
    shares = rollout.choices.flatten().bincount(minlength=5) / 20_000
    assert shares.tolist() == pytest.approx([0, 0, 0, 2 / 3, 1 / 3], abs=0.015)
    assert torch.allclose(rollout.log_probs.exp().flatten(), chances[0, rollout.choices.flatten()])


def test_top_k_never_draws_a_forbidden_row_and_falls_back_on_a_lone_one():
    mask = torch.tensor([[False, True, False], [True, False, True]])
    choices = TopK(samples=50)(TablePolicy(torch.zeros(2, 3), mask)).rollout.choices
    assert [set(row.flatten().tolist()) for row in choices] == [{1}, {2}]


def test_mixer_hands_over_one_step_at_a_time_down_to_none():
    mixer, prefixes = Mixer(handover=3), []
    for step in range(8):
        mixer.anneal(step / 8)
        prefixes.append(mixer.prefix.item())
    assert prefixes == [3, 3, 2, 2, 1, 1, 0, 0]
