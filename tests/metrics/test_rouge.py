import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from rlnlp.metrics import rouge, rouge_l, rouge_words, stem
from rlnlp.metrics.rouge_scores import choose_tokenizer

PERFECT = {"rouge1": 1.0, "rouge2": 1.0, "rougeLsum": 1.0}
OFFICIAL = RougeScorer([*PERFECT, "rougeL"], use_stemmer=True)
WORDS = ["the", "Cats", "cat", "was", "running", "runs", "U.S.", "café", "cafe\u0301", "3.5", "it’s", "İs", "😀", "--"]
sentences = st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join), max_size=4)


@settings(deadline=None)
@given(sentences, sentences)
def test_the_english_tokeniser_scores_as_rouge_score_does(prediction, reference):
    official = OFFICIAL.score("\n".join(reference), "\n".join(prediction))
    assert rouge(prediction, reference, "english") == {name: official[name].fmeasure for name in PERFECT}
    assert rouge_l(prediction, reference, "english") == pytest.approx(official["rougeL"].fmeasure)


@pytest.mark.parametrize("text", ["The café and the bar closed.", "Zoë sings in Malmö", "It’s “naïve”", "5 €"])
def test_english_keeps_the_values_of_rouge_score_despite_its_accents(text):
    reference = "caf Zo malm na ve 5"
    assert rouge(text, reference)["rouge1"] == OFFICIAL.score(reference, text)["rouge1"].fmeasure > 0


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    "pair", [("Cô mua gà", "Cá mùa gỗ"), ("Đức Mỹ", "Đặc Mù"), ("für Bären", "fär Büren"), ("żółć łąka", "źdźbło męka")]
)
def test_texts_that_share_no_word_score_zero(pair, form):
    first, second = (unicodedata.normalize(form, text) for text in pair)
    assert choose_tokenizer("auto", (first, second)) == "unicode"
    assert {*rouge(first, second).values(), rouge_l(first, second)} == {0}
    assert rouge(first, pair[0]) == PERFECT


@pytest.mark.parametrize("suffix", ["", " 😀"], ids=["fast path", "general path"])
def test_every_latin_letter_and_sign_tokenises_as_in_rouge_score(suffix):
    official = DefaultTokenizer(use_stemmer=True)
    for code in (*range(0x370), *range(0x1E00, 0x1F00), *range(0x2000, 0x2126), *range(0xFB00, 0xFB07)):
        if code not in (0x2EA, 0x2EB):  # Bopomofo tone marks
            text = f"Ponies{chr(code)}was{suffix}"
            assert [stem(word) for word in rouge_words(text)] == official.tokenize(text), hex(code)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("今天iPhone 15上市。", ["今", "天", "iphone", "15", "上", "市"]),
        ("タワーへ", ["タ", "ワ", "ー", "へ"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("Привет, МИР!", ["привет", "мир"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("한국어 문장", ["한국어", "문장"]),
        ("مرحبا بالعالم", ["مرحبا", "بالعالم"]),
    ],
)
def test_other_scripts_keep_their_words(text, words):
    assert rouge_words(text) == rouge_words(text, "unicode") == words
    assert rouge(text, text) == PERFECT


@given(st.lists(st.text(), max_size=4))
def test_a_text_has_the_tokens_of_its_sentences(parts):
    assert rouge_words("\n".join(parts)) == [word for part in parts for word in rouge_words(part)]


def test_sentence_order_does_not_matter_to_summary_level_rouge_l():
    assert rouge(["c d", "a b"], ["a b", "c d"])["rougeLsum"] == 1
    assert rouge("c d\na b", "a b\nc d")["rougeLsum"] == 1
    assert rouge_l("c d\na b", "a b\nc d") == 0.5


def test_a_newline_does_not_split_a_listed_sentence():
    assert rouge(["c d\na b"], ["a b\nc d"])["rougeLsum"] == 0.5


@pytest.mark.parametrize("pair", [([], ["a b"]), (["a b"], []), ([], []), ("...", "...")])
def test_nothing_scores_zero(pair):
    assert rouge(*pair) == dict.fromkeys(PERFECT, 0.0)


@pytest.mark.lazy_imports
def test_the_scorer_is_imported_only_when_used():
    code = "import sys, rlnlp.metrics; assert not {'nltk', 'rouge_score', 'regex', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
