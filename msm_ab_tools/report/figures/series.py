"""The points, bars, bands and lines in a panel of levels, and their legend."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.report.figures.arrangement import FigureArrangement
from msm_ab_tools.report.labels import wrap_label
from msm_ab_tools.report.notes import list_caveats

# Okabe and Ito's palette, then some of Tol's. Markers differ too, so colour is not the only cue.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#117733", "#888888"),
)
_MARKERS = "os^Dv<>P"
_DASHES = ("-", "--", ":", "-.", (0, (8, 2)))
_GREY = "0.35"
_MOST_BANDS = 3
_MOST_TICKS = 7
_LEGEND_WIDTH = 32


class XAxis:
    """An x axis that has numeric values first, and then named ones, such as runs or the checkpoint
    `final`.

    It is logarithmic if most numbers would crowd at its low end, as learning rates do.
    """

    def __init__(self, values: Collection[Tag]) -> None:
        numbers = sorted(value for value in values if not isinstance(value, str))
        self._is_log = len(numbers) > 2 and numbers[0] > 0 and 3 * np.median(numbers) < numbers[-1]
        places = np.log(numbers) if self._is_log else np.array(numbers)
        self._least_gap = min(np.diff(places), default=1)
        self._span = np.ptp(places) if numbers else 0
        self._places: dict[Tag, float] = dict(zip(numbers, places, strict=True))
        stride = max(self._least_gap, self._span / 4)
        for name in (value for value in values if isinstance(value, str)):
            self._places[name] = max(self._places.values(), default=-1) + stride

    def find_x_coordinate(self, value: Tag, offset_in_gaps: float = 0) -> float:
        """Returns the value's x coordinate.

        `offset_in_gaps` shifts it by that share of the smallest gap between two values.
        """
        place = self._places[value] + offset_in_gaps * self._least_gap
        return float(np.exp(place) if self._is_log else place)

    def set_ticks(self, axes: Axes) -> None:
        """Puts a labelled tick at each x value, except where it would crowd the previous tick."""
        ticks: list[Tag] = []
        for value, place in self._places.items():
            if not ticks or place - self._places[ticks[-1]] >= self._span / _MOST_TICKS:
                ticks.append(value)
        axes.set_xscale("log" if self._is_log else "linear")
        axes.minorticks_off()
        axes.set_xticks(list(map(self.find_x_coordinate, ticks)), list(map(str, ticks)))


class LevelSeriesDrawer:
    """Draws the runs' levels in each panel of a figure.

    A point is hollow if its level has a caveat.
    """

    def __init__(self, arrangement: FigureArrangement) -> None:
        self._arrangement = arrangement
        spots = arrangement.points.values()
        self.x_values = list(dict.fromkeys(spot.x for spot in spots))
        self.x_axis = XAxis(self.x_values)
        self._lines = list(dict.fromkeys(spot.line for spot in spots))
        self._base_lines = list(dict.fromkeys(s.line for s in arrangement.base_lines.values()))
        self._series = sorted(
            dict.fromkeys((spot.colour, spot.line) for spot in spots),
            key=lambda series: arrangement.colours.index(series[0]),
        )
        # Many confidence bands would hide one another, so with many curves each point gets an error
        # bar instead, shifted a little sideways.
        self.has_bands = arrangement.is_curve and len(self._series) <= _MOST_BANDS
        share_of_gap = 0.35 if arrangement.is_curve else 0.7
        self._spacing = 0 if self.has_bands else share_of_gap / max(3, len(self._series))

    def draw(self, axes: Axes, entries: Sequence[Entry]) -> None:
        _, is_curve, points, base_lines, *_ = self._arrangement

        def make_curve_grouping_key(entry: Entry) -> tuple[str, str, Tag | None]:
            # A checkpoint with a name, such as `best`, has no known step, so it is not joined to
            # its curve.
            x, colour, line = points[entry.run]
            return colour, line, x if is_curve and isinstance(x, str) else None

        at_run = {entry.run: entry for entry in entries}
        strokes = group_by(
            (at_run[run] for run in points if run in at_run), make_curve_grouping_key
        )
        for (colour, line, _), stroke in strokes.items():
            self._draw_curve_with_intervals(axes, colour, line, stroke)
        for entry in entries:
            if spot := base_lines.get(entry.run):
                style = self._choose_base_model_style(spot.colour, spot.line)
                axes.axhline(entry.p_keyed, label=entry.run, **style)

    def _draw_curve_with_intervals(
        self, axes: Axes, colour_label: str, dash_label: str, entries: list[Entry]
    ) -> None:
        style, label = (
            self._choose_series_style(colour_label, dash_label),
            f"{colour_label} {dash_label}".strip(),
        )
        turn = self._series.index((colour_label, dash_label)) - (len(self._series) - 1) / 2
        values = [self._arrangement.points[entry.run].x for entry in entries]
        xs = np.array(
            [self.x_axis.find_x_coordinate(value, turn * self._spacing) for value in values]
        )
        levels = np.array([entry.p_keyed for entry in entries])
        low, high = np.array([(entry.ci_low, entry.ci_high) for entry in entries], dtype=float).T
        ink = style["color"]
        if self.has_bands and len(xs) > 1:
            axes.fill_between(xs, low, high, color=ink, alpha=0.13, linewidth=0, gid=label)
        else:
            axes.vlines(xs, low, high, color=ink, gid=label)
        axes.plot(xs, levels, label=label, **style)
        hollow = [bool(list_caveats(entry)) for entry in entries]
        axes.plot(xs[hollow], levels[hollow], style["marker"], color=ink, markerfacecolor="white")
        for value, entry in zip(values, entries, strict=True):
            beside = self.x_axis.find_x_coordinate(value, (turn + 0.4) * self._spacing)
            for level in entry.seed_levels.values():
                axes.plot(beside, level, ".", color=ink, markersize=2.5, label=f"{label} seeds")

    def make_legend_handles(self) -> dict[str, Line2D]:
        """Returns a legend handle for each colour, each dash pattern and each base model, by
        its label.
        """
        colours = self._arrangement.colours
        # If there are several dash patterns, each has its own marker. A marker then says nothing
        # about colour, so the legend's entries for colours show none.
        plain: dict[str, Any] = {"marker": ""} if self._lines[1:] else {}
        keys = {
            colour: self._choose_series_style(colour, self._lines[0]) | plain for colour in colours
        }
        for line in filter(None, self._lines):
            keys[line] = self._choose_series_style(colours[0], line) | {"color": _GREY}
        keys |= {line: self._choose_base_model_style("", line) for line in self._base_lines}
        return {
            wrap_label(label.removeprefix("@"), _LEGEND_WIDTH): Line2D([], [], **style)
            for label, style in keys.items()
        }

    def _choose_series_style(self, colour_label: str, dash_label: str) -> dict[str, Any]:
        colour_number = self._arrangement.colours.index(colour_label)
        line_number = self._lines.index(dash_label)
        shape = line_number if len(self._lines) > 1 else colour_number
        return {
            "color": _COLOURS[colour_number],
            "marker": _MARKERS[shape % len(_MARKERS)],
            "linestyle": _DASHES[line_number % len(_DASHES)] if self._arrangement.is_curve else "",
        }

    def _choose_base_model_style(self, colour_label: str, dash_label: str) -> dict[str, Any]:
        inks = dict(zip(self._arrangement.colours, _COLOURS, strict=False))
        dashes = _DASHES[1 + self._base_lines.index(dash_label)]
        return {"color": inks.get(colour_label, _GREY), "linestyle": dashes}
