"""The pretrained reader against Transformers' own question-answering models."""

import json

import pytest
import torch
import transformers
from host_sync import no_host_sync
from running import TINY, first_rows, open_session, train
from tiny_encoder import FAMILIES, save_tiny_reader

import rlnlp
from rlnlp.cli import main
from rlnlp.errors import UserError
from rlnlp.tasks.span_qa.data.reader import Question
from rlnlp.tasks.span_qa.encoding.pairs import PairEncoding
from rlnlp.tasks.span_qa.models.transformer import TransformerReader, encode_subwords
from rlnlp.tasks.span_qa.spans import Spans

ROWS = [
    {"question": "who flew", "context": "the red kite flew by the mill"},
    {"question": "where is it", "context": "at the end of a long dusty road"},
    {"question": "why", "context": "for no reason at all"},
]
NO_TRAINING = ["stages.warm_start.epochs=0", "stages.main.epochs=0"]


class Reference:
    def __init__(self, folder, exported=False):
        self.model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if self.model.config.model_type == "albert" and not exported:
            self.tokenizer.model_input_names = [*self.tokenizer.model_input_names, "token_type_ids"]

    def windows(self, question, context, **options):
        """Per window, the logits [piece, 2] of the context's pieces by their offsets, and those of all its pieces."""
        encoded = self.tokenizer(
            question, context, return_offsets_mapping=True, return_overflowing_tokens=True, **options
        )
        for number, offsets in enumerate(encoded["offset_mapping"]):
            inputs = {key: torch.tensor([encoded[key][number]]) for key in self.tokenizer.model_input_names}
            logits = torch.stack(self.model(**inputs)[:2], -1)[0].detach()
            own = [place for place, side in enumerate(encoded.sequence_ids(number)) if side == 1]
            yield {offsets[place]: logits[place] for place in own}, logits

    def joined(self, question, context, window, overlap):
        """Each piece's logits in the window where it lies deepest, and the number of windows."""
        windows = list(self.windows(question, context, truncation="only_second", max_length=window, stride=overlap))
        deepest = {}
        for pieces, _ in windows:
            for place, (offsets, logits) in enumerate(pieces.items()):
                depth = min(place, len(pieces) - 1 - place)
                deepest[offsets] = max(deepest.get(offsets, (-1,)), (depth, logits), key=lambda pair: pair[0])
        return torch.stack([logits for _, logits in deepest.values()]), len(windows)

    def answer(self, question, context):
        ((pieces, _),) = self.windows(question, context)
        spans = {
            (start[0], end[1]): pieces[start][0] + pieces[end][1]
            for number, start in enumerate(pieces)
            for end in list(pieces)[number : number + 30]
        }
        start, end = max(spans, key=spans.get)
        return context[start:end].strip()


def assert_same_distribution(found, wanted):
    torch.testing.assert_close(found[: len(wanted)].log_softmax(0), wanted.log_softmax(0), atol=1e-4, rtol=1e-4)


def answers(run):
    return [row["answer"] for row in rlnlp.load(run.path, "cpu").predict(ROWS)]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_fine_tuned_reader_keeps_its_answers_until_trained_and_exports_its_new_ones(tmp_path, family):
    source = save_tiny_reader(tmp_path / "source", family, fine_tuned=True)
    common = ["task=transformer_qa", *TINY, f"model.encoder={source}"]
    original = Reference(source)
    before = [original.answer(**row) for row in ROWS]
    assert answers(train(tmp_path / "scored", *common, *NO_TRAINING)) == before

    only_rl = ["stages.warm_start.epochs=0", "stages.main.steps=3", "stages.main.learning_rate=0.05"]
    run = train(tmp_path / "trained", *common, *only_rl)
    assert main(["export", str(run.path), str(tmp_path / "exported")]) == 0
    exported = Reference(tmp_path / "exported", exported=True)
    assert answers(run) == [exported.answer(**row) for row in ROWS] != before


@pytest.mark.parametrize("family", FAMILIES)
def test_each_piece_is_scored_in_the_window_where_it_lies_deepest(tmp_path, family):
    source = save_tiny_reader(tmp_path / "source", family, fine_tuned=True)
    settings = [f"model.encoder={source}", "model.window=32", "model.window_overlap=8"]
    session = open_session(tmp_path / "run", "task=transformer_qa", *TINY, *settings)
    context = " ".join(["quick", "brown", "foxes", "jump", "over", "the", "lazy", "dog"] * 3)
    questions = [Question(str(n), text, "who", (), -1, -1) for n, text in enumerate([context, "short"])]
    found = session.network.eval().point(first_rows(session.task.encode(questions), 2))[0][0]

    wanted, windows = Reference(source).joined("who", context, window=32, overlap=8)
    assert windows > 3
    assert_same_distribution(found, wanted)


@pytest.mark.parametrize("family", FAMILIES)
def test_only_a_context_longer_than_any_in_training_is_read_in_short_windows(tmp_path, family):
    source = save_tiny_reader(tmp_path / "source", family, fine_tuned=True)
    windows = ["model.window=48", "model.short_window=24", "model.window_overlap=4", "model.max_training_words=16"]
    session = open_session(tmp_path / "run", "task=transformer_qa", *TINY, f"model.encoder={source}", *windows)
    words = ["quick", "brown", "foxes", "jump", "over", "the", "lazy", "dog"] * 3
    sizes = {" ".join(words[:count]): size for count, size in [(17, 24), (16, 48), (1, 48), (24, 24)]}
    questions = [Question(context, context, "who", (), -1, -1) for context in sizes]
    corpus, network, reference = session.task.encode(questions), session.network.eval(), Reference(source)
    for count in (1, len(questions)):
        for found, context in zip(network.point(first_rows(corpus, count))[0], sizes, strict=False):
            assert_same_distribution(found, reference.joined("who", context, sizes[context], overlap=4)[0])


def test_a_short_window_grows_for_a_long_question(tmp_path):
    source = save_tiny_reader(tmp_path / "source", "bert", fine_tuned=True)
    windows = ["model.window=64", "model.short_window=16", "model.window_overlap=4", "model.max_training_words=10"]
    session = open_session(tmp_path / "run", "task=transformer_qa", *TINY, f"model.encoder={source}", *windows)
    question, context, reference = "who flew the kite", "the red kite flew by the mill " * 3, Reference(source)
    taken = len(reference.tokenizer(question, "a").input_ids) - 1
    assert 16 < 2 * taken < 64
    corpus = session.task.encode([Question("0", context, question, (), -1, -1)])
    found = session.network.eval().point(first_rows(corpus, 1))[0][0]
    assert_same_distribution(found, reference.joined(question, context, 2 * taken, overlap=4)[0])


def test_training_never_meets_a_short_window_even_with_a_long_answer(tmp_path):
    source = save_tiny_reader(tmp_path / "source", "bert")
    answer = " ".join(["a very long answer"] * 4)
    rows = [{"question": "who", "context": f"{name} gave {answer} again", "answers": [answer]} for name in "abc"]
    (tmp_path / "train.json").write_text(json.dumps(rows[:2]))
    (tmp_path / "dev.json").write_text(json.dumps(rows[2:]))
    files = ["data=files", f"data.train={tmp_path}/train.json", f"data.validation={tmp_path}/dev.json"]
    windows = ["model.window=48", "model.short_window=24", "model.max_training_words=10"]
    session = open_session(tmp_path / "run", "task=transformer_qa", f"model.encoder={source}", *files, *windows)
    network, batch = session.network, first_rows(session.data.corpus("train"), 2)
    with no_host_sync():
        network.point(batch)
    assert session.data.corpus("validation").columns["window_size"].tolist() == [24]


@pytest.mark.parametrize("family", FAMILIES)
def test_no_family_waits_for_the_host(tmp_path, family):
    source, spans = save_tiny_reader(tmp_path, family), Spans(30, abstains=True)
    questions = [Question(str(n), "red kite " * n, "who", (), -1, -1) for n in (1, 9)]
    batch = first_rows(encode_subwords(questions, PairEncoding(source, 32, 8), spans), 2)
    network = TransformerReader(source, spans, 32, dropout=0.1).train()
    assert batch["window_count"][1] > 1
    with no_host_sync():
        network.point(batch)[0][:, 1].sum().backward()
    assert network.encoder.get_input_embeddings().weight.grad.isfinite().all()


@pytest.mark.parametrize("abstains", [False, True])
def test_the_supervised_loss_is_berts(tmp_path, abstains):
    source = save_tiny_reader(tmp_path / "source", "bert", fine_tuned=True)
    rows = [ROWS[0] | {"answers": ["red kite"]}, ROWS[1] | {"answers": [] if abstains else ["a long"]}]
    (tmp_path / "train.json").write_text(json.dumps(rows))
    (tmp_path / "dev.json").write_text(json.dumps([rows[0] | {"question": "Which one?"}]))
    files = ["data=files", f"data.train={tmp_path}/train.json", f"data.validation={tmp_path}/dev.json"]
    session = open_session(tmp_path / "run", "task=transformer_qa", f"model.encoder={source}", *files)
    batch = first_rows(session.data.corpus("train"), 2)
    found = -session.network.eval().point(batch)[0].gather(1, batch["gold"][:, None]).mean((1, 2))

    reference = Reference(source)
    for row, example, loss in zip(rows, session.data.examples("train"), found, strict=True):
        inputs = reference.tokenizer(row["question"], row["context"], return_tensors="pt")
        characters = (example.start, example.end - 1)
        start, end = (torch.tensor([inputs.char_to_token(0, at, 1) if row["answers"] else 0]) for at in characters)
        torch.testing.assert_close(loss, reference.model(**inputs, start_positions=start, end_positions=end).loss)


def test_a_bare_encoders_head_follows_the_seed_and_dropout_can_be_switched_off(tmp_path):
    common = ["task=transformer_qa", *TINY, f"model.encoder={save_tiny_reader(tmp_path / 'source', 'albert')}"]
    one = open_session(tmp_path / "one", *common, "seed=1", "model.dropout=0.0")
    two = open_session(tmp_path / "two", *common, "seed=2", "model.dropout=0.5")
    assert not torch.equal(one.network.head.weight, two.network.head.weight)
    batch = first_rows(one.data.corpus("train"), 2)
    for session, repeats in [(one, True), (two, False)]:
        network = session.network.train()
        assert torch.equal(network.point(batch)[0], network.point(batch)[0]) == repeats


def test_an_encoder_that_was_a_classifier_is_trained_and_exported(tmp_path):
    source = save_tiny_reader(tmp_path / "source", "distilbert")
    transformers.AutoModelForSequenceClassification.from_pretrained(source, num_labels=3).save_pretrained(source)
    run = train(tmp_path / "run", "task=transformer_qa", *TINY, f"model.encoder={source}", "limit.steps=1")
    assert main(["export", str(run.path), str(tmp_path / "exported")]) == 0
    exported = Reference(tmp_path / "exported", exported=True)
    assert answers(run) == [exported.answer(**row) for row in ROWS]


def test_a_damaged_head_is_named(tmp_path):
    source = save_tiny_reader(tmp_path / "source", "bert", fine_tuned=True)
    run = train(tmp_path / "run", "task=transformer_qa", *TINY, f"model.encoder={source}", *NO_TRAINING)
    head = run.model / "encoder" / "span_head.safetensors"
    head.unlink()  # it may be a link into the cache
    head.write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"Could not read .*span_head"):
        rlnlp.load(run.path, "cpu")
