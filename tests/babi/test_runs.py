import json
import shutil
from dataclasses import replace

import pytest
from running import TINY, final_weights, train
from tiny_encoder import save_tiny_encoder

import rlnlp
from rlnlp.cli import main
from rlnlp.config.choices import BASELINES
from rlnlp.config.composing import plans_for
from rlnlp.tasks.babi.data.demo import demo_questions

MEMORY = ["task=babi", "model=memory_network", "model.hops=1", "trainer.threads=1"]
QUICK = ["stages.main.steps=60", "stages.main.learning_rate=0.003", "trainer.validate_every=100", "trainer.threads=1"]


def write_stories(path, questions):
    lines = []
    for question in questions:
        texts = [*question.story, f"{question.question}\t{question.answer}"]
        lines += [f"{number} {text}\n" for number, text in enumerate(texts, start=1)]
    path.write_text("".join(lines))
    return path


def test_the_demo_answer_is_the_last_place_of_the_animal_asked_after():
    for example in demo_questions(100, seed=0):
        animal = example.question.split()[-1].rstrip("?")
        assert [sentence for sentence in example.story if animal in sentence][-1].endswith(f" {example.answer}.")


def test_the_memory_network_learns_the_demo(tmp_path):
    metrics = train(tmp_path, *MEMORY, "stages.main.steps=400").result()["metrics"]
    assert metrics["val/majority"] < 25
    assert metrics["val/accuracy"] > 90


def test_the_memory_network_learns_the_demo_from_the_reward_alone(tmp_path):
    method = ["baseline=self_critical", "estimator.samples=4", "trainer.validate_every=6"]
    run = train(tmp_path, "task=babi", "model=memory_network", *method, "trainer.threads=1")
    assert run.result()["metrics"]["val/accuracy"] > 90


@pytest.mark.parametrize(("model", "entropy"), [("lstm", 0.3), ("memory_network", 0.3), ("bert", 0)])
def test_a_policy_that_starts_from_random_weights_has_an_entropy_bonus(model, entropy):
    (plan,) = plans_for(["task=babi", f"model={model}", "baseline=leave_one_out"])
    assert plan.stages["main"].objective.entropy == entropy


@pytest.fixture(scope="module")
def one_sentence_stories(tmp_path_factory):
    questions = [replace(q, story=(q.answer,), question="Where?") for q in demo_questions(120, 0)]
    folder = tmp_path_factory.mktemp("easy")
    files = write_stories(folder / "train", questions[:90]), write_stories(folder / "validation", questions[90:])
    paths = f"data.train={files[0]}", f"data.validation={files[1]}"
    return ["data=files", *paths, "data.allow_overlap=true", "size=small"]  # there is one story for each answer


@pytest.mark.parametrize(
    "choices",
    [
        "model=rnn",
        "model=lstm",
        *(f"model=lstm baseline={name}" for name in BASELINES),
        "model=lstm estimator=exact",
    ],
)
def test_every_method_learns_an_easy_task_from_random_weights(tmp_path, one_sentence_stories, choices):
    run = train(tmp_path, "task=babi", *one_sentence_stories, *choices.split(), *QUICK)
    metrics = run.result()["metrics"]
    assert metrics["val/majority"] < 30
    assert metrics["val/accuracy"] > 70


@pytest.mark.parametrize("model", ["rnn", "lstm", "bert", "memory_network"])
def test_a_moved_run_predicts_and_evaluates_as_it_did_in_training(tmp_path, capsys, model):
    inputs = tmp_path / "inputs"
    inputs.mkdir()
    questions = demo_questions(20, seed=1)
    training, test = write_stories(inputs / "a", demo_questions(60, 0)), write_stories(tmp_path / "b", questions)
    own = [f"model.encoder={save_tiny_encoder(inputs / 'encoder')}"] if model == "bert" else []
    data = ["data=files", f"data.train={training}", f"data.test={test}", f"cache_dir={inputs / 'cache'}"]
    run = train(tmp_path / "run", "task=babi", f"model={model}", *own, *data, "stages.main.steps=5", TINY[-1])
    metrics, saved = run.result()["metrics"], (run.path / "predictions.test.jsonl").read_text()
    moved = run.path.rename(tmp_path / "moved")
    shutil.rmtree(inputs)
    capsys.readouterr()

    assert main(["predict", str(moved), str(test)]) == 0
    assert capsys.readouterr().out == saved
    loaded = rlnlp.load(moved)
    cut = {"cut": len(questions)} if model == "bert" else {}  # the tiny encoder has 64 positions
    assert loaded.evaluate(test) == {name: metrics[f"test/{name}"] for name in ("accuracy", "majority")} | cut
    rows = [{"story": " ".join(question.story), "question": question.question} for question in questions]
    assert loaded.predict(rows) == [json.loads(line) for line in saved.splitlines()]


def test_training_goes_on_from_a_run_that_never_saw_some_answers(tmp_path):
    first = train(tmp_path / "first", *MEMORY, *TINY, "stages.main.steps=1")
    path = write_stories(tmp_path / "stories", demo_questions(60, 0))
    path.write_text(path.read_text().replace("cave", "moon"))
    data = ["data=files", f"data.train={path}", f"init_from={first.path}"]
    second = train(tmp_path / "second", "task=babi", *data, "stages.main.steps=2", TINY[-1])
    assert any("answers are new to the model" in note for note in second.result()["notes"])
    assert all(value.isfinite().all() for value in final_weights(second).values())


@pytest.mark.parametrize("model", ["rnn", "lstm", "bert"])
def test_the_articles_study_trains_each_model_for_twenty_epochs(model):
    (plan,) = plans_for(["experiment=babi_article", f"model={model}"])
    assert (plan.model["name"], plan.data["variant"], plan.stages["main"].epochs) == (model, "10k", 20)
