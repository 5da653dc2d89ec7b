"""Draws the report's figures for one block."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from rlnlp.analysis import metrics
from rlnlp.analysis.plotting import COLOURS, GREY, add_panel, paper_style, short_label, to_svg
from rlnlp.analysis.records import Run
from rlnlp.analysis.report.summary import Comparisons
from rlnlp.analysis.statistics.grouping import Block, Setting
from rlnlp.analysis.statistics.intervals import Estimate
from rlnlp.runs.scores import with_reading

_WIDTH = 8.4  # inches
_INCHES_PER_CHARACTER = 0.062
_NO_SCORE = Estimate(-math.inf, None, 0)
_TRAINING = {
    "train/reward": "Reward",
    "train/advantage": "Advantage",
    "train/entropy": "Entropy",
    "train/zero_advantage": "Share with zero advantage",
    "train/tied_rewards": "Share with tied rewards",
    "train/clipped": "Share of steps clipped",
    "train/prefix": "Tokens trained with cross-entropy",
}
_GRADIENT = {"gradient/variance/": "Variance", "gradient/noise/": "Noise", "gradient/bias/": "Bias"}
_BANDS = (
    "Lines are means and bands run from the lowest to the highest finished seed. Faint lines continue seeds that ran"
    " longer than the others; dotted lines that end in a cross are seeds that did not finish."
)


@dataclass(frozen=True)
class Plot:
    """A finished figure and its caption."""

    name: str
    svg: str
    caption: str


class Panel(NamedTuple):
    """One metric, plotted against steps or seconds."""

    title: str
    metric: str
    against: str = "step"


class _Legend:
    """Names the setting that each colour stands for, in a strip of `height` inches under a figure."""

    def __init__(self, colours: Mapping[Setting, str]) -> None:
        self._colours = list(colours.values())
        self._labels = [short_label(setting.label, 100) for setting in colours]
        self._columns = max(1, min(4, int(_WIDTH / (0.55 + _INCHES_PER_CHARACTER * max(map(len, self._labels))))))
        self.height = 0.2 * math.ceil(len(colours) / self._columns) + 0.1

    def draw(self, figure: Figure, **style: Any) -> None:
        handles = [Line2D([], [], color=colour, **style) for colour in self._colours]
        figure.legend(handles, self._labels, loc="lower center", ncols=self._columns)


def featured(block: Block, comparisons: Comparisons) -> list[Setting]:
    """The settings whose curves are drawn.

    If there are more settings than colours, these are the first reference and those with the highest means.
    """
    reference = next(setting for setting in block.settings if setting not in comparisons)
    ranked = sorted(block.settings, key=lambda each: (each is not reference, -(each.estimate or _NO_SCORE).mean))
    return [setting for setting in block.settings if setting in ranked[: len(COLOURS)]]


def draw_block(block: Block, comparisons: Comparisons) -> list[Plot]:
    colours = dict(zip(featured(block, comparisons), COLOURS, strict=False))
    rows = {run: run.logged_metrics() for setting in colours for run in setting.runs}
    every_row = [row for each in rows.values() for row in each]
    score = metrics.validation_name(block.scoring.metric, every_row)
    logged = metrics.names(every_row, "train/")
    demo = " (demo data)" if block.scoring.demo else ""
    subset = " Only the reference and the highest means are drawn." if len(colours) < len(block.settings) else ""
    plots = []
    with paper_style():
        if any(setting.scores for setting in block.settings):
            plots.append(_scores(block, comparisons, colours, block.scoring.metric + demo))
        if score:
            # Dialogue's supervised stages measure only perplexity, so that is drawn as well as the score.
            shown = dict.fromkeys([score, *metrics.names(every_row, "val/perplexity")])
            svg = _curves(
                [Panel(with_reading(name) + demo, name, x) for name in shown for x in ("step", "seconds")],
                colours,
                rows,
            )
            plots.append(Plot("learning", svg, f"Validation score by step and by wall time. {_BANDS}{subset}"))
        titles = _TRAINING | {
            name: f"Reward: {name.split('/', 2)[2]}" for name in metrics.names(every_row, "train/reward/")
        }
        if panels := [Panel(title + demo, name) for name, title in titles.items() if name in logged]:
            caption = f"The policy during training, with lines and bands as for the validation score.{subset}"
            plots.append(Plot("training", _curves(panels, colours, rows), caption))
        if any(metrics.names(every_row, prefix) for prefix in _GRADIENT):
            plots.append(_gradients(colours, rows, demo))
    return plots


def _label_rows(axes: Axes, labels: Sequence[str]) -> None:
    """Label the rows with plain text, which is much faster to draw than ticks."""
    axes.set_yticks([])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    for row, label in enumerate(labels):
        if label:
            axes.text(-0.04, row, label, ha="right", va="center", transform=axes.get_yaxis_transform())


def _row_figure(labels: Sequence[str], x_labels: Sequence[str], legend_height: float = 0.0) -> Figure:
    lines = [label.split("\n") for label in labels]
    height = (0.15 + 0.15 * max(map(len, lines))) * len(labels) + 0.1
    figure = Figure(figsize=(_WIDTH, height + 0.8 + legend_height))
    left = 0.3 + _INCHES_PER_CHARACTER * max(len(line) for each in lines for line in each)
    width = (_WIDTH - left + 0.15) / len(x_labels)
    for column, x_label in enumerate(x_labels):
        axes = add_panel(figure, left + column * width, 0.5 + legend_height, width - 0.4, height, x_label)
        _label_rows(axes, [label if column == 0 else "" for label in labels])
    return figure


def _draw_estimate(axes: Axes, row: float, estimate: Estimate, colour: str, filled: bool) -> None:
    if estimate.interval:
        axes.plot(estimate.interval, [row, row], color=colour, linewidth=1.5)
    axes.plot(estimate.mean, row, "o", color=colour, markersize=5.5, markerfacecolor=colour if filled else "white")


def _scores(block: Block, comparisons: Comparisons, colours: Mapping[Setting, str], metric: str) -> Plot:
    compared = any(comparisons[each].difference for each in block.settings if each in comparisons)
    labels = [
        textwrap.fill(short_label(each.label, 130), 44) + (" *" if each.missing else "") for each in block.settings
    ]
    figure = _row_figure(labels, [short_label(metric), "difference from the reference"][: 1 + compared])
    left, right = figure.axes[0], figure.axes[-1]
    for row, setting in enumerate(block.settings):
        colour, scores = colours.get(setting, GREY), list(setting.scores.values())
        left.plot(scores, [row - 0.27] * len(scores), "|", color=colour, markersize=5, markeredgewidth=0.9)
        if estimate := setting.estimate:
            _draw_estimate(left, row, estimate, colour, filled=True)
        if (comparison := comparisons.get(setting)) and comparison.difference:
            _draw_estimate(right, row, comparison.difference, colour, filled=comparison.firm)
    caption = "Each seed's score (ticks), and the mean with its 95% interval."
    if compared:
        right.axvline(0, color=GREY, linewidth=0.6, zorder=0)
        caption += " Right: paired differences with corrected intervals, filled only where the report makes a claim."
    if any(setting.missing for setting in block.settings):
        caption += " * Some seeds have no score."
    return Plot("scores", to_svg(figure), caption)


def _curves(panels: Sequence[Panel], colours: Mapping[Setting, str], rows: Mapping[Run, metrics.Rows]) -> str:
    legend = _Legend(colours)
    height = 2.1 if len(panels) <= 2 else 1.45
    lines = math.ceil(len(panels) / 2)
    figure = Figure(figsize=(_WIDTH, lines * (height + 0.8) + legend.height))
    for index, panel in enumerate(panels):
        bottom = legend.height + 0.5 + (lines - 1 - index // 2) * (height + 0.8)
        axes = add_panel(figure, 0.6 + 4.15 * (index % 2), bottom, 3.45, height, panel.against)
        axes.set_title(short_label(panel.title))
        for setting, colour in colours.items():
            _draw_setting(axes, panel, {run: rows[run] for run in setting.runs}, colour)
    legend.draw(figure, linewidth=2)
    return to_svg(figure)


def _draw_setting(axes: Axes, panel: Panel, rows: Mapping[Run, metrics.Rows], colour: str) -> None:
    segments: dict[str, list[metrics.Curve]] = {}
    for run, each in rows.items():
        if not run.finished:
            if len((curve := metrics.curve(each, panel.metric, panel.against)).x):
                axes.plot(*curve, ":x", color=colour, linewidth=0.9, markevery=[-1], markersize=5)
            continue
        # A line across two stages would show rewards for a supervised stage in between.
        for stage, part in (metrics.by_stage(each) if panel.metric.startswith("train/") else {"": each}).items():
            if len((curve := metrics.curve(part, panel.metric, panel.against)).x):
                segments.setdefault(stage, []).append(curve)
    for curves in segments.values():
        _draw_band(axes, curves, colour)


def _draw_band(axes: Axes, curves: Sequence[metrics.Curve], colour: str) -> None:
    band = metrics.band(curves)
    if len(band.x):
        axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(band.x, band.mean, color=colour, marker="o" if len(band.x) == 1 else "")
    for curve in curves:
        if not len(band.x):
            axes.plot(*curve, ".-", color=colour, linewidth=0.6)
        elif curve.x[-1] > band.x[-1]:
            x = np.append(band.x[-1], curve.x[curve.x > band.x[-1]])
            axes.plot(x, np.interp(x, *curve), color=colour, linewidth=0.6, alpha=0.45)


def _gradients(colours: Mapping[Setting, str], rows: Mapping[Run, metrics.Rows], demo: str) -> Plot:
    rows = {run: [_measurable(row) for row in each] for run, each in rows.items()}
    every_row = [row for each in rows.values() for row in each]
    names = [name for prefix in _GRADIENT for name in metrics.names(every_row, prefix)]
    prefixes = [prefix for prefix in _GRADIENT if any(name.startswith(prefix) for name in names)]
    baselines = list(dict.fromkeys(name.split("/", 2)[-1] for name in names))
    legend, titles = _Legend(colours), [_GRADIENT[each] + demo for each in prefixes]
    figure = _row_figure([short_label(name) for name in baselines], titles, legend.height)
    legend.draw(figure, marker="o", linestyle="")
    for axes, prefix in zip(figure.axes, prefixes, strict=True):
        for index, (setting, colour) in enumerate(colours.items()):
            offset = 0.6 * ((index + 0.5) / len(colours) - 0.5)
            points = [
                (np.median(values), row + offset)
                for row, baseline in enumerate(baselines)
                for run in setting.runs
                if len(values := metrics.curve(rows[run], prefix + baseline).y)
            ]
            axes.plot([x for x, _ in points], [y for _, y in points], "o", color=colour, markersize=2.5, alpha=0.8)
        if prefix != "gradient/bias/":  # a bias of zero is the result to look for
            _log_scale_if_wide(axes)
    caption = (
        "Each baseline's gradient on a fixed batch: one dot per run, the median of its measurements, coloured by"
        " the setting that trained the model. Noise is the variance over the exact gradient's squared norm, and bias"
        " is relative to that gradient's norm. Both are left out where that gradient is too small to measure against."
        " A logarithmic axis leaves out exact zeros."
    )
    return Plot("gradients", to_svg(figure), caption)


def _measurable(row: dict[str, Any]) -> dict[str, Any]:
    """Drop noise and bias where the variance is zero. Format 1 logged them even if all the samples were equal."""
    if all(value != 0 for name, value in row.items() if name.startswith("gradient/variance/")):
        return row
    return {name: value for name, value in row.items() if not name.startswith(("gradient/noise/", "gradient/bias/"))}


def _log_scale_if_wide(axes: Axes) -> None:
    if axes.dataLim.x1 > 100 * axes.dataLim.minposx:
        axes.set_xscale("log", nonpositive="mask")
        axes.locator_params(axis="x", numticks=4)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_locator(NullLocator())
