import json
import tracemalloc
from itertools import count, islice
from pathlib import Path

import pytest

import rlnlp
from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task

STORED = Path(__file__).parents[1] / "stored_runs" / "format-1"
ROW = {"story": "Mary went to the garden.", "question": "Where is Mary?"}


@pytest.fixture
def parts_of_two(monkeypatch):
    monkeypatch.setattr("rlnlp.model._EXAMPLES_AT_ONCE", 2)


@pytest.mark.parametrize("task", ["babi", "dcnplus", "refresh"])
def test_rows_do_not_depend_on_the_parts(task, parts_of_two):
    whole = (STORED / task / "predictions.validation.jsonl").read_text().splitlines()
    assert len(whole) > 2
    assert rlnlp.load(STORED / task).predict(STORED / task / "examples.jsonl") == list(map(json.loads, whole))


def test_an_endless_source_is_answered_and_numbered_across_parts(parts_of_two):
    rows = rlnlp.load(STORED / "babi").stream(ROW for _ in count())
    assert [row["id"] for row in islice(rows, 8)] == list("12345678")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (json.dumps(ROW | {"id": "2"}), "line 8: the id '2' was already used at {}, line 2."),
        ("{,", "line 8: not valid"),
    ],
)
def test_a_late_mistake_names_its_line_and_fails_the_command(tmp_path, capsys, parts_of_two, last, message):
    (file := tmp_path / "rows.jsonl").write_text(f"{json.dumps(ROW)}\n" * 7 + last)
    assert main(["predict", str(STORED / "babi"), str(file)]) == 1
    assert message.format(file) in capsys.readouterr().err


def test_a_note_is_given_once_and_says_which_examples_it_counts(caplog, parts_of_two):
    rlnlp.load(STORED / "babi").predict([ROW | {"question": "Where is the zebra?"}] * 7)
    (note,) = caplog.messages
    assert "examples 1 to 2, some words are new" in note


@pytest.mark.parametrize(
    ("task", "line"),
    [
        ("babi", json.dumps(ROW)),
        ("babi", "1 Mary went to the garden.\n2 Where is Mary?\tgarden\t1"),
        ("dcnplus", json.dumps({"context": "Box NUMBER is red.", "question": "Which?"})),
        ("refresh", json.dumps({"article": ["Box NUMBER is red.", "It is full."]})),
        ("dialogue", json.dumps({"turns": ["Hello NUMBER."]})),
        ("dialogue", "Hello NUMBER."),
        ("dialogue", "Hello NUMBER . __eou__"),
    ],
)
def test_a_reader_holds_no_more_for_a_longer_file(tmp_path, task, line):
    (file := tmp_path / "rows").write_text("".join(line.replace("NUMBER", str(n)) + "\n" for n in range(4500)))
    (plan,) = plans_for([f"task={task}"])
    examples, held = find_task(task).task(plan.model, tmp_path).stream(file), []
    tracemalloc.start()
    try:
        for _ in range(2):
            assert sum(1 for _ in islice(examples, 2000)) == 2000
            held.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert held[1] < held[0] + 50_000
    assert held[0] < 500_000
