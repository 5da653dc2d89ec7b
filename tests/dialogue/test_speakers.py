"""Scoring, generating and searching, against one example at a time."""

from collections import Counter

import pytest
import torch
from tiny_speakers import (
    END,
    KINDS,
    every_turn,
    filled,
    plain_log_prob,
    save_tiny_generator,
    settings,
    text,
    tiny_model,
    tiny_speaker,
)

from rlnlp.errors import UserError
from rlnlp.nn.generation.beam_search import beam_search
from rlnlp.nn.generation.hugging_face import Causal, as_language_model
from rlnlp.nn.generation.sampling import pick_greedy, pick_sampled
from rlnlp.nn.generation.text import Text
from rlnlp.nn.shapes import fixed_shapes
from rlnlp.tasks.dialogue.models import pretrained
from rlnlp.tasks.dialogue.models.decoding import Decoder
from rlnlp.tasks.dialogue.models.situation import Situation

EARLIER, LAST = [(3, 4, 5, END), (), (1, END)], [(6, END), (2, 2, 1, 4, END), (END,)]
SOURCES = [earlier + last for earlier, last in zip(EARLIER, LAST, strict=True)]
each_kind = pytest.mark.parametrize("kind", KINDS)


def situation(padding=0):
    return Situation(text(*EARLIER, padding=padding), text(*LAST, padding=padding))


@each_kind
@pytest.mark.parametrize(("padding", "fixed"), [(0, False), (3, False), (3, True)])
def test_a_batch_scores_as_each_example_does_alone(kind, padding, fixed):
    speaker, targets = tiny_speaker(kind), [(END,), (1, 2, 3, 4), (5, 6, END)]
    with fixed_shapes(fixed):
        found = speaker.score(situation(padding).source(), text(*targets, padding=padding), recompute=True).sum(1)
    wanted = torch.stack([plain_log_prob(speaker, *pair) for pair in zip(SOURCES, targets, strict=True)])
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-5)
    gradients = (torch.autograd.grad(each.sum(), list(speaker.parameters())) for each in (found, wanted))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_many_rows_are_scored_in_parts_and_come_back_in_order():
    speaker = tiny_speaker()
    sources, targets = ([(*[1 + row % 6] * (row * step % 7), END) for row in range(300)] for step in (3, 5))
    wanted = torch.stack([plain_log_prob(speaker, sources[row], targets[row]) for row in range(0, 300, 13)])
    torch.testing.assert_close(speaker.score(text(*sources), text(*targets)).sum(1)[::13], wanted)


@each_kind
@pytest.mark.parametrize("fixed", [False, True])
def test_greedy_decoding_with_the_cache_picks_what_rereading_picks(kind, fixed):
    speaker, wanted = tiny_speaker(kind, seed=1), []
    for source in SOURCES:
        turn = ()
        while len(turn) < 5 and END not in turn:
            turn += (max(range(7), key=lambda token: plain_log_prob(speaker, source, (*turn, token))),)
        wanted.append(filled(turn, 5))
    with fixed_shapes(fixed):
        assert speaker.generate(situation(2).source(), 5, pick_greedy).tolist() == wanted


@pytest.mark.parametrize("kind", ["seq2seq", "gpt2", "t5"])
def test_turns_are_drawn_as_often_as_their_scores_say(kind):
    speaker, sources, draws = tiny_speaker(kind, vocabulary=3), [(1, 2, END), (2, END)], 4000
    found = speaker.generate(text(*sources), 3, pick_sampled, draws).view(2, draws, 3)
    for source, rows in zip(sources, found.tolist(), strict=True):
        counts = Counter(map(tuple, rows))
        for turn in every_turn(3, 3):
            chance = plain_log_prob(speaker, source, turn).exp().item()
            assert abs(counts.pop(tuple(filled(turn, 3)), 0) - draws * chance) < 4.5 * (draws * chance) ** 0.5 + 1
        assert not counts


def plain_beam(speaker, source, steps, width):
    beam = [()]
    for _ in range(steps):
        options = [turn for turn in beam if END in turn]
        options += [(*turn, token) for turn in beam if END not in turn for token in range(speaker.vocabulary_size)]
        beam = sorted(options, key=lambda turn: -plain_log_prob(speaker, source, turn))[:width]
    return beam


@each_kind
@pytest.mark.parametrize("width", [1, 3])
def test_beam_search_finds_what_a_search_of_one_example_finds(kind, width):
    speaker = tiny_speaker(kind, seed=2)
    tokens, scores = beam_search(speaker, situation().source(), 3, width)
    for source, found, found_scores in zip(SOURCES, tokens.tolist(), scores, strict=True):
        beam = plain_beam(speaker, source, 3, width)
        assert found == [filled(turn, 3) for turn in beam]
        wanted = torch.stack([plain_log_prob(speaker, source, turn) for turn in beam])
        torch.testing.assert_close(found_scores, wanted, atol=1e-4, rtol=1e-5)


def test_a_beam_wider_than_the_language_holds_each_turn_once():
    tokens, scores = beam_search(tiny_speaker(vocabulary=3), text((1, END), (2, END)), 3, 40)
    for found, found_scores in zip(tokens, scores, strict=True):
        assert sorted(found[found_scores.isfinite()].tolist()) == sorted(filled(turn, 3) for turn in every_turn(3, 3))
        assert found_scores.exp().sum().item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("decoding", ["beam", "mmi"])
def test_the_reported_reply_is_the_best_ended_one_by_its_formula(decoding, seed):
    forward, backward = (tiny_speaker(vocabulary=4, seed=seed + 10 * side) for side in (0, 1))
    earlier, last = (1, END), (2, 3, END)
    chosen = settings(decoding=decoding, beam=64, mmi_beam=64, max_reply_tokens=3, mmi_weight=0.9, mmi_length_bonus=0.2)

    def merit(turn):
        likelihood = plain_log_prob(forward, earlier + last, turn)
        if decoding == "beam":
            return likelihood / len(turn)
        return 0.1 * likelihood + 0.9 * plain_log_prob(backward, turn, last) + 0.2 * len(turn)

    best = max((turn for turn in every_turn(4, 3) if END in turn), key=merit)
    found = Decoder(forward, backward, chosen).replies(Situation(text(earlier), text(last)), torch.tensor([0]))
    assert found.tolist() == [filled(best, 3)]


def test_the_first_end_counts_and_nothing_after_it():
    tokens = torch.tensor([[END, END, END], [4, END, END], [4, 5, END], [4, 5, 6]])
    assert Text.generated(tokens, END).mask.sum(1).tolist() == [1, 2, 3, 3]
    assert Text.closed(tokens, END).mask.sum(1).tolist() == [1, 2, 3, 4]


def test_a_model_whose_probabilities_would_be_misread_is_refused(tmp_path, monkeypatch):
    source = save_tiny_generator(tmp_path / "model", "gpt2")
    monkeypatch.setattr(Causal, "logits", lambda self, hidden: 2 * self.model.lm_head(hidden))
    with pytest.raises(UserError, match="gpt2 model, whose probabilities"):
        pretrained.save_language_model(settings("pretrained", pretrained=str(source)), tmp_path)


@pytest.mark.parametrize(("layerdrop", "capturable"), [(0.0, True), (0.1, False)])
def test_a_model_that_skips_layers_at_random_is_not_replayed(layerdrop, capturable):
    model = tiny_model("bart", vocabulary=7)
    model.config.decoder_layerdrop = layerdrop
    assert as_language_model(type(model)(model.config), end=0, vocabulary_size=7).capturable == capturable
