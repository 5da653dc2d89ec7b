import csv
import subprocess
import sys

import pytest
from fake_runs import CRASHED, DIVERGED, FAILED_EARLY, KILLED, PENDING, write_run, write_sweep
from scipy import stats

from rlnlp.analysis.report.writing import write_report
from rlnlp.errors import UserError
from rlnlp.runs.folder import RunFolder

LOW = [70.0, 74.0, 78.0, 82.0, 86.0]
HIGH = [72.0, 76.5, 79.5, 84.2, 87.9]
NEAR_LOW = [71.0, 73.0, 78.5, 81.0, 86.2]


@pytest.fixture
def report(tmp_path):
    """The terminal's text and the rows of results.csv."""

    def run(*paths, **options):
        table = write_report(paths, tmp_path / "report", **options).table
        with (tmp_path / "report" / "results.csv").open(newline="") as file:
            return table, list(csv.DictReader(file))

    return run


def column(rows, name):
    return {row["setting"]: row[name] for row in rows}


def test_numbers_match_scipy(tmp_path, report):
    outcomes = {"baseline=none": LOW, "baseline=learned": HIGH, "baseline=expected": NEAR_LOW}
    table, rows = report(write_sweep(tmp_path / "sweep", outcomes))
    row = rows[5]
    mean = stats.ttest_1samp(HIGH, 0).confidence_interval(0.95)
    difference = stats.ttest_rel(HIGH, LOW).confidence_interval(0.975)
    assert [float(row[name]) for name in ("mean_low", "mean_high")] == pytest.approx(mean)
    assert [float(row[name]) for name in ("difference_low", "difference_high")] == pytest.approx(difference)
    assert [float(row["score"]) for row in rows] == LOW + HIGH + NEAR_LOW
    assert "baseline=learned against baseline=none: higher (5 paired seeds)." in table
    assert "baseline=expected against baseline=none: no detectable difference" in table
    assert "also has" not in table
    for text in (table, *((tmp_path / "report" / name).read_text() for name in ("report.md", "report.html"))):
        assert f"[{mean.low:.2f}, {mean.high:.2f}]" in text
        assert f"[{difference.low:+.2f}, {difference.high:+.2f}]" in text


def test_seeds_pair_by_number_not_by_position(tmp_path, report):
    first = write_sweep(tmp_path / "a", {"baseline=none": LOW})
    second = write_sweep(tmp_path / "b", {"baseline=learned": [83.0, 89.0, 10.0]}, first_seed=3)
    third = write_sweep(tmp_path / "c", {"baseline=expected": HIGH}, first_seed=10)
    _, rows = report(first, second, third)
    assert float(column(rows, "difference")["baseline=learned"]) == pytest.approx(2)
    assert column(rows, "verdict")["baseline=expected"] == "no verdict: no seed in common"


@pytest.mark.parametrize(
    ("seeds", "verdict"),
    [(1, "no verdict from one paired seed"), (3, "tentatively lower: a claim needs 5 paired seeds, not 3")],
)
def test_few_seeds_make_no_claim(tmp_path, report, seeds, verdict):
    _, rows = report(write_sweep(tmp_path / "s", {"baseline=none": HIGH[:seeds], "baseline=learned": LOW[:seeds]}))
    assert rows[-1]["verdict"] == verdict


@pytest.mark.parametrize("lost_in", ["baseline=none", "baseline=learned"])
@pytest.mark.parametrize(
    ("outcome", "status"),
    [
        (DIVERGED, "diverged"),
        (CRASHED, "failed"),
        (FAILED_EARLY, "failed"),
        (KILLED, "unfinished"),
        (PENDING, "not started"),
        (float("nan"), "unscored"),
    ],
)
def test_a_seed_without_a_score_withholds_the_verdict(tmp_path, report, outcome, status, lost_in):
    outcomes = {"baseline=none": [60.0, *LOW], "baseline=learned": [62.0, *HIGH]}
    outcomes[lost_in][0] = outcome
    table, rows = report(write_sweep(tmp_path / "sweep", outcomes))
    assert [(row["setting"], row["seed"], row["status"]) for row in rows if not row["score"]] == [
        (lost_in, "0", status)
    ]
    assert rows[-1]["verdict"].startswith(f"no verdict: 1 seed {status}")
    assert rows[-1]["difference_low"] == ""
    assert "5/6" in table and f"seed 0 {status}" in table


def test_each_data_set_is_a_block_with_its_own_reference_and_its_own_failures(tmp_path, report):
    outcomes = {
        "data.tasks=1 baseline=none": LOW,
        "data.tasks=1 baseline=learned": HIGH,
        "data.tasks=2 baseline=none": HIGH,
        "data.tasks=2 baseline=learned": LOW,
        "data.tasks=2 baseline=expected": [FAILED_EARLY] * 2,
        "data.tasks=2 baseline=self_critical": [DIVERGED] * 2,
        "data.tasks=3 baseline=none": [PENDING, CRASHED | {"demo": True}],
    }
    table, rows = report(write_sweep(tmp_path / "sweep", outcomes))
    verdicts = {(row["block"], row["override:baseline"]): row["verdict"] for row in rows}
    assert verdicts == {
        ("1", "none"): "",
        ("1", "learned"): "higher (5 paired seeds)",
        ("2", "none"): "",
        ("2", "learned"): "lower (5 paired seeds)",
        ("2", "expected"): "no verdict: 2 seeds failed here",
        ("2", "self_critical"): "no verdict: 2 seeds diverged here",
        ("3", "none"): "",
    }
    assert "babi data.tasks=2: test/accuracy" in table and "4 comparisons" in table


@pytest.mark.parametrize(
    "change",
    [{"scorer": {"name": "accuracy", "stem": True}}, {"data": {"test": "other"}}, {"task": "other"}, {"demo": True}],
)
def test_scores_made_differently_are_not_pooled_or_compared(tmp_path, report, change):
    first = write_sweep(tmp_path / "a", {"baseline=none": LOW})
    table, rows = report(first, write_sweep(tmp_path / "b", {"baseline=none": HIGH}, first_seed=5, **change))
    assert {(row["block"], row["seeds"], row["verdict"]) for row in rows} == {("1", "5", ""), ("2", "5", "")}
    assert ("(demo data)" in table) == ("demo" in change)


def test_resolved_settings_separate_runs_whose_overrides_agree(tmp_path, report):
    first = write_sweep(tmp_path / "a", {"baseline=none": LOW})
    _, rows = report(first, write_sweep(tmp_path / "b", {"baseline=none": HIGH}, samples=8))
    assert list(column(rows, "seeds")) == ["stages.main.estimator.samples=4", "stages.main.estimator.samples=8"]


def with_config(run, **changes):
    run.write_config(run.config() | changes)
    return run.path


def test_a_key_that_was_not_typed_shows_what_it_resolved_to(tmp_path, report):
    def run(name, objective, *typed):
        main = {"objective": {"name": objective}, "reward": {"weights": {"f1": 1.0}}}
        stages = {"warm_start": {"objective": {"name": "supervised"}, "reward": None}, "main": main}
        return with_config(write_run(tmp_path / name, list(typed), 70.0), stages=stages)

    typed, left = run("a", "rl", "objective=rl", "reward=f1", "size=small"), run("b", "mixed")
    table, rows = report(typed, left, reference="objective=mixed")
    label = "objective=(mixed) reward=(f1) size=(not typed)"
    assert column(rows, "reference") == {"objective=rl reward=f1 size=small": label, label: ""}
    assert "also has" not in table


def test_a_setting_that_the_data_decided_counts_as_its_value(tmp_path, report):
    def run(seed, outcome, limit, **result):
        return with_config(write_run(tmp_path / str(seed), [f"seed={seed}"], outcome, **result), model={"limit": limit})

    _, rows = report(run(0, 70.0, 30), run(1, 71.0, None, chosen={"limit": 30}), run(2, CRASHED, None))
    assert [row["setting"] for row in rows] == ["defaults"] * 3
    _, rows = report(tmp_path / "0", run(3, 72.0, None, chosen={"limit": 100}))
    assert [row["setting"] for row in rows] == ["model.limit=30", "model.limit=100"]


def test_changed_training_data_is_another_setting(tmp_path, report):
    first = write_sweep(tmp_path / "a", {"baseline=none": LOW}, data={"train": "old", "test": "same"})
    second = write_sweep(tmp_path / "b", {"baseline=none": HIGH}, data={"train": "new", "test": "same"})
    assert "train data=new against train data=old: higher" in report(first, second)[0]


def test_other_differences_are_listed(tmp_path, report):
    first = write_sweep(tmp_path / "a", {"baseline=none": LOW}, samples=1, commit="abc")
    table, _ = report(first, write_sweep(tmp_path / "b", {"baseline=leave_one_out": HIGH}, commit="def"))
    assert "baseline=none also has stages.main.estimator.samples=1\n" in table
    assert "baseline=leave_one_out also has stages.main.estimator.samples=4\n" in table
    assert "2 different commits" in table


def test_runtime_is_ignored_and_a_seed_counts_once(tmp_path, report):
    first = write_sweep(tmp_path / "a", {"baseline=none": [1.0, CRASHED, 3.0]})
    second = write_sweep(tmp_path / "b", {"baseline=none logger=wandb": [9.0, 2.0, DIVERGED, 4.0]}, runtime={"x": 1})
    table, rows = report(first, second, first, first / "0")
    assert [row["score"] or row["status"] for row in rows] == ["1.0", "2.0", "diverged", "4.0"]
    assert str(second / "0") in table and str(first / "0") not in table and "logger" not in table


def test_a_reference_is_matched_on_the_other_swept_keys(tmp_path, report):
    labels = [f"model={model} baseline={name}" for model in ("rnn", "lstm") for name in ("learned", "none")]
    sweep = write_sweep(tmp_path / "sweep", dict.fromkeys(labels, LOW))
    for reference in ("baseline=none", "stages.main.baseline.name=none"):
        _, rows = report(sweep, reference=reference)
        assert list(column(rows, "reference").values()) == [labels[1], "", labels[3], ""]
    _, rows = report(sweep, reference="baseline=none model=lstm")
    assert list(column(rows, "reference").values()) == [labels[3]] * 3 + [""]


def test_another_metric_goes_by_its_own_split(tmp_path, report):
    first = write_run(tmp_path / "a", ["seed=0"], 80.0, data={"validation": "v1", "test": "t"})
    second = write_run(tmp_path / "b", ["seed=1"], 90.0, data={"validation": "v2", "test": "t"})
    _, rows = report(first.path, second.path, metric="val/accuracy")
    assert [(row["block"], row["score"]) for row in rows] == [("1", "79.0"), ("2", "89.0")]


def test_no_spread_and_two_modes_are_pointed_out(tmp_path, report):
    outcomes = {"baseline=none": [100.0] * 5, "baseline=learned": [50.0, 99.0, 98.0, 52.0, 100.0]}
    table, rows = report(write_sweep(tmp_path / "sweep", outcomes))
    assert rows[0]["mean_low"] == "" and "all 5 seeds scored the same" in table
    assert "2 near 51.00 and 3 near 99.00" in table
    assert "up to 45% of runs" in " ".join(table.split())


def test_mistakes_are_explained(tmp_path, report):
    sweep = write_sweep(tmp_path / "sweep", {"baseline=none": [1.0], "baseline=learned": [2.0]})
    with pytest.raises(UserError, match="baseline=none; baseline=learned"):
        report(sweep, reference="baseline=nnoe")
    with pytest.raises(UserError, match="must look like"):
        report(sweep, reference="none")
    with pytest.raises(UserError, match="Choose from: test/accuracy"):
        report(sweep, metric="accuracy")
    with pytest.raises(UserError, match="neither a sweep folder nor a run folder"):
        report(tmp_path)
    with pytest.raises(UserError, match="Could not write"):
        write_report([sweep], sweep / "sweep.json")
    RunFolder(sweep / "0").update_result(format=99)
    assert "has format 99" in report(sweep)[0]
    with pytest.raises(UserError, match="format 99"):
        report(sweep / "0")


@pytest.mark.lazy_imports
def test_reports_load_no_training_library():
    heavy = "{'torch', 'hydra', 'pytorch_lightning', 'wandb', 'matplotlib.pyplot'}"
    code = f"import sys, rlnlp.analysis.report.writing, rlnlp.analysis.curves; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
