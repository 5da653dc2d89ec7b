import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlnlp.metrics import character_f1, normalized_words, squad_exact_match, squad_f1
from rlnlp.metrics.squad import (
    character_exact_match,
    korquad_exact_match,
    korquad_f1,
    squad_v2_exact_match,
    squad_v2_f1,
)

PIECES = ["a", "an", "The", "cat", "Cat", "dog", "É", "重", "1", " ", " ", " ", "\n", "\xa0", "-", ".", "_", "’", "–"]
answers = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@pytest.fixture(scope="module")
def independent_scorer():
    from torchmetrics.functional.text import squad

    return squad


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The U.S.-led", ["usled"]),
        ("An  anthem,\tthe theme", ["anthem", "theme"]),
        ("t.h.e end", ["end"]),
        ("“the cat”", ["“", "cat”"]),
    ],
)
def test_normalisation(text, words):
    assert normalized_words(text) == words


@pytest.mark.parametrize(
    ("prediction", "references", "f1", "exact_match"),
    [
        ("The Red kite.", ["red kite"], 1, 1),
        ("kite red", ["red kite"], 1, 0),
        ("c d e", ["b c d e f g h"], 0.6, 0),
        ("go go go", ["go go home now"], 4 / 7, 0),
        ("red kite", ["owl", "kite", "big red kite"], 0.8, 0),
        ("red kite", "red kite", 1, 1),
        ("k", "kite", 0, 0),
        ("", ["kite"], 0, 0),
        ("the", ["."], 0, 1),
        ("kite", [], 0, 0),
    ],
)
def test_worked_cases(prediction, references, f1, exact_match):
    assert squad_f1(prediction, references) == pytest.approx(f1)
    assert squad_exact_match(prediction, references) == exact_match


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(prediction=answers, references=st.lists(answers, min_size=1, max_size=3))
def test_agrees_with_torchmetrics(independent_scorer, prediction, references):
    expected = independent_scorer(
        {"id": "1", "prediction_text": prediction}, {"id": "1", "answers": {"text": references}}
    )
    assert squad_exact_match(prediction, references) == expected["exact_match"].item() / 100
    # torchmetrics gives two empty answers an F1 of 1, as SQuAD 2.0 does; 1.1 gives 0.
    f1 = expected["f1"].item() / 100 if normalized_words(prediction) else 0
    assert squad_f1(prediction, references) == pytest.approx(f1, abs=1e-6)


@pytest.mark.parametrize(
    ("prediction", "references", "f1"),
    [
        ("重力", ["重力作用"], 2 / 3),
        ("重力", "重力作用", 2 / 3),
        ("《重 力》。", ["作用", "重力"], 1),
        ("DNA", ["dna链"], 2 / 3),
        ("1987年", ["1978年"], 0.5),
        ("๑๙๘๗ปี", ["๑๙๗๘ปี"], 2 / 3),
        ("3.5米", ["35 米"], 1),
        ("New York市", ["york"], 0.5),
        ("维生素A", ["维生素"], 6 / 7),
        ("서울에서", ["서울"], 2 / 3),
        ("。", ["。"], 0),
    ],
)
def test_character_f1(prediction, references, f1):
    assert character_f1(prediction, references) == pytest.approx(f1)


@pytest.mark.parametrize(
    ("prediction", "reference", "f1", "exact_match"),
    [
        ("서울에서", "서울", 2 / 3, 0),
        ("《서울》.", "서울", 1, 1),
        ("1987년", "1988년", 0.8, 0),
        ("비타민 A", "비타민", 6 / 7, 0),
    ],
)
def test_korean_is_scored_as_korquad_does(prediction, reference, f1, exact_match):
    assert korquad_f1(prediction, [reference]) == pytest.approx(f1)
    assert korquad_exact_match(prediction, [reference]) == exact_match


def test_character_exact_match_ignores_punctuation_but_not_order():
    assert [character_exact_match(text, ["作用", "重力"]) for text in ("《重 力》。", "力重", "重")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("prediction", "references", "f1", "exact_match"),
    [
        ("", [], 1, 1),
        ("", [""], 1, 1),
        ("the", ["."], 1, 1),
        ("kite", [""], 0, 0),
        ("", ["kite"], 0, 0),
        ("", [".", "kite"], 0, 0),
        ("red kite", [".", "kite"], 2 / 3, 0),
    ],
)
def test_worked_cases_of_squad_two(prediction, references, f1, exact_match):
    assert squad_v2_f1(prediction, references) == pytest.approx(f1)
    assert squad_v2_exact_match(prediction, references) == exact_match
