import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import DefaultTokenizer

from rlnlp.metrics import rouge, rouge_words, stem

PERFECT = {"rouge1": 1.0, "rouge2": 1.0, "rougeLsum": 1.0}
OFFICIAL = RougeScorer(list(PERFECT), use_stemmer=True)
WORDS = ["the", "Cats", "cat", "was", "running", "runs", "U.S.", "café", "cafe\u0301", "3.5", "it’s", "İs", "😀", "--"]
sentences = st.lists(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join), max_size=4)


@settings(deadline=None)
@given(sentences, sentences)
def test_latin_text_scores_as_in_rouge_score(prediction, reference):
    official = OFFICIAL.score("\n".join(reference), "\n".join(prediction))
    assert rouge(prediction, reference) == {name: score.fmeasure for name, score in official.items()}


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
    assert rouge_words(text) == words
    assert rouge(text, text) == PERFECT


@given(st.lists(st.text(), max_size=4))
def test_a_text_has_the_tokens_of_its_sentences(parts):
    assert rouge_words("\n".join(parts)) == [word for part in parts for word in rouge_words(part)]


def test_sentence_order_does_not_matter_to_summary_level_rouge_l():
    assert rouge(["c d", "a b"], ["a b", "c d"])["rougeLsum"] == 1
    assert rouge("c d\na b", "a b\nc d")["rougeLsum"] == 1


def test_a_newline_does_not_split_a_listed_sentence():
    assert rouge(["c d\na b"], ["a b\nc d"])["rougeLsum"] == 0.5


@pytest.mark.parametrize("pair", [([], ["a b"]), (["a b"], []), ([], []), ("...", "...")])
def test_nothing_scores_zero(pair):
    assert rouge(*pair) == dict.fromkeys(PERFECT, 0.0)


@pytest.mark.lazy_imports
def test_the_scorer_is_imported_only_when_used():
    code = "import sys, rlnlp.metrics; assert not {'nltk', 'rouge_score', 'regex', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
