"""The report's plots: one battery to a figure, so that each is readable on a phone."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from msm_ab_tools.findings import printable

# Okabe and Ito's palette, with a marker for each so that colour is never the only cue.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>"
_DIVERGING = "PuOr"
_WIDTH = 5.6
_LABEL_CHARACTERS = 34
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "text.parse_math": False,  # a $ in a label is a $
    "text.usetex": False,
    "svg.hashsalt": "msm-ab",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class Point(NamedTuple):
    label: str
    value: float
    low: float | None = None
    high: float | None = None
    style: int = 0


@contextmanager
def figure_style() -> Iterator[None]:
    """Make and save figures inside this block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def save(figure: Figure, file_type: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_type, dpi=200, metadata=_WITHOUT_DATE[file_type])
    return buffer.getvalue()


def interval_plot(
    title: str, points: Sequence[Point], axis: str, ends: tuple[str, str], reference: float
) -> Figure:
    """Points with intervals around a reference line. `ends` names the left and right directions."""
    labels = [_wrapped(point.label) for point in points]
    tallest = max(label.count("\n") + 1 for label in labels)
    figure, axes = _new_figure(title, 1.3 + len(points) * (0.12 + 0.15 * tallest))
    axes.axvline(reference, color="0.55", linewidth=0.8, linestyle="--")
    for row, point in enumerate(points):
        style = point.style % len(_COLOURS)
        if point.low is not None and point.high is not None:
            axes.plot([point.low, point.high], [row, row], color=_COLOURS[style], linewidth=1.6)
        axes.plot(point.value, row, _MARKERS[style], color=_COLOURS[style], markersize=5)
    axes.set_yticks(range(len(points)), labels)
    axes.set_ylim(len(points) - 0.5, -0.5)
    # Centred, so that each direction's name lies on its own side of the reference line.
    reach = max(abs(limit - reference) for limit in axes.get_xlim())
    axes.set_xlim(reference - reach, reference + reach)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", color="0.92")
    axes.set_xlabel(_axis_label(ends, axis))
    return figure


def heat_map(
    title: str,
    values: "np.ndarray",
    rows: Sequence[str],
    columns: Sequence[str],
    poles: tuple[str, str],
    reach: float,
) -> Figure:
    """P(keyed), on a colour scale from 0.5 - reach to 0.5 + reach. `poles` is (other, keyed)."""
    labels = [_wrapped(row, 24) for row in rows]
    tallest = max(label.count("\n") + 1 for label in labels)
    figure, axes = _new_figure(title, 2.3 + len(rows) * (0.14 + 0.14 * tallest))
    image = axes.imshow(values, cmap=_DIVERGING, vmin=0.5 - reach, vmax=0.5 + reach, aspect="auto")
    headers = [_wrapped(column, 24) for column in columns]
    axes.set_xticks(range(len(columns)), headers, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), labels)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value) and len(columns) <= 12:
            ink = "white" if abs(value - 0.5) > 0.6 * reach else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, fontsize=7)
    bar = figure.colorbar(image, ax=axes, location="bottom", shrink=0.8, aspect=35)
    bar.ax.locator_params(nbins=5)
    bar.set_label(_axis_label(poles, "P(keyed)"))
    return figure


def _axis_label(ends: tuple[str, str], quantity: str) -> str:
    return printable(f"← {ends[0]}      {ends[1]} →") + f"\n{quantity}"


def _new_figure(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle(_wrapped(title, 64), fontsize=10, fontweight="bold")
    return figure, figure.subplots()


def _wrapped(label: str, width: int = _LABEL_CHARACTERS) -> str:
    lines = (textwrap.wrap(printable(line), width, max_lines=3) for line in label.split("\n"))
    return "\n".join(line for wrapped in lines for line in wrapped)
