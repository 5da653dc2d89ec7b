from collections import Counter

import pytest
import torch
from enumeration import expected_loss, flat_gradient
from toy_problems import END, SHAPES, Bigrams, Sequence, Subset, Table, assert_exact, random_values

from rlnlp.core import DynamicCritical, Exact, Expected, Method, SelfCritical, SubsetPolicy, TablePolicy


def chi_square_tail(statistic, degrees):
    return torch.special.gammaincc(torch.tensor(degrees / 2), torch.tensor(statistic / 2)).item()


@pytest.mark.parametrize("shape", SHAPES)
def test_samples_follow_the_distribution_that_is_scored(shape):
    torch.manual_seed(0)
    problem, draws = shape(), 20_000
    rollout = problem.policy().sample(draws)
    assert_exact(problem.policy().score(rollout.choices).log_probs, rollout.log_probs)
    for example in range(problem.examples):
        truth = {problem.padded(action): p.item() for action, p in problem.actions(example).items()}
        outcomes = list(map(tuple, rollout.outcomes[example].tolist()))
        assert_exact(rollout.log_probs[example].sum(-1).exp(), [truth[outcome] for outcome in outcomes])
        counts = Counter(outcomes)
        statistic = sum((counts[outcome] - draws * p) ** 2 / (draws * p) for outcome, p in truth.items())
        assert chi_square_tail(statistic, len(truth) - 1) > 1e-3


def test_samples_are_independent_within_and_across_examples():
    torch.manual_seed(0)
    draws = 8000
    bits = TablePolicy(torch.zeros(2 * draws, 2)).sample(2).choices.view(draws, 4)
    counts = (bits * 2 ** torch.arange(4)).sum(1).bincount(minlength=16)
    assert chi_square_tail(((counts - draws / 16).square() / (draws / 16)).sum().item(), 15) > 1e-3


@pytest.mark.parametrize("shape", SHAPES)
def test_greedy_takes_the_likeliest_allowed_option_at_each_step(shape):
    problem = shape()
    expected = [[list(problem.padded(problem.greedy_action(example)))] for example in range(problem.examples)]
    assert problem.policy().greedy().outcomes.tolist() == expected


def test_a_table_hands_its_own_outcomes_to_the_reward():
    spans = torch.arange(12).view(2, 3, 2)
    policy = TablePolicy(torch.zeros(2, 3), outcomes=spans)
    assert policy.score(torch.tensor([[[2], [0]], [[1], [1]]])).outcomes.tolist() == [[[4, 5], [0, 1]], [[8, 9]] * 2]
    assert policy.rows()[0].outcomes.equal(spans)


def test_the_first_end_token_counts_and_nothing_after_it():
    problem = Sequence()
    replies = torch.tensor([[END, 1, 2], [1, END, 2], [1, 2, END], [1, 2, 1]])
    log_probs = problem.policy().score(replies.expand(2, -1, -1)).log_probs
    assert (log_probs[0] != 0).sum(-1).tolist() == [1, 2, 3, 3]
    for reply, action in enumerate([(END,), (1, END), (1, 2, END), (1, 2, 1)]):
        truth = problem.actions(0)[action].log()
        assert_exact(log_probs[0, reply].sum(), truth)
        assert_exact(*(flat_gradient(value, problem.parameters) for value in (log_probs[0, reply].sum(), truth)))


@pytest.mark.parametrize("baseline", [SelfCritical, DynamicCritical])
@pytest.mark.parametrize("end_bonus", [5.0, -5.0], ids=["short_greedy", "long_greedy"])
def test_stopping_once_every_reply_has_ended_changes_nothing(baseline, end_bonus):
    problem = Sequence()
    logits = problem.logits + torch.tensor([end_bonus, 0, 0])
    method = Method(baseline=baseline(), entropy=0.1)
    full = expected_loss(method, lambda: Bigrams(logits, 3), problem.reward)
    stopped = expected_loss(method, lambda: Bigrams(logits, 3, stop_early=True), problem.reward)
    assert_same_loss(stopped, full, problem)


def assert_same_loss(actual, expected, problem):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-12)
    assert_exact(*(flat_gradient(loss.per_example.mean(), problem.parameters) for loss in (actual, expected)))


def with_padding(problem, columns):
    """Logits and mask with forbidden columns added, whose logits would win if they were seen."""
    logits = torch.cat([problem.logits, 50 + random_values(2, columns, seed=5) * problem.logits[:, :1]], 1)
    return logits, torch.nn.functional.pad(problem.mask(), (0, columns))


@pytest.mark.parametrize("settings", [{"estimator": Exact()}, {"baseline": Expected()}, {"baseline": SelfCritical()}])
def test_padding_a_table_changes_neither_loss_nor_gradient(settings):
    problem, anchor = Table(), Table(seed=1)

    def loss(columns):
        return expected_loss(
            Method(**settings, entropy=0.1, kl=0.2),
            lambda: TablePolicy(*with_padding(problem, columns)),
            lambda rows: problem.reward(rows.clamp_max(5)),
            reference=TablePolicy(*with_padding(anchor, columns)),
        )

    assert_same_loss(loss(3), loss(0), problem)


def test_padding_a_subset_changes_neither_loss_nor_gradient():
    problem, anchor = Subset(), Subset(seed=1)

    def policy(source, columns):
        logits, mask = with_padding(source, columns)
        return SubsetPolicy(logits, 3, mask)

    def loss(columns):
        method = Method(baseline=SelfCritical(), entropy=0.1, kl=0.2)
        return expected_loss(
            method, lambda: policy(problem, columns), problem.reward, reference=policy(anchor, columns)
        )

    assert_same_loss(loss(3), loss(0), problem)


def test_steps_after_the_end_change_neither_loss_nor_gradient():
    problem, anchor = Sequence(), Sequence(seed=1)
    # Token 2 can only be followed by the end and token 1 cannot follow it, so no reply is longer than three tokens.
    forbidden = torch.zeros(4, 3, dtype=torch.float64)
    forbidden[2, 1] = -torch.inf

    def loss(steps):
        return expected_loss(
            Method(baseline=SelfCritical(), entropy=0.1, kl=0.2),
            lambda: Bigrams(problem.logits + forbidden, steps),
            lambda replies: problem.reward(replies[..., :3]),
            reference=Bigrams(anchor.logits + forbidden, steps),
        )

    assert_same_loss(loss(5), loss(3), problem)


def test_a_subset_takes_minus_infinity_as_a_mask():
    problem = Subset()
    unmasked = expected_loss(
        Method(), lambda: SubsetPolicy(problem.logits.where(problem.mask(), -torch.inf), 3), problem.reward
    )
    assert_same_loss(unmasked, expected_loss(Method(), problem.policy, problem.reward), problem)


@pytest.mark.parametrize(
    ("shape", "settings"), [(Table, {"estimator": Exact()}), (Table, {"baseline": Expected()}), (Subset, {})]
)
def test_an_example_with_nothing_to_choose_is_finite_and_has_no_gradient(shape, settings):
    torch.manual_seed(0)
    problem, anchor = shape(), shape(seed=1)
    problem.allowed = anchor.allowed = ((0, 1, 3), ())
    loss = Method(**settings, entropy=0.1, kl=0.2)(problem.policy(), problem.reward, reference=anchor.policy())
    loss.per_example.mean().backward()
    assert all(value.isfinite().all() for value in (loss.per_example, *loss.series.values(), problem.logits.grad))
    assert problem.logits.grad.any(1).tolist() == [True, False]


def test_half_precision_logits_are_scored_in_single_precision():
    logits = Table().logits.detach().bfloat16()
    rollout, _ = TablePolicy(logits).rows()
    torch.testing.assert_close(rollout.log_probs[..., 0], logits.float().log_softmax(1))


def test_a_policy_without_a_table_says_so():
    problem = Sequence()
    with pytest.raises(NotImplementedError, match="Bigrams has no table"):
        Method(estimator=Exact())(problem.policy(), problem.reward)
