import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlnlp.metrics.dialogue import (
    conversation_scores,
    distinct,
    echo,
    first_stop,
    has_repeat,
    overlap,
    parroting,
    repetition,
    stop_reason,
    words,
)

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
        (["Hey!", "hey"], True),
        (["One.", "Two.", "Three.", "Four.", "One.", "Five."], True),
        (["a b c d e f", "No.", "Why?", "f e d c b x"], True),
        (["a b c d e", "No.", "a b c d x"], False),
        (["One.", "Two.", "One two."], False),
        (["?", "One.", ""], False),
    ],
)
def test_a_repeat_is_of_any_earlier_turn_by_either_speaker(turns, expected):
    assert has_repeat(turns) == expected


def test_conversations_are_scored_on_all_their_turns_but_the_opening():
    talks = [["Yes.", "No.", "no", "No!"], ["Yes.", "Tea or soup?", "Soup, please."], ["Yes.", "Why?", "No."]]
    wanted = {"repeats": 100 / 3, "commonest": 200 / 3, "echo": 30, "length": 10 / 7, "parroting": 200 / 7}
    assert conversation_scores(talks) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        (["a", "I don't know.", "b"], (0, "dull")),
        (["a", "tea", "soup", "Tea!", ""], (2, "repeated")),
        (["a", "tea", "", "b"], (1, "empty")),
        (["a", "tea", "soup", "music", "tea"], (4, "cap")),
    ],
)
def test_turns_are_counted_up_to_the_one_that_stops_the_conversation(turns, expected):
    assert first_stop(turns, DULL) == expected


def test_parroting_is_the_share_of_replies_that_copy_what_they_answer():
    assert parroting([["Hey!", "Hey.", "Come on.", "Hey!"], ["a b c d e", "a b c d"]]) == 1 / 4
