"""The rewards, worked by hand."""

import math

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from tiny_speakers import END, filled, plain_log_prob, settings, text, tiny_agents, tiny_speaker

from rlnlp.metrics.dialogue import overlap
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.rewards import turn_rewards

DULL = [(1, END), (2, 2, 3, END)]


def rewards(name, agents, earlier, last, *turns, forward_weight=1.0, steps=4, **others):
    outcomes = torch.tensor([[[filled(turn, steps) for turn in turns]]])
    opening = Situation(text(earlier), text(last))
    paper = settings(forward_weight=forward_weight, least_cosine=0.001, **others)
    return turn_rewards(name, agents, opening, outcomes, paper).flatten().tolist()


def with_chances(forward, backward):
    """Scorers that give each token a fixed probability, whatever came before."""
    agents = tiny_agents(tiny_speaker(vocabulary=len(forward)), *DULL)
    with torch.no_grad():
        for speaker, chances in ((agents.supervised, forward), (agents.backward, backward)):
            speaker.words.zero_()
            speaker.copy_gate.zero_()
            speaker.word_bias.copy_(torch.tensor(chances).log())
    return agents


def test_uniform_scorers_give_the_logarithm_of_the_vocabulary():
    case = with_chances([0.2] * 5, [0.2] * 5), (), (3, END), (4, 4, END)
    assert rewards("ease_of_answering", *case) == pytest.approx([math.log(5)])
    assert rewards("semantic_coherence", *case) == rewards("mutual_information", *case)
    assert rewards("semantic_coherence", *case) == pytest.approx([-2 * math.log(5)])


def test_each_mean_is_over_its_own_tokens_and_the_end():
    case = with_chances([1 / 2, 1 / 4, 1 / 8, 1 / 8], [1 / 8, 1 / 8, 1 / 4, 1 / 2]), (1, END), (3, 3, 2, END)
    bits = math.log(2)
    # The dull phrases cost 2 + 1 bits over two tokens, and 3 + 3 + 3 + 1 over four.
    assert rewards("ease_of_answering", *case, (1, END)) == pytest.approx([(3 / 2 + 10 / 4) / 2 * bits])
    # The reply costs 2 + 1 bits over two tokens, and the turn that it answers 1 + 1 + 2 + 3 over four.
    assert rewards("semantic_coherence", *case, (1, END)) == pytest.approx([-(3 / 2 + 7 / 4) * bits])
    # A reply that ran out pays for the end that it did not reach.
    assert rewards("semantic_coherence", *case, (1, 1, 1, 1)) == pytest.approx([-(9 / 5 + 7 / 4) * bits])
    assert rewards("semantic_coherence", *case, (1, END), forward_weight=0) == pytest.approx([-7 / 4 * bits])


def test_each_turn_is_scored_given_the_right_others_by_the_right_model():
    agents = tiny_agents(tiny_speaker(), *DULL)
    agents.backward, agents.policy = tiny_speaker(seed=1), None
    said = [(5, END), (6, 1, END), (3, END), (4, 4, 2, END), (1, 6, END)]

    def mean(speaker, source, target):
        return plain_log_prob(speaker, source, target).item() / len(target)

    turns = list(zip(said, said[1:], said[2:], strict=False))
    ease = [-sum(mean(agents.supervised, turn, dull) for dull in DULL) / 2 for _, _, turn in turns]
    coherence = [mean(agents.supervised, p + q, turn) + mean(agents.backward, turn, q) for p, q, turn in turns]
    assert rewards("ease_of_answering", agents, *said) == pytest.approx(ease, abs=1e-5)
    assert rewards("semantic_coherence", agents, *said) == pytest.approx(coherence, abs=1e-5)


def test_information_flow_compares_a_speakers_own_turns_and_survives_a_negative_cosine():
    agents = tiny_agents(tiny_speaker(), *DULL)
    angles = torch.tensor([0, 0, 60, 180, 25, 0, 0]).deg2rad()  # of a turn's vector, by its first token
    agents.supervised.summary = lambda turn: torch.stack([angles.cos(), angles.sin()], 1)[turn.tokens[:, 0]]
    turns = [(first, END) for first in (1, 4, 2, 4, 3)]
    # 0 against 60 degrees, a repeat, and 60 against 180.
    wanted = [math.log(2), 0, math.log(1000)]
    assert rewards("information_flow", agents, *turns) == pytest.approx(wanted, abs=1e-5)
    assert rewards("information_flow", agents, (), *turns[1:]) == pytest.approx([0, *wanted[1:]], abs=1e-5)


def worded_agents():
    """Tokens 1 and 2 spell one word, and 6 is punctuation."""
    agents = tiny_agents(tiny_speaker(), *DULL)
    agents.word_ids = torch.tensor([0, 1, 1, 2, 3, 4, 0])
    return agents


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        ((2, 6, 3, END), 0),  # the speaker's own turn, in another case and with a comma
        ((4, 4, END), 0),  # the partner's, twice over
        ((1, END), 2 * (1 - 2**-0.5)),
        ((1, 3, 5, END), 2 * (1 - 2 / 6**0.5)),
        ((1, 5, END), 1),
        ((5, END), 1),
        ((6, END), 1),
    ],
)
def test_novelty_is_measured_from_the_nearer_of_the_two_turns_before(reply, wanted):
    assert rewards("novelty", worded_agents(), (1, 3, END), (4, 6, END), reply) == pytest.approx([wanted], abs=1e-6)


def test_only_the_answer_to_an_opening_may_copy_it():
    assert rewards("novelty", worded_agents(), (), *[(4, END)] * 3) == [1, 0]


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [((3, END), 1), ((3, 4, 3, END), 1), ((1, 6, 2, 1, END), 1 / 2), ((3, 4, 3, 4, 3, END), 2 / 4)]
    + [(unusable, 0) for unusable in ((END,), (6, 6, END), (1, 3, 4, 5, 3, 1))],
)
def test_a_stutter_is_a_pair_of_words_that_the_reply_has_used(reply, wanted):
    assert rewards("no_stutter", worded_agents(), (), (5, END), reply, steps=6) == pytest.approx([wanted])


@given(st.lists(st.lists(st.integers(1, 6), max_size=7), min_size=4, max_size=8), st.integers(1, 3))
@example([[1, 3, 4, 5, 5], [3], [4], [2, 3, 4, 5, 4]], 1)  # exactly 80%
@example([[1, 3, 4, 5, 5, 5], [3], [4], [2, 3, 4, 5, 5, 4]], 3)
def test_no_repeat_agrees_with_counting_the_words_of_every_earlier_turn(turns, given_turns):
    agents, rows = worded_agents(), [(*turn, END) for turn in turns]
    said = [" ".join(str(word) for word in agents.word_ids[turn].tolist() if word) for turn in turns]
    wanted = [bool(turn) and all(overlap(turn, other) <= 0.8 for other in said[:n]) for n, turn in enumerate(said)]
    earlier = sum(rows[: given_turns - 1], ())
    found = rewards("no_repeat", agents, earlier, *rows[given_turns - 1 :], steps=8, context_turns=3)
    assert found == wanted[given_turns:]
