"""What all three readers share, on models trained to find the word after a marker, or to say that there is none."""

import json
import random
from functools import cache

import pytest
import torch
from running import first_rows, train
from tiny_encoder import save_tiny_reader
from torch.utils._python_dispatch import TorchDispatchMode

import rlnlp
from rlnlp.errors import UserError
from rlnlp.tasks.span_qa.answers import span_texts
from rlnlp.tasks.span_qa.data.reader import Question

READERS = {
    "dcnplus": "model.hidden=8 model.pool=2 model.decoder_steps=1 model.word_dropout=0 model.window=32",
    "mnemonic_reader": "model.hidden=8 model.blocks=2 model.window=32",
    "transformer_qa": "model.encoder={encoder} model.window=32",
}
FILLERS, ANSWERS = "bcdef", "xyz"
each_reader = pytest.mark.parametrize("task", READERS)


def example(generator, words, answerable=True, at=None, fillers=FILLERS, answers=ANSWERS, space=" "):
    """The answer is the only one of its letters in the context."""
    context = generator.choices(fillers, k=words)
    if answerable:
        context[generator.randrange(words) if at is None else at] = answer = generator.choice(answers)
    return {"context": space.join(context), "question": "q", "answers": [answer] if answerable else []}


def files(folder, unanswerable_share, **script):
    generator = random.Random(0)
    for split, count in {"train": 320, "validation": 32}.items():
        rows = [
            example(generator, generator.randint(8, 30), generator.random() >= unanswerable_share, **script)
            for _ in range(count)
        ]
        (folder / f"{split}.json").write_text(json.dumps(rows))
    return ["data=files", "size=small", *(f"data.{split}={folder}/{split}.json" for split in ("train", "validation"))]


def quickly(folder, task, *overrides):
    encoder = save_tiny_reader(folder / "encoder", "bert") if task == "transformer_qa" else None
    steps = ["stages.warm_start.steps=60", "stages.warm_start.learning_rate=0.02", "stages.main.steps=3"]
    settings = ["trainer.batch_size=16", "trainer.threads=1", "trainer.validate_every=9", "trainer.keep=last"]
    model = READERS[task].format(encoder=encoder).split()
    return train(folder / "run", f"task={task}", *model, *steps, *settings, *overrides)


@pytest.fixture(scope="module")
def abstaining(tmp_path_factory):
    @cache
    def run(task):
        folder = tmp_path_factory.mktemp(task)
        return quickly(folder, task, *files(folder, unanswerable_share=0.3))

    return run


@each_reader
def test_it_learns_when_to_abstain(abstaining, task):
    result = abstaining(task).result()
    assert min(result["metrics"]["val/HasAns_f1"], result["metrics"]["val/NoAns_f1"]) > 90
    assert result["scorer"] == {"name": "squad-2.0"}


@each_reader
def test_an_answer_is_found_anywhere_in_5000_words_and_none_is_made_up(abstaining, task):
    generator = random.Random(1)
    rows = [example(generator, 5000, at=at) for at in (3, 2500, 4997)] + [example(generator, 5000, answerable=False)]
    predictions = rlnlp.load(abstaining(task).path, "cpu").predict(rows)
    assert [(row["start"], row["end"]) for row in predictions] == [(6, 7), (5000, 5001), (9994, 9995), (0, 0)]
    assert [row["no_answer_probability"] > 0.5 for row in predictions] == [False, False, False, True]


class ElementCounter(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operation.is_view:
            self.total += result.numel()
        return result


@each_reader
def test_work_grows_in_proportion_to_the_context(abstaining, task):
    model, totals = rlnlp.load(abstaining(task).path, "cpu"), []
    for words in (256, 2048):
        with ElementCounter() as counter:
            model.predict([example(random.Random(0), words)])
        totals.append(counter.total)
    assert totals[1] < 10 * totals[0]


@each_reader
def test_a_rows_probabilities_do_not_depend_on_its_batch(abstaining, task):
    model = rlnlp.load(abstaining(task).path, "cpu")
    questions = [
        Question(str(n), example(random.Random(n), n)["context"], "q" * (n % 5), (), -1, -1) for n in (51, 199)
    ]
    alone, together = (
        model.network.point(first_rows(model.task.encode(questions[:rows]), rows))[0][0, :52] for rows in (1, 2)
    )
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=1e-4)


@each_reader
def test_the_n_best_are_the_likeliest_distinct_texts(abstaining, task):
    row = {"context": "b x c b y b", "question": "q"}
    model = rlnlp.load(abstaining(task).path, "cpu", n_best=100)
    (prediction,) = model.predict([row])

    question = Question("1", row["context"], "q", (), -1, -1)
    batch = first_rows(model.task.encode([question]), 1)
    log_probs = model.network.point(batch)[0][0].detach()
    spans = torch.tensor([(0, 0), *((start, end) for start in range(1, 7) for end in range(start, 7))])
    probabilities = (log_probs[spans[:, 0], 0] + log_probs[spans[:, 1], 1]).softmax(0).tolist()
    wanted = {}
    for answer, probability in zip(span_texts([question], batch, spans[None])[0], probabilities, strict=True):
        wanted[answer["answer"]] = max(probability, wanted.get(answer["answer"], 0))

    best = prediction["n_best"]
    assert [one["answer"] for one in best] == sorted(wanted, key=wanted.get, reverse=True)
    assert {one["answer"]: one["probability"] for one in best} == pytest.approx(wanted, rel=1e-3)
    assert all(row["context"][one["start"] : one["end"]] == one["answer"] for one in best)
    assert best[0]["answer"] == prediction["answer"]
    assert rlnlp.load(abstaining(task).path, "cpu", n_best=2).predict([row])[0]["n_best"] == best[:2]


def test_the_threshold_moves_the_decision_to_abstain(abstaining):
    rows = [{"context": context, "question": "q"} for context in ("b c x d e f b c", "b c d e f b c d")]
    for threshold, answered in {-1000: [False, False], 0: [True, False], 1000: [True, True]}.items():
        model = rlnlp.load(abstaining("dcnplus").path, "cpu", abstain_threshold=threshold)
        assert [bool(row["answer"]) for row in model.predict(rows)] == answered


def test_a_reader_of_chinese_never_abstains_until_it_is_trained_to(tmp_path, caplog):
    chinese = {"fillers": "甲乙丙丁", "answers": "重力", "space": ""}
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    first = quickly(tmp_path / "first", "mnemonic_reader", *files(tmp_path / "first", 0, **chinese))
    with_unanswerable = files(tmp_path / "second", 0.3, **chinese)
    model = rlnlp.load(first.path, "cpu")
    row = {"context": "甲乙丙丁重丁丙乙甲", "question": "q", "answers": ["重丁"]}
    assert model.predict([row]) == [{"id": "1", "answer": "重", "start": 4, "end": 5}]
    assert model.evaluate([row])["f1"] == pytest.approx(200 / 3)
    assert model.evaluate(tmp_path / "second" / "validation.json")["NoAns_f1"] == 0
    assert "never abstains" in caplog.text
    with pytest.raises(UserError, match="abstain_threshold does not apply"):
        rlnlp.load(first.path, "cpu", abstain_threshold=1)

    second = quickly(tmp_path / "second", "mnemonic_reader", *with_unanswerable, f"init_from={first.path}")
    assert second.result()["metrics"]["val/NoAns_f1"] > 90
    assert "no_answer_probability" not in rlnlp.load(first.path, "cpu").predict([row])[0]
