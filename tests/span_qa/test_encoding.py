"""How texts become tokens, and what the user is told about those that a model cannot read or answer."""

import pytest
from tiny_encoder import save_tiny_reader

from rlnlp.data.cache import Cache
from rlnlp.data.vectors import WordVectors, save_vectors
from rlnlp.tasks.span_qa.pairs import PairEncoding
from rlnlp.tasks.span_qa.reader import Question
from rlnlp.tasks.span_qa.spans import Spans
from rlnlp.tasks.span_qa.tokens import Texts
from rlnlp.tasks.span_qa.transformer import encode_pieces
from rlnlp.tasks.span_qa.word_encoding import encode_words

ENGLISH, HALF_GREEK = (Question("1", context, "q", (), -1, -1) for context in ("b c b c", "b λ c λ"))


def vectors_of(spec, folder):
    save_vectors([spec], folder / "vectors", Cache(folder / "cache"))
    return WordVectors(folder / "vectors")


@pytest.mark.parametrize("words", [["दिल्ली", "की", "राजधानी"], ["cafe\u0301s", "?"], ["مُحَمَّد", "5"]])
def test_a_combining_mark_does_not_cut_its_word(words):
    text = " ".join(words)
    assert [text[start:end] for start, end in Texts([text], [False]).words()] == words


@pytest.mark.parametrize("kind", ["file", "pieces", "random"])
def test_vectors_of_another_language_are_noted(tmp_path, kind):
    (tmp_path / "words.txt").write_text("b 1 2\nc 3 4\n")
    specs = {"file": f"{tmp_path}/words.txt", "pieces": f"hf:{save_tiny_reader(tmp_path / 'bert', 'bert')}"}
    vectors = vectors_of(specs.get(kind, "random@4"), tmp_path)
    english, greek = (encode_words([one], vectors, None, Spans(30)).notes for one in (ENGLISH, HALF_GREEK))
    assert english == []
    wanted = ["50% of the contexts' tokens are unknown to model.vectors"] * (kind != "random")
    assert [note.split(". ")[0] for note in greek] == wanted


@pytest.mark.parametrize(("family", "noted"), [("bert", True), ("albert", True), ("roberta", False)])
def test_an_encoder_of_another_language_is_noted_unless_it_reads_bytes(tmp_path, family, noted):
    pairs = PairEncoding(save_tiny_reader(tmp_path, family))
    english, greek = (encode_pieces([one], pairs, Spans(30)).notes for one in (ENGLISH, HALF_GREEK))
    assert english == []
    assert ["unknown to model.encoder" in note for note in greek] == [True] * noted


def test_answers_that_are_too_long_to_predict_are_counted(tmp_path):
    questions = [Question(text, "b c d e", "q", (text,), 0, len(text)) for text in ("b c", "b c d", "b c d e")]
    (note,) = encode_words(questions, vectors_of("random@4", tmp_path), None, Spans(2)).notes
    assert note.startswith("2 answers are over model.max_answer_tokens=2")
