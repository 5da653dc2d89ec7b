"""The conversation that training really runs, against every conversation that two turns of two tokens allow."""

import itertools
from functools import partial
from unittest import mock

import pytest
import torch
from enumeration import flat_gradient
from tiny_speakers import END, closed, every_turn, filled, plain_log_prob, settings, text, tiny_agents, tiny_speaker

from rlnlp.core import Learned, LeaveOneOut, Method, NoBaseline, Sampled, SelfCritical
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.policy import Conversation
from rlnlp.tasks.dialogue.rewards import turn_rewards

EARLIER, LAST, STEPS, TEMPERATURE = (2, END), (1, 2, END), 2, 0.7
DIALOGUES = list(itertools.product(every_turn(3, STEPS), repeat=2))


def opening(rows):
    return Situation(text(*[EARLIER] * rows), text(*[LAST] * rows))


def choices(dialogues):
    return torch.tensor([[token for turn in dialogue for token in filled(turn, STEPS)] for dialogue in dialogues])


def log_probs(speaker):
    """The second speaker hears the opening and the first reply, which is closed if it ran out."""
    said = partial(plain_log_prob, speaker, temperature=TEMPERATURE)
    return torch.stack(
        [said(EARLIER + LAST, first) + said(LAST + closed(first), second) for first, second in DIALOGUES]
    )


def conversation_of(speaker, rows):
    return Conversation(speaker, opening(rows), 2, STEPS, temperature=TEMPERATURE)


@pytest.mark.parametrize(
    ("baseline", "samples"), [(NoBaseline, 1), (SelfCritical, 1), (lambda: Learned(6), 1), (LeaveOneOut, 2)]
)
def test_the_simulations_expected_gradient_is_that_of_its_expected_reward_less_the_kl(baseline, samples):
    agents = tiny_agents(tiny_speaker(vocabulary=3).double(), (1, 1, END), (2, END))
    policy = tiny_speaker(vocabulary=3, seed=5).double()
    # The order of an example's samples changes nothing, so each group stands for all its orders.
    groups = torch.tensor(list(itertools.combinations_with_replacement(range(len(DIALOGUES)), samples)))
    orders = torch.tensor([len(set(itertools.permutations(group))) for group in groups.tolist()])

    def reward(outcomes):
        parts = ("ease_of_answering", "information_flow", "semantic_coherence", "no_repeat", "novelty", "no_stutter")
        return sum(
            turn_rewards(name, agents, opening(len(outcomes)), outcomes, settings(forward_weight=1)) for name in parts
        )

    own, anchor = log_probs(policy), log_probs(agents.supervised).detach()
    totals = reward(choices(DIALOGUES).view(1, -1, 2, STEPS))[0].sum(1)
    assert own.exp().sum().item() == pytest.approx(1, abs=1e-12)
    truth = -(own.exp() * (totals - 0.3 * (own - anchor))).sum()

    method = Method(estimator=Sampled(samples), baseline=baseline(), kl=0.3).double()
    conversation, reference = (conversation_of(s, len(groups)) for s in (policy, agents.supervised))
    with mock.patch.object(Conversation, "sample", lambda self, count: self.score(choices(DIALOGUES)[groups])):
        loss = method(conversation, reward, features=torch.ones(len(groups), 6).double(), reference=reference)
    expected = (orders * own.detach().exp()[groups].prod(1) * loss.per_example).sum()
    found, wanted = (flat_gradient(value, policy.parameters()) for value in (expected, truth))
    assert wanted.norm() > 0.1
    torch.testing.assert_close(found, wanted, atol=1e-9, rtol=0)


def test_conversations_are_drawn_as_often_as_they_are_scored():
    speaker, draws = tiny_speaker(vocabulary=3, seed=3), 6000
    drawn = conversation_of(speaker, 2).sample(draws // 2).choices.flatten(0, 1)
    counts = (drawn[:, None] == choices(DIALOGUES)).all(2).sum(0)
    expected = draws * log_probs(speaker).exp()
    assert counts.sum() == draws
    assert ((counts - expected).abs() < 4.5 * expected.sqrt() + 1).all()


def test_a_prefix_is_spoken_and_earns_no_credit():
    speaker, prefixes = tiny_speaker(), [(3, 4), (5, END), ()]
    rollout = Conversation(speaker, opening(3), 2, 4, text(*prefixes)).sample(5)
    assert (rollout.outcomes[0, :, 0, :2] == torch.tensor([3, 4])).all()
    assert (rollout.outcomes[1, :, 0] == torch.tensor([5, END, END, END])).all()
    credited = rollout.log_probs < 0
    assert [row.any(0)[:3].tolist() for row in credited[:2]] == [[False, False, True], [False] * 3]
    assert credited[2, :, 0].all()
    assert credited[:, :, 4].all()


def test_generating_under_autocast_does_not_cost_any_weight_its_gradient():
    speaker = tiny_speaker(hidden=8)
    with torch.autocast("cpu", torch.bfloat16):
        total = Conversation(speaker, opening(4), 2, 4).sample(3).log_probs.sum()
    assert all(gradient.norm() > 0 for gradient in torch.autograd.grad(total, list(speaker.parameters())))


def test_no_logits_are_kept_for_the_backward_pass():
    speaker, kept = tiny_speaker(vocabulary=501), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.shape) or tensor, lambda t: t):
        assert Conversation(speaker, opening(4), 3, 4).sample(3).log_probs.requires_grad
    assert kept
    assert not [shape for shape in kept if 501 in shape and speaker.hidden_size not in shape]


@pytest.mark.parametrize("turns", [1, 2])
def test_a_steps_features_follow_the_earlier_tokens_and_no_others(turns):
    """A critic that saw the step's own token would bias the gradient."""
    steps = 3
    conversation = Conversation(tiny_speaker(), opening(1), turns, steps)
    spoken = torch.tensor([3, 4, END] * turns).view(1, 1, -1)
    features = conversation.step_features(spoken)
    for step in range(turns * steps):
        changed = spoken.clone()
        changed[..., step:] = 5
        found = conversation.step_features(changed)
        torch.testing.assert_close(found[:, :, : step + 1], features[:, :, : step + 1])
        if step + 1 < turns * steps:
            assert not torch.allclose(found[:, :, step + 1], features[:, :, step + 1])
