"""What a report compares, and what it does with the folders that it is given."""

import pytest
from fake_runs import write_run, write_sweep
from reporting import report_on, seeds_by_setting

from rlnlp.analysis.report.output import write_files
from rlnlp.analysis.report.writing import write_report
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder

SCORES = [70.0, 74.0, 78.0]


def test_perplexities_over_different_vocabularies_are_not_compared(tmp_path):
    runs = []
    for model, tokens, perplexity in [("small", "a b", 20), ("large", "a b c", 90), ("other", "a b c", 80)]:
        for seed in range(5):
            metrics = {"test/accuracy": 50 + seed, "test/perplexity": perplexity + seed**2 * perplexity / 100}
            run = write_run(tmp_path / f"{model}{seed}", [f"model={model}", f"seed={seed}"], 50, metrics=metrics)
            run.model.mkdir()
            (run.model / "tokenizer.json").write_text(tokens)
            runs.append(run.path)
    table, rows = report_on(*runs, metric="test/perplexity")
    assert [row["block"] for row in rows[::5]] == ["1", "2", "2"]
    assert table.count(" against ") == 1
    assert "model=other against model=large: lower" in table
    assert {row["block"] for row in report_on(*runs)[1]} == {"1"}
    assert "test/perplexity (not comparable" in (tmp_path / "report" / "report.md").read_text()


@pytest.mark.parametrize("name", ["result.json", "config.json"])
@pytest.mark.parametrize("damage", ['{"format": 2, "sta', "[]"])
def test_a_damaged_run_is_shown_and_the_others_are_reported(name, damage, tmp_path):
    sweep = write_sweep(tmp_path / "sweep", {"baseline=none": SCORES, "baseline=learned": SCORES})
    (sweep / "4" / name).write_text(damage)
    table, rows = report_on(sweep)
    assert [row["status"] for row in rows] == ["finished"] * 4 + ["unreadable", "finished"]
    assert "no verdict: 1 seed unreadable here" in table
    assert f"4/{name}" in table


def test_damaged_curves_and_samples_leave_the_scores(tmp_path, with_figures):
    sweep = write_sweep(tmp_path / "sweep", {"baseline=none": SCORES})
    for name in ("metrics.jsonl", "samples.jsonl"):
        (sweep / "0" / name).write_text("oops\n")
    assert " 3/3 " in write_report([sweep], sweep).table


def test_stored_runs_with_the_users_code_are_pooled_only_within_their_sweep(tmp_path):
    folders = [write_sweep(tmp_path / str(n), {"baseline=b.py:B": SCORES}, first_seed=n, format=1) for n in (0, 3)]
    assert list(seeds_by_setting(*folders).values()) == [[0, 1, 2], [3, 4, 5]]
    folders = [write_sweep(tmp_path / f"b{n}", {"baseline=none": SCORES}, first_seed=n, format=1) for n in (0, 3)]
    assert list(seeds_by_setting(*folders).values()) == [[0, 1, 2, 3, 4, 5]]
    RunFolder(folders[1] / "2").update_result(format=2)
    assert list(seeds_by_setting(*folders).values()) == [[0, 1, 2, 3, 4], [5]]


@pytest.mark.parametrize("name", ["results.csv", "report.md", "report.html"])
def test_the_users_own_file_is_not_written_over(name, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_text("a year's work")
    with pytest.raises(UserError, match=f"{name} is not from a report"):
        write_report([write_sweep(tmp_path / "sweep", {"baseline=none": SCORES})], tmp_path / "mine")
    assert {path.name: path.read_text() for path in (tmp_path / "mine").iterdir()} == {name: "a year's work"}


def test_a_report_replaces_its_own_files_and_keeps_those_that_were_edited(tmp_path):
    def files():
        return {path.name: path.read_text() for path in tmp_path.rglob("[!.]*.*")}

    assert not write_files(tmp_path, {"report.md": "1", "results.csv": "2", "report-figures/1-old.svg": "3"})
    (tmp_path / "report.md").write_text("my remarks")
    (tmp_path / "report-figures" / "1-mine.svg").write_text("my figure")
    (note,) = write_files(tmp_path, {"report.md": "4", "results.csv": "5"})
    assert "kept as report.kept-1.md" in note
    assert files() == {
        "report.md": "4",
        "results.csv": "5",
        "report.kept-1.md": "my remarks",
        "1-mine.svg": "my figure",
    }
