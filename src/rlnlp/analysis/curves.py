"""Draws one run's curves.svg."""

from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlnlp.analysis import metrics
from rlnlp.analysis.plotting import COLOURS, GREY, add_panel, paper_style, short_label, to_svg
from rlnlp.runs.atomic import write_text
from rlnlp.runs.folder import RunFolder


def write_curves(run: RunFolder) -> None:
    """Draw validation score, losses and reward against step, from whatever the run has logged so far."""
    result = run.result() if run.holds_run() else {}
    write_text(run.path / "curves.svg", draw_curves(run.metric_rows(), result))


def draw_curves(rows: metrics.Rows, result: dict[str, Any]) -> str:
    score = metrics.validation_name(result.get("headline") or "", rows)
    panels = {
        "Validation" + (" (demo data)" if result.get("demo") else ""): [score] if score else [],
        "Losses": metrics.names(rows, "train/loss/"),
        "Reward": ["train/reward", "train/baseline", *metrics.names(rows, "train/reward/")],
    }
    stages = metrics.by_stage(rows)
    with paper_style():
        figure = _canvas()
        for axes, (title, names) in zip(figure.axes, panels.items(), strict=True):
            _erase(axes)
            axes.set_title(title)
            _draw(axes, names, [rows] if score in names else list(stages.values()))
            _mark_stages(axes, stages)
        return to_svg(figure)


@cache
def _canvas() -> Figure:
    """The figure that every job of a sweep reuses.

    Axes are slow to create, and only a full garbage collection frees them.
    """
    figure = Figure(figsize=(9.6, 2.9))
    for column in range(3):
        add_panel(figure, 0.55 + 3.15 * column, 0.65, 2.6, 1.9, "step")
    return figure


def _erase(axes: Axes) -> None:
    for artist in [*axes.lines, *axes.texts]:
        artist.remove()
    axes.relim()
    axes.set_ylim(0, 1, auto=True)


def _draw(axes: Axes, names: list[str], segments: list[metrics.Rows]) -> None:
    """Draw each metric with one line for each segment of rows."""
    count = 0
    for name in names:
        colour = COLOURS[count % len(COLOURS)]
        curves = [curve for rows in segments if len((curve := metrics.curve(rows, name)).x)]
        for curve in curves:
            axes.plot(curve.x, curve.y, color=colour, marker="o" if len(curve.x) < 12 else "")
        if curves:
            label = short_label(name.removeprefix("train/").removeprefix("loss/").removeprefix("reward/"), 24)
            axes.text(1, 1.04 - 0.08 * count, label, color=colour, ha="right", transform=axes.transAxes)
            count += 1
    if not count:
        axes.text(0.5, 0.5, "not logged", color=GREY, ha="center", transform=axes.transAxes)


def _mark_stages(axes: Axes, stages: dict[str, metrics.Rows]) -> None:
    """Draw the boundaries between stages, and name the stages under the axis."""
    start = 0
    place = axes.get_xaxis_transform()
    for number, (stage, rows) in enumerate(stages.items()):
        end = rows[-1]["step"]
        if start:
            axes.plot([start, start], [0, 1], color=GREY, linewidth=0.6, linestyle=":", transform=place)
        if len(stages) > 1:
            height = -0.25 - 0.07 * (number % 2)  # or the names of short stages would overlap
            axes.text((start + end) / 2, height, short_label(stage, 20), color=GREY, ha="center", transform=place)
        start = end
    axes.set_xlim(0, 1.02 * max(start, 1))
