"""How texts become tokens, and what the user is told about those that a model cannot read or answer."""

import pytest
from running import first_rows, open_session
from tiny_encoder import save_tiny_reader
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from rlnlp.data.cache import Cache
from rlnlp.data.vectors.word_vectors import WordVectors, save_vectors
from rlnlp.tasks.span_qa import rewards
from rlnlp.tasks.span_qa.answers import span_texts
from rlnlp.tasks.span_qa.data.cropping import trainable
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.data.scripts import SPACED
from rlnlp.tasks.span_qa.encoding.pairs import PairEncoding
from rlnlp.tasks.span_qa.encoding.tokens import Texts
from rlnlp.tasks.span_qa.encoding.words import encode_words
from rlnlp.tasks.span_qa.models.transformer import encode_subwords
from rlnlp.tasks.span_qa.spans import Spans

ENGLISH, HALF_GREEK = (Question("1", context, "q", (), -1, -1) for context in ("b c b c", "b λ c λ"))


def vectors_of(spec, folder):
    save_vectors([spec], folder / "vectors", Cache(folder / "cache"))
    return WordVectors(folder / "vectors")


@pytest.mark.parametrize("words", [["दिल्ली", "की", "राजधानी"], ["cafe\u0301s", "?"], ["مُحَمَّد", "5"]])
def test_a_combining_mark_does_not_cut_its_word(words):
    text = " ".join(words)
    assert [text[start:end] for start, end in Texts([text], [SPACED]).words(korean_syllables=True)] == words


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
    english, greek = (encode_subwords([one], pairs, Spans(30)).notes for one in (ENGLISH, HALF_GREEK))
    assert english == []
    assert ["unknown to model.encoder" in note for note in greek] == [True] * noted


def test_answers_that_are_too_long_to_predict_are_counted(tmp_path):
    questions = [Question(text, "b c d e", "q", (text,), 0, len(text)) for text in ("b c", "b c d", "b c d e")]
    (note,) = encode_words(questions, vectors_of("random@4", tmp_path), None, Spans(2)).notes
    assert note.startswith("2 answers are over model.max_answer_tokens=2")


def gold_answer(question, corpus):
    """The text of the span that is trained on, and its reward."""
    batch = first_rows(corpus, 1)
    gold = batch["gold"][:, None]
    return span_texts([question], batch, gold)[0][0]["answer"], rewards.f1(batch, gold).item()


@pytest.mark.parametrize(
    ("settings", "answer", "reward"),
    [
        ("task=dcnplus", "부산", 1),
        ("task=mnemonic_reader", "부산", 1),
        ("task=dcnplus model.korean_syllables=false", "부산에서", 2 / 3),
    ],
)
def test_a_korean_answer_can_stop_before_its_particle(tmp_path, settings, answer, reward):
    few = ["data.train_examples=2", "data.validation_examples=1", "data.test_examples=0"]
    task = open_session(tmp_path / "run", *settings.split(), *few).task
    question = Question("1", "배는 부산에서 떠났다.", "어디?", ("부산",), 3, 5)
    assert gold_answer(question, task.encode([question])) == (answer, pytest.approx(reward))


@pytest.mark.parametrize("answer", ["Ostrin", "Velm", "7"])
def test_a_word_start_mark_that_stands_for_no_space_costs_no_letter(tmp_path, answer):
    context = "By Velm (Ostrin), gate-7."
    tokenizer = Tokenizer(models.BPE())
    marked = pre_tokenizers.ByteLevel(add_prefix_space=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Whitespace(), marked])
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "</s>"], initial_alphabet=marked.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([context], trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), add_prefix_space=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text('{"max_position_embeddings": 64}')
    start = context.index(answer)
    question = Question("1", context, "q", (answer,), start, start + len(answer))
    assert gold_answer(question, encode_subwords([question], PairEncoding(tmp_path), Spans(30))) == (answer, 1)


def test_questions_that_are_cut_are_counted(tmp_path):
    pairs = PairEncoding(save_tiny_reader(tmp_path / "bert", "bert"))
    questions = [Question("1", "b " * 200, "q " * words, (), -1, -1) for words in (16, 17, 40)]
    vectors = vectors_of("random@4", tmp_path)
    assert encode_subwords(questions, pairs, Spans(30)).cut == 2
    assert encode_words(questions, vectors, pairs, Spans(30)).cut == 2
    assert encode_words(questions, vectors, None, Spans(30)).cut == 0


def test_cropped_training_contexts_count_as_cut_and_no_question_counts_twice(tmp_path):
    pairs = PairEncoding(save_tiny_reader(tmp_path / "bert", "bert"))
    lengths = [(20, 1), (21, 1), (21, 40), (20, 40)]
    whole = [Question("1", "b " * context, "q " * question, ("b",), 0, 1) for context, question in lengths]
    questions, vectors = trainable(whole, max_words=20).examples, vectors_of("random@4", tmp_path)
    assert encode_subwords(questions, pairs, Spans(30)).cut == 3
    assert encode_words(questions, vectors, pairs, Spans(30)).cut == 3
    assert encode_words(questions, vectors, None, Spans(30)).cut == 2
