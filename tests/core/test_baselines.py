import pytest
import torch
from enumeration import flat_gradient
from toy_problems import Table, assert_exact

from rlnlp.core import (
    DynamicCritical,
    Expected,
    GroupNormalized,
    Learned,
    LeaveOneOut,
    Method,
    MovingAverage,
    Sampled,
    SelfCritical,
    TablePolicy,
    Trial,
)

GOLD, GREEDY, SAMPLE = (3, 9), (4, 6), (7, 8)


def position_f1(start, end):
    predicted, gold = set(range(start, end + 1)), set(range(GOLD[0], GOLD[1] + 1))
    return 2 * len(predicted & gold) / (len(predicted) + len(gold))


def span_reward(spans):
    return torch.tensor([[position_f1(*span) for span in row] for row in spans.tolist()], dtype=torch.float64)


def always_sampling(policy, rows):
    policy.sample = lambda count: policy.score(torch.tensor(rows)[..., None])
    return policy


@pytest.mark.parametrize(
    ("baseline", "advantage", "subtracted", "reinforced"),
    [(SelfCritical, -0.156, 0.6, SAMPLE), (DynamicCritical, 0.156, 4 / 9, GREEDY)],
)
def test_a_partly_right_sample_that_loses_to_the_greedy_span(baseline, advantage, subtracted, reinforced):
    spans = [GOLD, GREEDY, SAMPLE, (0, 1)]
    logits = torch.tensor([[0.0, 2.0, 1.0, -1.0]], dtype=torch.float64, requires_grad=True)
    policy = always_sampling(TablePolicy(logits, outcomes=torch.tensor([spans])), [[spans.index(SAMPLE)]])
    loss = Method(baseline=baseline())(policy, span_reward)

    assert (position_f1(*GREEDY), position_f1(*SAMPLE)) == (0.6, 4 / 9)
    assert_exact(loss.series["reward"], [4 / 9])
    assert_exact(loss.series["baseline"], [subtracted])
    assert round(loss.series["advantage"].item(), 3) == advantage
    log_prob = logits.log_softmax(1)[0, spans.index(reinforced)]
    descent = -flat_gradient(loss.per_example.mean(), [logits])
    assert_exact(descent, loss.series["advantage"] * flat_gradient(log_prob, [logits]))


def test_leave_one_out_is_the_mean_of_the_other_samples():
    rewards = torch.tensor([[0.0, 0.3, 0.9], [1.0, 0.0, 0.0]], dtype=torch.float64)
    assert_exact(LeaveOneOut().value(Trial(None, None, None, rewards)), [[0.6, 0.45, 0.15], [0.0, 0.5, 0.5]])


def test_expected_is_the_mean_reward_under_the_policy():
    problem = Table()
    series = Method(estimator=Sampled(3), baseline=Expected())(problem.policy(), problem.reward).series
    assert_exact(series["baseline"], problem.expected_reward())


@pytest.mark.parametrize("baseline", [SelfCritical, DynamicCritical, LeaveOneOut, GroupNormalized, Expected])
def test_constant_rewards_give_exactly_zero_advantages(baseline):
    torch.manual_seed(0)
    logits = torch.randn(50, 7, requires_grad=True)
    method = Method(estimator=Sampled(3), baseline=baseline())
    loss = method(TablePolicy(logits), lambda rows: torch.full(rows.shape[:2], 0.7))
    assert loss.series["zero_advantage"].all()
    assert not flat_gradient(loss.per_example.mean(), [logits]).any()


def test_zero_advantage_marks_only_examples_whose_advantages_are_all_zero():
    policy = always_sampling(TablePolicy(torch.tensor([[1.0, 0.0]] * 3)), [[0, 0], [0, 1], [1, 1]])
    loss = Method(estimator=Sampled(2), baseline=SelfCritical())(policy, lambda rows: rows[..., 0].float())
    assert loss.series["zero_advantage"].tolist() == [1, 0, 0]


@pytest.mark.parametrize("baseline", [LeaveOneOut, GroupNormalized])
def test_group_baselines_refuse_one_sample(baseline):
    problem = Table()
    with pytest.raises(ValueError, match="at least two samples"):
        Method(baseline=baseline())(problem.policy(), problem.reward)


def baseline_for_constant_reward(method, value):
    loss = method(Table().policy(), lambda rows: torch.full(rows.shape[:2], value, dtype=torch.float64))
    return loss.series["baseline"][0]


def test_the_moving_average_is_updated_after_use():
    method = Method(baseline=MovingAverage(decay=0.5)).double()
    for reward, earlier_mean in [(0.8, 0), (0.2, 0.8), (1.0, (0.4 + 0.2) / 1.5), (0.0, (0.2 + 0.1 + 1.0) / 1.75)]:
        # Twice, as under gradient accumulation: only the update moves it.
        assert_exact(baseline_for_constant_reward(method, reward), earlier_mean)
        assert_exact(baseline_for_constant_reward(method, reward), earlier_mean)
        method.after_update(torch.tensor(reward, dtype=torch.float64))


def test_the_moving_average_is_saved_and_ignores_updates_without_a_reward():
    saved, restored = (Method(baseline=MovingAverage()).double() for _ in range(2))
    saved.after_update(torch.tensor(0.25))
    saved.after_update(None)
    restored.load_state_dict(saved.state_dict())
    assert_exact(baseline_for_constant_reward(restored, 1.0), 0.25)


def test_the_critic_starts_from_the_level_of_earlier_rewards():
    problem, method = Table(), Method(baseline=Learned(4)).double()
    before = method(problem.policy(), problem.reward, features=problem.features).series["baseline"]
    method.after_update(torch.tensor(-540.0))
    after = method(problem.policy(), problem.reward, features=problem.features).series["baseline"]
    assert_exact(after, before - 540)


def test_the_critic_learns_from_its_own_loss_which_does_not_reach_the_features():
    torch.manual_seed(0)
    problem = Table()
    features = problem.features.requires_grad_()
    method = Method(estimator=Sampled(2), baseline=Learned(4)).double()
    loss = method(always_sampling(problem.policy(), [[0, 3], [1, 2]]), problem.reward, features=features)

    rewards = torch.stack([problem.payoffs[0, [0, 3]], problem.payoffs[1, [1, 2]]])
    squared_error = (rewards - method.baseline.critic(features)).square().mean(1)
    assert_exact(loss.series["loss/critic"], squared_error)
    assert_exact(*(flat_gradient(value.mean(), method.parameters()) for value in (loss.per_example, squared_error)))
    assert not flat_gradient(loss.per_example.mean(), [features]).any()
