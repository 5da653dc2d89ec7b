"""The exact expectation of a `Method`'s own loss, found by running it on every draw that it could make.

Only `Policy.sample` is replaced. The draws and their probabilities come from the logits that `unroll` offers, and owe
nothing to the core's scoring.
"""

import itertools
import math
from unittest import mock

import torch

from rlnlp.core import Exact, Loss, Policy


def expected_gradient(method, make_policy, reward, parameters, *, joint=False, **inputs):
    """The expected gradient of the batch's mean loss, flat. To descend it is to raise the reward."""
    loss = expected_loss(method, make_policy, reward, joint=joint, **inputs)
    return flat_gradient(loss.per_example.mean(), parameters)


def expected_loss(method, make_policy, reward, *, joint=False, **inputs):
    """The method's `Loss`, averaged over all draws. `inputs` are its `supervised`, `features` and `reference`.

    Examples are enumerated side by side, at the cost of one, which is exact if each one's loss depends on its own draws
    alone. `joint` drops that assumption, and enumerates every combination across the batch.
    """
    if isinstance(method.estimator, Exact):
        return method(make_policy(), reward, **inputs)
    total, series = 0, {}
    for choices, probabilities in _batches_of_draws(make_policy(), method.estimator.samples, joint):
        with mock.patch.object(Policy, "sample", _replay(choices)):
            loss = method(make_policy(), reward, **inputs)
        total = total + probabilities * loss.per_example
        series = {name: series.get(name, 0) + probabilities * value for name, value in loss.series.items()}
    return Loss(total, series)


def expected_gradient_in_one_batch(method, make_policy, reward, parameters, options, steps):
    """The same as `expected_gradient` for one example and one sample, and far faster for a long rollout.

    `make_policy(rows)` repeats the example, and each row makes a different draw of `steps` choices among `options`.
    """
    choices = torch.tensor(list(itertools.product(range(options), repeat=steps)))[:, None]  # [B, 1, T]
    policy, chances = make_policy(len(choices)), []

    def choose(logits, active=None):
        choice = choices[..., len(chances)]
        chances.append(logits.detach()[:, 0].double().softmax(-1).gather(1, choice)[:, 0])
        return choice

    policy.unroll(choose, 1)
    probabilities = torch.stack(chances).prod(0)
    assert len(chances) == steps
    assert math.isclose(probabilities.sum().item(), 1, rel_tol=1e-12)
    with mock.patch.object(Policy, "sample", _replay(choices)):
        loss = method(make_policy(len(choices)), reward)
    return flat_gradient(probabilities @ loss.per_example, parameters)


def flat_gradient(scalar, parameters):
    parts = torch.autograd.grad(scalar, list(parameters), retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@torch.no_grad()
def possible_draws(policy, example):
    """Every (choices, probability) that one sample can take, the steps after an action's end included."""
    draws, prefixes = [], [()]
    while prefixes:
        prefix = prefixes.pop()
        offered = _follow(policy, example, prefix)
        if len(offered) > len(prefix):
            prefixes += [(*prefix, option) for option, chance in enumerate(offered[len(prefix)]) if chance > 0]
        else:
            draws.append((prefix, math.prod(step[option] for step, option in zip(offered, prefix, strict=True))))
    assert math.isclose(sum(probability for _, probability in draws), 1, rel_tol=1e-12)
    return draws


def _follow(policy, example, prefix):
    """The example's distribution at each step, when its choices begin with `prefix`."""
    offered = []

    def choose(logits, active=None):
        choice = logits.argmax(-1)
        if len(offered) < len(prefix):
            choice[example] = prefix[len(offered)]
        offered.append(logits[example, 0].double().softmax(0).tolist())
        return choice

    policy.unroll(choose, 1)
    return offered


def _batches_of_draws(policy, samples, joint):
    """Choices [B, A, T], with the probability [B] that each example's loss is to be weighted by."""
    examples = range(len(policy.greedy().choices))
    tuples = [list(itertools.product(possible_draws(policy, example), repeat=samples)) for example in examples]
    if joint:
        for batch in itertools.product(*tuples):
            probability = math.prod(chance for draws in batch for _, chance in draws)
            yield _as_tensors(batch, [probability] * len(batch))
    else:
        for turn in range(max(map(len, tuples))):
            # An example that has run out of tuples repeats one, with no weight.
            batch = [own[turn % len(own)] for own in tuples]
            weights = [math.prod(chance for _, chance in own[turn]) if turn < len(own) else 0 for own in tuples]
            yield _as_tensors(batch, weights)


def _as_tensors(batch, weights):
    steps = max(len(choices) for draws in batch for choices, _ in draws)
    padded = [[choices + (0,) * (steps - len(choices)) for choices, _ in draws] for draws in batch]
    return torch.tensor(padded), torch.tensor(weights, dtype=torch.float64)


def _replay(choices):
    unused = [choices]

    def sample(policy, count):
        assert unused, "the method sampled twice, and only one call is enumerated"
        assert count == choices.shape[1]
        return policy.score(unused.pop())

    return sample
