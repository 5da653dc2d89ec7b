"""Several turns in a row, against one turn at a time with its own context."""

import itertools
from collections import Counter

import pytest
import torch
from tiny_speakers import END, closed, every_turn, filled, plain_log_prob, settings, text, tiny_speaker

from rlnlp.nn.generation.sampling import Progress, blocking_ngrams
from rlnlp.nn.generation.text import Text
from rlnlp.nn.shapes import fixed_shapes
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.tasks.dialogue.models.situation import Situation
from rlnlp.tasks.dialogue.models.turn_taking import after_first_turn
from rlnlp.tasks.dialogue.policy import Conversation

OPENINGS = [(3, 4, END), (6, 1, 1, 5, END)]
# A causal model takes all the turns as one text if they fit its context, and no other model ever does.
each_route = pytest.mark.parametrize(
    ("kind", "context"), [("gpt2", 7), ("llama", 4), ("gpt2", 3), ("gpt2", 2), ("t5", 7), ("seq2seq", 3)]
)


def heard(opening, turns, context):
    return sum([opening, *map(closed, turns)][-context:], ())


def spoken(row, steps):
    turns = [list(turn) for turn in itertools.batched(row, steps)]
    return [tuple(turn[: turn.index(END) + 1] if END in turn else turn) for turn in turns]


@each_route
@pytest.mark.parametrize("fixed", [False, True])
def test_each_turn_is_scored_given_its_context(kind, context, fixed):
    speaker = tiny_speaker(kind)
    talks = [[(1, END), (2, 3, 4), (END,), (5, 6, END)], [(6, 6, 6), (END,), (4, END), (1, 2, 3)]]
    choices = torch.tensor([[[token for turn in talk for token in filled(turn, 3)] for talk in talks]] * 2)
    policy = Conversation(speaker, Situation.after_opening(text(*OPENINGS)), 4, 3, temperature=0.7, context=context)
    with fixed_shapes(fixed):
        found = policy.score(choices).log_probs.view(-1, 3).sum(1)
    cases = itertools.product(OPENINGS, talks, range(4))
    wanted = [plain_log_prob(speaker, heard(first, talk[:n], context), talk[n], 0.7) for first, talk, n in cases]
    torch.testing.assert_close(found, torch.stack(wanted), atol=1e-4, rtol=1e-5)


@each_route
@pytest.mark.parametrize("fixed", [False, True])
def test_training_and_decoding_say_what_rereading_the_context_says(kind, context, fixed):
    speaker, wanted = tiny_speaker(kind, seed=1), []
    for opening in OPENINGS:
        talk = []
        for _ in range(4):
            source, turn = heard(opening, talk, context), ()
            while len(turn) < 3 and END not in turn:
                turn += (max(range(7), key=lambda token: plain_log_prob(speaker, source, (*turn, token))),)
            talk.append(turn)
        wanted.append([token for turn in talk for token in filled(turn, 3)])
    before = Situation.after_opening(text(*OPENINGS))
    with fixed_shapes(fixed):
        assert Conversation(speaker, before, 4, 3, context=context).greedy().choices[:, 0].tolist() == wanted
    decoder = Decoder(speaker, speaker, settings(decoding="greedy", max_reply_tokens=3, context_turns=context))
    assert decoder.replies(before, torch.arange(2), 4).tolist() == wanted


@pytest.mark.parametrize("kind", ["gpt2", "seq2seq"])
def test_by_default_conversations_are_decoded_as_often_as_the_trained_policy_scores_them(kind):
    speaker, draws = tiny_speaker(kind, vocabulary=3, seed=3), 3000
    chosen = settings(max_reply_tokens=2, rollout_temperature=0.6)
    before = Situation.after_opening(text((1, 2, END)))
    said = Decoder(speaker, speaker, chosen).replies(before.repeated(draws), torch.arange(draws), 2)
    talks = [filled(first, 2) + filled(second, 2) for first, second in itertools.product(every_turn(3, 2), repeat=2)]
    policy = Conversation(speaker, before, 2, 2, temperature=0.6)
    expected = draws * policy.score(torch.tensor([talks])).log_probs[0].sum(1).exp()
    seen = Counter(map(tuple, said.tolist()))
    counts = torch.tensor([seen[tuple(talk)] for talk in talks])
    assert counts.sum() == draws
    assert ((counts - expected).abs() < 4.5 * expected.sqrt() + 1).all()


@pytest.mark.parametrize("decoding", ["greedy", "sampling"])
def test_blocking_leaves_no_ngram_to_occur_twice(decoding):
    speaker, before = tiny_speaker("gpt2", vocabulary=9), Situation.after_opening(text(*OPENINGS)).repeated(8)

    def repeats(size):
        chosen = settings(decoding=decoding, max_reply_tokens=5, context_turns=7, block_ngrams=size)
        rows = Decoder(speaker, speaker, chosen).replies(before, torch.arange(16), 4).tolist()
        for number, row in enumerate(rows):
            opening = OPENINGS[number // 8]
            tokens, forced = list(opening), set()
            for turn in spoken(row, 5):
                tokens += closed(turn)
                forced |= set() if END in turn else {len(tokens) - 1}
            ngrams = {last: tuple(tokens[last - 2 : last + 1]) for last in range(2, len(tokens))}
            endings = {at for at, (first, _, last) in ngrams.items() if last == END != first}
            yield from (at for at in ngrams.keys() - forced - endings if ngrams[at] in map(ngrams.get, range(2, at)))

    assert list(repeats(None))
    assert not list(repeats(3))


@pytest.mark.parametrize(("said", "forbidden"), [((6, 4, 5), []), ((2,), [END]), ((6, 3, 4), [5])])
def test_blocking_lets_turns_end_alike_unless_they_are_the_same(said, forbidden):
    pick = blocking_ngrams(lambda log_probs, _: log_probs, text((3, 4, 5, END, 2, END)), 3, END)
    progress = Progress(torch.tensor([[filled(said, 5)]]), torch.tensor([0]), torch.tensor([len(said)]))
    assert pick(torch.zeros(1, 7), progress)[0].nonzero()[:, 0].tolist() == forbidden


def test_padding_may_reach_past_the_models_last_position():
    speaker, sources, targets = tiny_speaker("gpt2"), [(*[1] * 300, END), (END,)], [(2, END), (*[3] * 300, END)]
    wanted = torch.stack([plain_log_prob(speaker, *pair) for pair in zip(sources, targets, strict=True)])
    torch.testing.assert_close(speaker.score(text(*sources), text(*targets)).sum(1), wanted, atol=1e-3, rtol=1e-4)


def test_reranking_samples_picks_the_one_that_best_predicts_the_message():
    forward, backward = tiny_speaker(vocabulary=3), tiny_speaker(vocabulary=3, seed=1)
    chosen = settings(decoding="mmi_sampling", mmi_beam=300, max_reply_tokens=3, temperature=2.0)
    last = (2, 1, END)
    best = max(
        (turn for turn in every_turn(3, 3) if END in turn), key=lambda turn: plain_log_prob(backward, turn, last)
    )
    found = Decoder(forward, backward, chosen).replies(Situation.after_opening(text(last)), torch.tensor([0]))
    assert found.tolist() == [filled(best, 3)]


def test_a_conversation_is_split_after_its_first_turn():
    turns = text((1, END, 2, 3, END), ()).then(text((4, END), (5, 6, END))).then(text((6,), (END,)))
    first, rest = (
        [row[mask].tolist() for row, mask in zip(*part, strict=True)] for part in after_first_turn(turns, END, 3)
    )
    assert (first, rest) == ([[1, END], [5, 6, END]], [[2, 3, END, 4, END, 6], [END]])


def test_the_last_two_turns_are_found_in_a_longer_context():
    earlier, _ = Situation(text((1, END, 2, 3, END), (4, END), ()), Text(None, None)).last_two(END)
    assert [row[mask].tolist() for row, mask in zip(*earlier, strict=True)] == [[2, 3, END], [4, END], []]
