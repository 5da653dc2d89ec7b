import pytest
import torch
from enumeration import flat_gradient
from host_sync import no_host_sync
from toy_problems import SHAPES, Table, assert_exact

from rlnlp.core import (
    Baseline,
    Candidates,
    Credit,
    DynamicCritical,
    Exact,
    Expected,
    GroupNormalized,
    Learned,
    LeaveOneOut,
    Method,
    Mixed,
    MovingAverage,
    NoBaseline,
    Sampled,
    SelfCritical,
    TablePolicy,
    Uncertainty,
)
from rlnlp.errors import UserError


def critic():
    return Learned(4)


TABLE_FREE = [NoBaseline, MovingAverage, critic, SelfCritical, DynamicCritical, LeaveOneOut, GroupNormalized]
ON_TABLES = [(Exact(), NoBaseline), *[(Sampled(2), baseline) for baseline in (*TABLE_FREE, Expected)]]
EVERY_METHOD = [(Table, *case) for case in ON_TABLES] + [
    (shape, Sampled(2), baseline) for shape in SHAPES[1:] for baseline in TABLE_FREE
]


def with_every_term(estimator, baseline):
    torch.manual_seed(0)
    return Method(Uncertainty(), estimator, baseline(), entropy=0.1, kl=0.1)


def assert_finite(loss, *gradients):
    for name, value in {"loss": loss.per_example, **loss.series, **dict(enumerate(gradients))}.items():
        assert value.isfinite().all(), name


@pytest.mark.parametrize(("shape", "estimator", "baseline"), EVERY_METHOD)
def test_a_step_never_waits_for_the_host(shape, estimator, baseline):
    problem, anchor = shape(), shape(seed=1)
    method = with_every_term(estimator, baseline).double()
    with no_host_sync():
        supervised = problem.logits.square().flatten(1).mean(1)
        loss = method(
            problem.policy(),
            problem.reward,
            supervised=supervised,
            features=problem.features,
            reference=anchor.policy(),
        )
        loss.per_example.mean().backward()
        method.after_update(loss.series["reward"].mean())
    assert_finite(loss, problem.logits.grad)
    assert all(value.shape == (2,) and not value.requires_grad for value in loss.series.values())


@pytest.mark.parametrize(("estimator", "baseline"), ON_TABLES)
@pytest.mark.parametrize(
    "logits",
    [[0.0, 1.0, -torch.inf], [-torch.inf, 0.0, -torch.inf], [1e4, -1e4, 0.0], [0.0]],
    ids=["forbidden_row", "one_allowed_row", "saturated", "one_row"],
)
def test_a_batch_of_one_with_constant_rewards_stays_finite(estimator, baseline, logits):
    logits = torch.tensor([logits], requires_grad=True)
    method = with_every_term(estimator, baseline)
    loss = method(
        TablePolicy(logits),
        lambda rows: torch.ones(rows.shape[:2]),
        supervised=torch.zeros(1),
        features=torch.zeros(1, 4),
        reference=TablePolicy(logits.detach() / 2),
    )
    assert_finite(loss, flat_gradient(loss.per_example.mean(), [logits, *method.parameters()]))


@pytest.mark.parametrize(("estimator", "baseline"), ON_TABLES)
def test_no_gradient_flows_through_a_reward(estimator, baseline):
    problem = Table()
    problem.payoffs.requires_grad_()
    loss = Method(None, estimator, baseline()).double()(problem.policy(), problem.reward, features=problem.features)
    assert not flat_gradient(loss.per_example.mean(), [problem.payoffs]).any()
    assert not any(value.requires_grad for value in loss.series.values())


@pytest.mark.parametrize(("estimator", "baseline"), ON_TABLES)
@pytest.mark.parametrize("dtype", [torch.bool, torch.long, torch.bfloat16])
def test_a_reward_of_any_type_counts_as_its_value(estimator, baseline, dtype):
    problem = Table()

    def loss(dtype):
        torch.manual_seed(0)
        method = Method(None, estimator, baseline()).double()
        return method(problem.policy(), lambda rows: (rows[..., 0] > 1).to(dtype), features=problem.features)

    assert_exact(loss(dtype).per_example, loss(torch.float64).per_example)


@pytest.mark.parametrize("shape", [(2,), (2, 1, 1), (1, 1)])
def test_rewards_of_the_wrong_shape_are_refused_and_not_broadcast(shape):
    with pytest.raises(ValueError, match=r"must return shape \(2, 1\)"):
        Method()(Table().policy(), lambda rows: torch.ones(shape))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Method(Mixed()), "needs the supervised loss"),
        (Method(baseline=critic()), "needs features"),
        (Method(kl=0.1), "needs a reference"),
    ],
)
def test_a_missing_input_is_named(method, message):
    problem = Table()
    with pytest.raises(ValueError, match=message):
        method(problem.policy(), problem.reward)


@pytest.mark.parametrize("estimator", [Exact(), Candidates()])
def test_only_sampling_takes_a_baseline(estimator):
    with pytest.raises(ValueError, match="takes no baseline"):
        Method(estimator=estimator, baseline=SelfCritical())


@pytest.mark.parametrize("shape", [(), (2,), (1, 2), (1, 1), (2, 3), (2, 2, 1)])
def test_a_baseline_of_the_wrong_shape_is_refused_and_not_broadcast(shape):
    class Mine(Baseline):
        def value(self, trial):
            return torch.zeros(shape)

    problem = Table()
    # With as many samples as examples, one value for each example would be taken for one for each sample.
    with pytest.raises(UserError, match=r"Mine.value must return shape \(2, 2\) or \(2, 1\), not "):
        Method(estimator=Sampled(2), baseline=Mine())(problem.policy(), problem.reward)


@pytest.mark.parametrize("field", Credit._fields)
def test_a_credit_of_the_wrong_shape_is_refused(field):
    class Mine(Learned):
        def forward(self, trial):
            credit = super().forward(trial)
            return credit._replace(**{field: getattr(credit, field).mean(-1)})

    problem = Table()
    with pytest.raises(UserError, match=f"Mine.forward, in Credit.{field}, must return shape"):
        Method(estimator=Sampled(2), baseline=Mine(4)).double()(
            problem.policy(), problem.reward, features=problem.features
        )


def test_rewards_are_tied_only_where_every_possible_action_earns_the_same():
    rewards = torch.tensor([[3.0, 3, 3], [3, 3, 4], [9, 3, 3]])
    policy = TablePolicy(torch.zeros(3, 3), mask=rewards != 9)
    assert Method(estimator=Exact())(policy, lambda rows: rewards).series["tied_rewards"].tolist() == [1, 0, 1]
