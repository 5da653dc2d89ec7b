"""Scored examples whose inputs were trained on, and text that was cut, are counted wherever the score is shown."""

import json
from pathlib import Path

import pytest
from example_rows import ROWS
from reporting import report_on
from running import train

import rlnlp
from rlnlp.cli import main

FILES = ["data=files", "size=small", "data.train=train.json", "data.validation=validation.json"]
BABI = ["task=babi", *FILES, "stages.main.steps=2", "model.hidden=8"]
# The same input as ROWS gives, copied carelessly and labelled differently.
COPIES = {
    "dcnplus": lambda n: {"context": f"Turin is where ADA {n} lives. ", "question": "Where? ", "answers": ["Ada"]},
    "refresh": lambda n: {"article": f"ADA {n} won.  It rained. All left. ", "highlights": "It rained."},
    "babi": lambda n: {"story": [f"Ada {n}  went home. "], "question": "where?", "answer": "away"},
    "dialogue": lambda n: {"turns": [f"ｈello {n}. ", "Go away."]},
}


def write(task="babi", **splits):
    for split, numbers in splits.items():
        Path(f"{split}.json").write_text(json.dumps([ROWS[task](n) for n in numbers]))


@pytest.mark.parametrize("task", COPIES)
def test_overlap_is_judged_on_normalised_inputs(task, capsys):
    write(task, train=range(20))
    Path("validation.json").write_text(json.dumps([COPIES[task](n) for n in range(14, 24)]))
    assert main(["prepare", f"task={task}", *FILES]) == 1
    assert "The inputs of 6 of 10 validation examples are also in the training data" in capsys.readouterr().err
    assert main(["prepare", f"task={task}", *FILES, "data.allow_overlap=true"]) == 0


@pytest.mark.parametrize(
    ("splits", "where"),
    [
        ({"train": range(20), "validation": range(20, 30), "test": range(5, 10)}, "the training data"),
        ({"train": range(20), "validation": range(20, 30), "test": range(20, 30)}, "the validation split"),
    ],
)
def test_a_test_file_inside_another_is_refused_with_a_way_to_insist(splits, where, tmp_path, capsys):
    write(**splits)
    assert main([*BABI, "data.test=test.json"]) == 1
    said = capsys.readouterr().err
    assert f"test examples are also in {where}" in said
    assert "data.allow_overlap=true" in said
    train(tmp_path / "run", *BABI, "data.test=test.json", "data.allow_overlap=true")
    assert "test examples (100.0%)" in capsys.readouterr().out


def test_what_earlier_runs_trained_on_counts_too(tmp_path, capsys):
    write(train=range(20), validation=range(100, 110))
    train(tmp_path / "first", *BABI)
    write(train=range(20, 40))
    train(tmp_path / "second", *BABI, "init_from=first")
    write(train=range(40, 60), validation=range(10))
    assert main([*BABI, "init_from=second"]) == 1
    assert "10 of 10 validation examples are also in the training data of this run or of init_from=second" in (
        capsys.readouterr().err
    )


def test_a_smaller_overlap_and_cut_text_stand_beside_the_score(tmp_path, capsys, caplog):
    write(train=range(20), validation=range(17, 27))
    long = ROWS["babi"](0) | {"story": ["Ada went home."] * 9}
    Path("validation.json").write_text(json.dumps([*json.loads(Path("validation.json").read_text())[:-1], long]))
    run = train(tmp_path / "run", *BABI, "model.max_words=10")
    assert (run.result()["overlap"], run.result()["cut"]) == ({"validation": {"train": 3}}, {"validation": 1})
    table, (row,) = report_on(run.path)
    assert (row["overlap"], row["cut"]) == ("3", "1")
    page, latex = (tmp_path / "report" / "report.md").read_text().replace("\\", "").split("begin{table}")
    for shown in (capsys.readouterr().out, table, page, latex, (tmp_path / "report" / "report.html").read_text()):
        assert "the inputs of 3 of 10 validation examples (30.0%) were trained on" in shown
        assert "1 of 10 validation examples (10.0%) were cut" in shown
    model = rlnlp.load(run.path)
    assert {"overlap": 3, "cut": 1}.items() <= model.evaluate("validation.json").items()
    assert "the inputs of 3 of 10 examples were trained on" in caplog.text
    assert model.evaluate([ROWS["babi"](500)]).keys() == {"accuracy", "majority"}


def test_a_run_that_only_scores_has_not_trained_on_its_own_training_file(tmp_path):
    write(train=range(20), validation=range(20, 30))
    train(tmp_path / "start", *BABI)
    write(train=range(20, 30))
    assert train(tmp_path / "run", *BABI, "init_from=start", "stages.main.steps=0").result()["overlap"] == {}


def test_a_corpus_is_refused_one_file_as_two_splits(capsys):
    write("dcnplus", train=range(10), validation=range(10))
    assert main(["prepare", "task=dcnplus", "data=squad", *FILES[1:]]) == 1
    assert "corpus's own validation file" in capsys.readouterr().err
    write("dcnplus", validation=range(2, 12))
    assert main(["prepare", "task=dcnplus", "data=squad", *FILES[1:]]) == 0


@pytest.mark.real_data
def test_an_official_corpus_is_counted_and_never_refused(real_data, tmp_path):
    archive = real_data / "babi" / "tasks_1-20_v1-2.tar.xz"
    run = train(tmp_path / "run", "task=babi", "data=babi", f"data.path={archive}", "data.tasks=4", "limit.steps=1")
    assert run.result()["overlap"]["test"]["train"] > 500


def test_a_run_splits_a_file_as_the_one_that_it_starts_from_did(tmp_path):
    write(train=range(60))
    one_file = [override for override in BABI if not override.startswith("data.validation")]
    start = train(tmp_path / "start", *one_file, "data.stable_split=false")
    start.trained_inputs.unlink()  # as in format 1, where no overlap could be counted
    assert train(tmp_path / "run", *one_file, "init_from=start").result()["data"] == start.result()["data"]
    assert train(tmp_path / "fresh", *one_file).result()["data"] != start.result()["data"]
