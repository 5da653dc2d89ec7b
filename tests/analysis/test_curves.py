import gc
from xml.etree import ElementTree

import numpy as np
import pytest
from fake_runs import FAILED_EARLY, write_run, write_sweep

from rlnlp.analysis import metrics
from rlnlp.analysis.curves import write_curves
from rlnlp.cli import main
from rlnlp.runs.sweep import SweepFolder

pytestmark = pytest.mark.usefixtures("with_figures")


def drawn(run):
    write_curves(run)
    return (run.path / "curves.svg").read_text()


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_shows_score_losses_reward_and_stages(tmp_path):
    shown = texts(drawn(write_run(tmp_path / "run", [], 90.0, demo=True)))
    assert {"val/accuracy", "supervised", "rl", "reward", "warm_start", "main", "Validation (demo data)"} <= set(shown)
    assert "baseline" not in shown


def test_a_figure_owes_nothing_to_the_one_before(tmp_path):
    high, low = write_run(tmp_path / "high", [], 90.0), write_run(tmp_path / "low", [], 9.0)
    empty = write_run(tmp_path / "empty", [], FAILED_EARLY)
    first = [drawn(run) for run in (high, low, empty)]
    assert [drawn(run) for run in (low, high, empty)] == [first[1], first[0], first[2]]
    assert "80" in texts(first[0]) and "80" not in texts(first[1])
    assert texts(first[2]).count("not logged") == 3


def test_odd_names_and_values_are_drawn_as_they_are(tmp_path):
    run = write_run(tmp_path / "run", [], 90.0)
    run.write_metric_rows(
        [
            {"step": 1, "stage": r"$\oops$", "train/loss/rl": float("nan")},
            {"step": 2, "stage": "<b>\x1b日本", "train/loss/rl": 1.0, "train/reward": None},
        ]
    )
    assert {r"$\oops$", r"<b>\x1b日本"} <= set(texts(drawn(run)))


def test_objects_do_not_pile_up(tmp_path):
    run = write_run(tmp_path / "run", [], 90.0)
    counts = []
    for _ in range(2):
        for _ in range(4):
            write_curves(run)
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 200


def test_long_curves_are_averaged_not_skipped():
    curve = metrics.curve([{"step": step, "loss": step % 2} for step in range(300)], "loss")
    assert curve.y.tolist() == [0.5] * 150
    assert curve.x[[0, -1]].tolist() == [0.5, 298.5]


def test_a_band_ends_with_its_shortest_seed():
    band = metrics.band([metrics.Curve(np.array(x), np.array(y)) for x, y in [([0, 2], [0, 2]), ([1, 5], [3, 7])]])
    assert np.array(band) == pytest.approx(np.array([[1, 2], [2, 3], [1, 2], [3, 4]]))


def gradient_figure(folder, variance):
    sweep = write_sweep(folder / "sweep", {"baseline=none": [90.0, 91.0], "baseline=expected": [92.0, 93.0]})
    measured = {"variance": variance, "noise": variance, "bias": 1.0}
    row = {f"gradient/{kind}/leave_one_out": value for kind, value in measured.items()}
    for job in SweepFolder(sweep).jobs():
        job.folder.write_metric_rows([{"step": 1, "stage": "main"} | row])
    assert main(["report", str(sweep), "--output", str(folder / "report")]) == 0
    (figure,) = (folder / "report").rglob("*gradients*.svg")
    return set(texts(figure.read_text()))


def test_the_gradient_figure_has_a_legend_of_settings(tmp_path):
    assert {"baseline=none", "baseline=expected", "Variance", "Noise", "Bias"} <= gradient_figure(tmp_path, 0.5)


def test_a_stored_bias_is_not_drawn_where_no_two_draws_differed(tmp_path):
    assert {"Variance", "Noise", "Bias"} & gradient_figure(tmp_path, 0.0) == {"Variance"}


def test_metrics_from_a_users_callback_leave_the_figures_as_they_were(tmp_path):
    def figures():
        assert main(["report", str(sweep), "--output", str(tmp_path / "report")]) == 0
        return [drawn(run), *(path.read_text() for path in sorted(tmp_path.glob("report/*/*.svg")))]

    sweep = write_sweep(tmp_path / "sweep", {"baseline=none": [90.0, 91.0]}, diagnostics=True)
    run = SweepFolder(sweep).jobs()[0].folder
    before = figures()
    extras = [
        {"val/mine": 1.0, "lr-AdamW/pg1": 0.1, "": 2},
        {"gradient/mine": 3.0, "gradient/variance": 0, "$<b>日本": float("inf")},
        {"train/reward/note": "text", "train/loss/parts": [1, 2], "val/perplexity": None},
    ]
    rows = run.metric_rows()
    run.write_metric_rows([extra | row for extra, row in zip(extras, rows, strict=False)] + rows[len(extras) :])
    assert len(before) == 5
    assert figures() == before
