"""The device rewards against the official scorer, on the text that each span decodes to."""

import random
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from running import first_rows
from tiny_encoder import FAMILIES, save_tiny_reader

from rlnlp import core
from rlnlp.metrics import squad
from rlnlp.tasks.span_qa import rewards
from rlnlp.tasks.span_qa.answers import span_texts
from rlnlp.tasks.span_qa.data.cropping import trainable
from rlnlp.tasks.span_qa.data.reader import Question, read_questions
from rlnlp.tasks.span_qa.encoding.pairs import PairEncoding
from rlnlp.tasks.span_qa.encoding.words import encode_words
from rlnlp.tasks.span_qa.models.transformer import encode_subwords
from rlnlp.tasks.span_qa.spans import Spans


class NoVectors:
    def lookup(self, words):
        return torch.zeros(len(words), 1)


def question(context, *references, start=-1, end=-1):
    return Question("id", context, "What?", references, start, end)


@pytest.fixture(scope="module", params=["words", *FAMILIES])
def pairs(request, tmp_path_factory):
    """What splits contexts into tokens: None for words, or an encoder's tokenizer."""
    if request.param != "words":
        return PairEncoding(save_tiny_reader(tmp_path_factory.mktemp("encoder"), request.param))
    return None


def batch_of(questions, longest=30, pairs=None, abstains=False):
    spans = Spans(longest, abstains)
    corpus = encode_subwords(questions, pairs, spans) if pairs else encode_words(questions, NoVectors(), None, spans)
    return first_rows(corpus, len(questions))


def assert_every_span_is_scored_officially(
    questions, longest, pairs=None, abstains=False, measures=(squad.squad_f1, squad.squad_exact_match)
):
    batch = batch_of(questions, longest, pairs, abstains)
    uniform = batch["context_mask"].float().log().log_softmax(1)
    spans = Spans(longest, abstains).independent_table(uniform, uniform).outcomes
    texts = span_texts(questions, batch, spans)
    for reward, official in zip((rewards.f1, rewards.exact_match), measures, strict=True):
        score = cache(official)  # many spans have the same text
        wanted = [[score(p["answer"], q.references) for p in row] for q, row in zip(questions, texts, strict=True)]
        torch.testing.assert_close(reward(batch, spans), torch.tensor(wanted, dtype=torch.float32), atol=1e-6, rtol=0)


def test_the_worked_case():
    words = [f"w{number}" for number in range(12)]
    batch = batch_of([question(" ".join(words), " ".join(words[3:10]))])
    greedy, sample = [4, 6], [8, 9]
    policy = core.TablePolicy(torch.tensor([[1.0, 0.0]]), outcomes=torch.tensor([[greedy, sample]]))
    rollout = policy.score(torch.tensor([[[1]]]))

    def reward(spans):
        return rewards.f1(batch, spans)

    assert reward(policy.outcomes)[0].tolist() == pytest.approx([0.6, 4 / 9])
    trial = core.Trial(policy, reward, rollout, reward(rollout.outcomes))
    assert core.SelfCritical()(trial).advantages.item() == pytest.approx(-0.156, abs=5e-4)
    credit = core.DynamicCritical()(trial)
    assert credit.advantages.item() == pytest.approx(0.156, abs=5e-4)
    assert credit.log_probs == policy.greedy().log_probs


def test_words_count_and_not_positions():
    batch = batch_of([question("Paris is not Rome , but Paris", "Paris", start=0, end=5)])
    assert rewards.f1(batch, torch.tensor([[[6, 6], [0, 6], [3, 3]]]))[0].tolist() == pytest.approx([1, 2 / 7, 0])


def test_a_backward_or_overlong_pair_is_the_empty_answer():
    spans = Spans(longest=3).of(torch.tensor([[2, 0, 0]]), torch.tensor([[1, 3, 2]]))
    assert spans.tolist() == [[[0, -1], [0, -1], [0, 2]]]
    assert rewards.f1(batch_of([question("b c d e", "b c d")]), spans).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("abstains", [False, True])
def test_the_table_holds_all_the_probability_of_independent_draws(abstains):
    start, end = torch.randn(2, 1, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).log_softmax(-1)
    rollout, mass = Spans(2, abstains).independent_table(start, end).rows()
    found, wanted = {}, {}
    for span, probability in zip(rollout.outcomes[0].tolist(), mass[0].tolist(), strict=True):
        found[tuple(span)] = found.get(tuple(span), 0) + probability
    for first, last in np.ndindex(5, 5):
        span = (first, last) if last - first in (0, 1) and not (abstains and first == 0 < last) else (0, -1)
        wanted[span] = wanted.get(span, 0) + (start[0, first] + end[0, last]).exp().item()
    assert found == pytest.approx(wanted, abs=1e-12)


def test_hard_cases_of_the_official_normalisation(pairs):
    assert_every_span_is_scored_officially(
        [
            question("The U.S.-led force, led by the U.S., left.", "U.S.-led force", "the US"),
            question("very very good , very good", "very good very", "good very"),
            question("x–the–y a.m. t.he (a) “the” snake_case", "x– –y", "am"),
            question(". , the", "."),
            question("one", "one"),
            question("\u200b", "one"),
            question("it  is \u200b called\x1cso\u200b: 大都 in Chinese", "is \u200b called", "大都 in"),
        ],
        longest=30,
        pairs=pairs,
    )


def test_counts_survive_more_repeats_than_a_byte_holds():
    assert_every_span_is_scored_officially([question("go " * 300 + "stop", "go go stop")], longest=5)


_TEXT = st.lists(
    st.sampled_from([*"ab.-–_ ΣİÉ\u0301\u00a0\n", " ", "the", "an", "The", "b b"]), min_size=1, max_size=14
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(_TEXT, st.lists(_TEXT, max_size=2), st.integers(0, 9)), min_size=1, max_size=3),
    st.integers(1, 8),
)
def test_any_text_is_scored_officially(pairs, rows, longest):
    questions = [
        question("".join(parts) + " z", "".join(parts[cut : cut + 4]) or ".", *map("".join, others))
        for parts, others, cut in rows
    ]
    assert_every_span_is_scored_officially(questions, longest, pairs)


_CHINESE = st.lists(
    st.sampled_from([*"重力作用。《，・. 7ก๗\u0e31\u200b", "DNB", "x-y", "the", "19"]), min_size=1, max_size=10
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(_CHINESE, _CHINESE, st.integers(0, 9)), min_size=1, max_size=3), st.booleans())
def test_unspaced_text_is_scored_by_character(pairs, rows, abstains):
    questions = [
        question("".join(parts) + "的" * 41, "".join(parts[cut : cut + 4]) + "的", "".join(other) + "力")
        for parts, other, cut in rows
    ]
    measures = (squad.character_f1, squad.character_exact_match)
    assert_every_span_is_scored_officially(questions, 6, pairs, abstains, measures)


_KOREAN = st.lists(st.sampled_from([*"부산에서《·. 7重", "KTX", "the", "19"]), min_size=1, max_size=10)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(_KOREAN, _KOREAN, st.integers(0, 9), st.booleans())
def test_korean_is_scored_by_character(pairs, parts, other, cut, abstains):
    context = "".join(parts) + " 배를" * 11
    questions = [question(context, "".join(parts[cut : cut + 4]) + "배", "".join(other) + "산")]
    measures = (squad.korquad_f1, squad.korquad_exact_match)
    assert_every_span_is_scored_officially(questions, 6, pairs, abstains, measures)


def test_each_question_of_a_batch_is_scored_by_its_own_script():
    batch = batch_of([question("重力作用很强", "重力作用"), question("It is called 重力 作用 there", "重力作用")])
    assert rewards.f1(batch, torch.tensor([[[0, 1]], [[3, 3]]]))[:, 0].tolist() == pytest.approx([2 / 3, 0])


@pytest.mark.parametrize("reward", [rewards.f1, rewards.exact_match])
def test_only_abstaining_is_paid_for_an_unanswerable_question(pairs, reward):
    questions = [question("a b", ""), question("a b", "b", ".", start=2, end=3)]
    null, invalid, article, word = [0, 0], [0, -1], [1, 1], [2, 2]
    batch = batch_of(questions, pairs=pairs, abstains=True)
    found = reward(batch, torch.tensor([[null, invalid, article, word], [null, word, null, word]]))
    assert found.tolist() == [[1, 0, 0, 0], [0, 1, 0, 1]]
    assert batch["gold"].tolist() == [null, word]
    assert reward(batch_of(questions[:1], pairs=pairs), torch.tensor([[[0, 0]]])).item() == 0


@pytest.mark.real_data
def test_real_questions_are_scored_officially(real_data):
    questions = read_questions(real_data / "qa" / "dev-v1.1.json.xz", labelled=True).examples
    assert_every_span_is_scored_officially(random.Random(0).sample(questions, 25), longest=30)


@pytest.mark.real_data
def test_real_gold_spans_cover_their_answers(real_data):
    questions = read_questions(real_data / "qa" / "dev-v1.1.json.xz", labelled=True).examples[:2000]
    batch = batch_of(questions)
    for source, (gold,) in zip(questions, span_texts(questions, batch, batch["gold"][:, None]), strict=True):
        assert gold["start"] <= source.start < source.end <= gold["end"]
        assert source.context[gold["start"] : source.start].strip(" ").isalnum() or gold["start"] == source.start


def test_long_training_contexts_are_cut_around_the_answer():
    context = " ".join(f"w{number}" for number in range(100))
    spans = [(context.index(f"w{n} w{n + 1}"), len(f"w{n} w{n + 1}")) for n in (0, 37, 98)]
    questions = [question(context, context[a : a + n], start=a, end=a + n) for a, n in spans]
    kept, notes = trainable([*questions, question("no answer here", "absent")], max_words=20)
    assert [short.context[short.start : short.end] for short in kept] == ["w0 w1", "w37 w38", "w98 w99"]
    assert [len(short.context.split()) for short in kept] == [20, 20, 20]
    assert [note.split()[0] for note in notes] == ["1", "3"]


def test_unspaced_and_unanswerable_training_contexts_are_cut_too():
    context = "甲" * 500 + "答案" + "乙" * 500
    questions = [question(context, "答案", start=500, end=502), question("w " * 500, "")]
    (chinese, unanswerable), _ = trainable(questions, max_words=20)
    assert (len(chinese.context), chinese.context[chinese.start : chinese.end]) == (20, "答案")
    assert (len(unanswerable.context.split()), unanswerable.start) == (20, -1)
    assert trainable(questions[1:], max_words=20) == ([], ["no training question has an answer"])
