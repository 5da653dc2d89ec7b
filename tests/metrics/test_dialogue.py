import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlnlp.metrics.dialogue import distinct, echo, new_turns, overlap, parroting, repetition, stop_reason, words

DULL = {("i", "don't", "know")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't KNOW, Jim!", ["i", "don't", "know", "jim"]),
        ("I don’t know…", ["i", "don't", "know"]),
        ("'Well-known' in_2016", ["well", "known", "in", "2016"]),
        ("Café or cafe\u0301?", ["café", "or", "café"]),
        ("我喜欢jazz。", ["我", "喜", "欢", "jazz"]),
        ("Привет, नमस्ते", ["привет", "नमस्ते"]),
        ("... 🙂", []),
    ],
)
def test_words(text, expected):
    assert words(text) == expected


@given(st.text(st.characters(codec="ascii")))
def test_one_foreign_word_leaves_the_others_as_they_were(text):
    assert words(f"{text} é") == [*words(text), "é"]


def test_distinct_divides_by_words_for_bigrams_too():
    assert distinct(["a b a", "a b"], 1) == 2 / 5
    assert distinct(["a b a", "a b"], 2) == 2 / 5


def test_no_ngram_crosses_replies():
    assert distinct(["a", "b"], 2) == 0


def test_repetition_is_pooled_and_stays_within_a_reply():
    # Of ab, ba, ab, ba the last two are repeats. The second reply's ab is not.
    assert repetition(["a b a b a", "A, b.", "c"]) == 2 / 5


def test_overlap_counts_repeats_and_divides_by_the_longer_turn():
    assert overlap("a a b", "a a a c") == overlap("a a a c", "a a b") == 2 / 4


def test_nothing_scores_zero():
    assert distinct([], 1) == distinct(["?"], 2) == repetition(["a"]) == overlap("", "!") == 0


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["Hi.", "..."], "empty"),
        (["Hi.", "i DON’T know!"], "dull"),
        (["Hi.", "I don't know him."], None),
        (["I don't know.", "Why not?"], None),
        (["I don't know.", "Why?", "I don't know."], "dull"),
        (["How are you?", "Fine.", "how are you"], "repeated"),
        (["How are you?", "How are you?"], None),  # the other speaker
        (["a b c d e", "Fine.", "a b c d f"], None),  # exactly 0.8
        (["a b c d e f", "Fine.", "a b c d e g"], "repeated"),
        (["One.", "Two.", "Three.", "Four.", "One."], None),
    ],
)
def test_stop_reason(turns, expected):
    assert stop_reason(turns, DULL) == expected


def test_echo_is_a_share_of_the_replies_however_long_the_messages():
    assert echo(["Get in the car, and close the door!", "No."], ["The car?", "No, no."]) == 3 / 4


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["Hey!", "hey"], 0),
        (["One.", "Two.", "Three.", "Four.", "One.", "Five."], 3),
        (["One.", "Two.", "One two."], 2),
        (["?", "One.", ""], 2),
    ],
)
def test_new_turns_end_at_the_first_that_either_speaker_has_said(turns, expected):
    assert new_turns(turns) == expected


def test_parroting_is_the_share_of_replies_that_copy_what_they_answer():
    assert parroting([["Hey!", "Hey.", "Come on.", "Hey!"], ["a b c d e", "a b c d"]]) == 1 / 4
