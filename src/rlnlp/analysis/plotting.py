"""The style that all figures share, and their conversion to SVG."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from rlnlp.runs.text import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart, with wine in place of its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#333333")
GREY = "#777777"

_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8.5,
    "text.parse_math": False,  # labels come from data, where $ is only a character
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rlnlp",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # with a fixed position, matplotlib need not measure every tick label
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
}


@contextmanager
def paper_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # Text stays text in the SVG, so the viewer's fonts supply what matplotlib's lack.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        warnings.filterwarnings("ignore", message="Matplotlib currently does not support")
        yield


def add_panel(figure: Figure, left: float, bottom: float, width: float, height: float, x_label: str) -> Axes:
    """Add axes at a position given in inches. Automatic layout would take longer than the drawing."""
    across, up = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / up, width / across, height / up))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(FuncFormatter(_tick_label))
    axes.set_xlabel(x_label)
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    axes.yaxis.set_label_coords(0, 0.5)
    return axes


def _tick_label(value: float, _position: int | None) -> str:
    text = f"{value / 1000:g}k" if 10_000 <= abs(value) < 1e7 else f"{value:g}"
    return text.replace("-", "−")


def short_label(text: str, limit: int = 48) -> str:
    """Printable text of at most `limit` characters, shortened in the middle."""
    text = printable(text)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return buffer.getvalue()
