"""Mistakes with whole files, and text that could do harm, through the real commands."""

import io
import json
import re

import pytest
from example_rows import ROWS
from running import train

from rlnlp.cli import main
from rlnlp.config.composing import plans_for
from rlnlp.config.registry import find_task
from rlnlp.data.files.records import as_record
from rlnlp.model import Model

each_task = pytest.mark.parametrize("task", ["dcnplus", "refresh", "babi", "dialogue"])


@pytest.fixture
def prepare(tmp_path, capsys):
    """Writes each split's rows, and gives the exit code and what was said."""

    def run(task, **splits):
        for split, rows in splits.items():
            (tmp_path / f"{split}.jsonl").write_text(json.dumps(rows))
        files = [f"data.{split}={tmp_path}/{split}.jsonl" for split in splits]
        return main(["prepare", f"task={task}", "data=files", "size=small", *files]), capsys.readouterr().err

    return run


@each_task
def test_a_training_file_is_not_a_test_file_in_any_order(task, prepare):
    rows = [ROWS[task](n) for n in range(12)]
    code, said = prepare(task, train=rows, test=rows[::-1])
    assert code == 1
    assert re.search("(are also in the training data|data.train is also in the test data).* would mean", said)


@each_task
def test_an_empty_split_a_repeated_id_and_another_tasks_file_are_named(task, prepare):
    rows = [ROWS[task](n) for n in range(12)]
    other = ROWS["refresh" if task == "babi" else "babi"](0)
    for bad, cause in [
        ([], "holds no"),
        ([row | {"id": 7} for row in rows], "'7' was already"),
        ([other], next(iter(other))),
    ]:
        code, said = prepare(task, train=rows, test=bad)
        assert code == 1
        assert "test.jsonl" in said
        assert cause in said


@pytest.mark.usefixtures("with_figures")
def test_a_dialogue_run_on_hostile_text_is_shown_as_text_and_in_its_own_units(
    tmp_path, monkeypatch, capsys, with_figures
):
    hostile = "=1+1 <script>alert(1)</script> \x1b[31m\u202e 你好"
    path = tmp_path / "我的 对话 (1).jsonl"
    path.write_text("\n".join(json.dumps({"turns": [f"{hostile} {n}", hostile]}) for n in range(20)))
    small = ["debug=smoke", "model.hidden=8", "model.beam=2", "model.mmi_beam=2", "model.dull=[alert]"]
    run = train(tmp_path / "run", "task=dialogue", "data=files", f"data.train={path}", *small)
    monkeypatch.setattr("sys.stdin", io.StringIO(hostile))
    monkeypatch.setattr(Model, "predict", lambda *_: [{"reply": hostile}])
    assert main(["chat", str(run.path)]) == main(["report", str(run.path), "--metric", "val/perplexity"]) == 0
    shown = capsys.readouterr().out
    assert not {"\x1b", "\u202e"} & set(shown)
    for text in (
        "reference: =1+1 <script>",
        "\n=1+1 <script>",
        "Sample replies",
        "rlnlp chat",
        "perplexity (lower is better)",
    ):
        assert text in shown
    assert re.search(r"distinct_1 \(0 to 1\) .* [01]\.\d\d", shown)
    page = (run.path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "| val/human/length (words) |" in (run.path / "report.md").read_text()


@each_task
def test_ids_as_a_data_frame_writes_them_are_read_alike_by_every_task(task, tmp_path):
    (plan,) = plans_for([f"task={task}"])
    records = [as_record("row", ROWS[task](0) | {"id": given}) for given in (7.0, float("nan"), 12, None)]
    examples, _ = find_task(task).task(plan.model, tmp_path).read(records, labelled=False)
    assert [example.id for example in examples] == ["7", "2", "12", "4"]
