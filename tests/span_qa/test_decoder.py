"""A two-step decoder, small enough to enumerate: what each estimator's gradient is, in expectation."""

import itertools

import pytest
import torch
from enumeration import expected_gradient, expected_gradient_in_one_batch, flat_gradient

from rlnlp import core
from rlnlp.tasks.span_qa.models.decoder import DynamicDecoder
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.spec import DCNSettings

TOKENS, LONGEST = 3, 2
PAIRS = list(itertools.product(range(TOKENS), repeat=2))


class Problem:
    """The truth is written out here from the paper's equations, using only the decoder's layers."""

    def __init__(self, steps=2, end_sees_start=False, seed=0):
        torch.manual_seed(seed)
        settings = DCNSettings.model_construct(
            hidden=3,
            pool=3,
            experts=True,
            scorer="highway_maxout",
            decoder_steps=steps,
            end_sees_start=end_sees_start,
        )
        self.decoder = DynamicDecoder(settings, Spans(LONGEST)).double()
        self.encoded = (3 * torch.randn(1, TOKENS, 6, dtype=torch.float64)).requires_grad_()
        self.parameters = [self.encoded, *self.decoder.parameters()]
        # The last column pays for the empty answer, as a user's reward may.
        self.payoffs = torch.rand(TOKENS, TOKENS + 1, dtype=torch.float64)

    def policy(self, rows=1):
        return self.decoder(self.encoded.expand(rows, -1, -1), torch.ones(rows, TOKENS, dtype=torch.bool))

    def reward(self, spans):
        return self.payoffs[spans[..., 0], spans[..., 1]]

    def payoff(self, start, end):
        return self.payoffs[start, end] if 0 <= end - start < LONGEST else self.payoffs[0, -1]

    def step(self, span, memory):
        """The probability of each next pair, and the next memory."""
        memory = self.decoder.cell(self.encoded[:, list(span)].flatten(1), memory)

        def positions(side, seen):
            state = torch.cat([memory[0], self.encoded[:, list(seen)].flatten(1)], -1)
            return self.decoder.scorers[side](self.encoded)(state[:, None])[0, 0].softmax(0)

        starts, sees = positions(0, span), self.decoder.settings.end_sees_start
        return {(s, e): starts[s] * positions(1, (s, span[1]) if sees else span)[e] for s, e in PAIRS}, memory

    def expected_reward(self, span=(0, TOKENS - 1), memory=None, step=0):
        if step == self.decoder.settings.decoder_steps:
            return self.payoff(*span)
        pairs, memory = self.step(span, memory)
        return sum(
            chance * (self.payoff(*pair) if step and pair == span else self.expected_reward(pair, memory, step + 1))
            for pair, chance in pairs.items()
        )

    def expected_reward_after_a_greedy_step(self):
        pairs, memory = self.step((0, TOKENS - 1), None)
        return self.expected_reward(max(pairs, key=pairs.get), memory, step=1)

    def gradient_of(self, method):
        inputs = (method, self.policy, self.reward, self.parameters)
        if isinstance(method.estimator, core.Exact):
            return -expected_gradient(*inputs)
        return -expected_gradient_in_one_batch(*inputs, options=TOKENS, steps=2 * self.decoder.settings.decoder_steps)


@pytest.mark.parametrize("baseline", [core.NoBaseline, core.SelfCritical, core.Expected])
@pytest.mark.parametrize("end_sees_start", [False, True])
def test_sampled_trajectories_are_unbiased(baseline, end_sees_start):
    problem = Problem(end_sees_start=end_sees_start)
    truth = flat_gradient(problem.expected_reward(), problem.parameters)
    assert truth.norm() > 1e-2
    torch.testing.assert_close(problem.gradient_of(core.Method(baseline=baseline())), truth, atol=1e-12, rtol=0)


def test_a_trajectory_that_halts_is_unbiased():
    problem = Problem(steps=3)
    truth = flat_gradient(problem.expected_reward(), problem.parameters)
    found = problem.gradient_of(core.Method(baseline=core.SelfCritical()))
    torch.testing.assert_close(found, truth, atol=1e-12, rtol=0)


def test_exact_is_exact_given_the_greedy_first_step_and_no_more():
    problem = Problem()
    found = problem.gradient_of(core.Method(estimator=core.Exact()))
    given_greedy = flat_gradient(problem.expected_reward_after_a_greedy_step(), problem.parameters)
    torch.testing.assert_close(found, given_greedy, atol=1e-12, rtol=0)
    assert (found - flat_gradient(problem.expected_reward(), problem.parameters)).norm() > 1e-3


def test_the_expected_baseline_is_the_mean_reward_of_the_greedy_table():
    problem = Problem()
    loss = core.Method(baseline=core.Expected())(problem.policy(), problem.reward)
    assert loss.series["baseline"].item() == pytest.approx(problem.expected_reward_after_a_greedy_step().item())


@pytest.mark.parametrize("end_sees_start", [False, True])
def test_several_samples_are_scored_as_each_would_be_alone(end_sees_start):
    policy = Problem(steps=3, end_sees_start=end_sees_start).policy()
    together = policy.sample(8)
    for number in range(8):
        alone = policy.score(together.choices[:, number, None])
        torch.testing.assert_close(alone.log_probs[:, 0], together.log_probs[:, number])
        assert torch.equal(alone.outcomes[:, 0], together.outcomes[:, number])


def test_the_best_span_is_the_likeliest_valid_one():
    for seed in range(10):
        problem = Problem(steps=1, seed=seed)
        pairs, _ = problem.step((0, TOKENS - 1), None)
        valid = [pair for pair in PAIRS if 0 <= pair[1] - pair[0] < LONGEST]
        table = Spans(LONGEST).table(*problem.policy().last_logits().unbind(-1))
        assert table.greedy().outcomes.tolist() == [[list(max(valid, key=pairs.get))]]
