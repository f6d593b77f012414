"""P(keyed) in a panel for each battery: points side by side, or curves over a numeric tag."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from msm_ab_tools.analysis.cautions import BY_POSITION
from msm_ab_tools.analysis.columns import batteries_in
from msm_ab_tools.analysis.levels.leaderboard import Entry, Leaderboard
from msm_ab_tools.core.findings import listing
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.report.figures.arrangement import ADAPTER, ARM, Arrangement, arrange
from msm_ab_tools.report.figures.labels import shortened, size_of, wrapped
from msm_ab_tools.report.figures.paper import (
    CHARACTER,
    LINE,
    PAGE_WIDTH,
    PaperFigure,
    as_sentence,
    direction_label,
    figure_style,
)
from msm_ab_tools.report.figures.series import Series
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.report.tables.overview import sample_size
from msm_ab_tools.report.tables.signs import interval_of
from msm_ab_tools.report.titled import titled_board
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.titles import Titles

WHOLE_RANGE = (0.0, 1.0)
_PANEL_HEIGHT = 1.9
_NARROWEST_PANEL = 1.65
_BESIDE_PANEL = 0.65
_ROOM_FOR_TWO_LINES = 0.4
_LABEL_LIMIT = 33
_SLANT = 40
_MOST_ROWS_SHARING_LABELS = 2


@figure_style()
def level_figure(
    board: Leaderboard,
    study: Study,
    x: str | None = None,
    hue: str | None = None,
    zoom: tuple[float, float] = WHOLE_RANGE,
) -> PaperFigure:
    """Draw a panel for each battery. The figure is wider than a page only if one panel needs it."""
    board, titles = titled_board(board, study), Titles.of(study)
    arms, baseline = list(map(titles.arm, study.arms)), titles.arm(BASELINE_ARM)
    arrangement = arrange(board, arms, baseline, x, hue)
    entries = [entry for entry in board.entries if entry.run in arrangement.places]
    batteries = batteries_in(entries)
    marked, marks = _marked(entries)
    series = Series(arrangement, marked)
    omissions = list(arrangement.omissions)
    if outside := [e.run for e in entries if not zoom[0] <= e.p_keyed <= zoom[1]]:
        omissions.append(f"outside the zoom: {listing(list(dict.fromkeys(outside)), 3)}")

    slot = max(0.2, 0.1 + 0.075 * series.most_in_a_slot)
    needed = max(_NARROWEST_PANEL, slot * len(series.slots)) + _BESIDE_PANEL
    rows = math.ceil(len(batteries) / max(1, int(PAGE_WIDTH / needed)))
    columns = math.ceil(len(batteries) / rows)
    roomy = max(2.7, 0.7 * len(series.slots)) + _BESIDE_PANEL
    width = max(needed, min(PAGE_WIDTH, columns * roomy))
    ticks, slant, below = _ticks(series.slots, width / columns - _BESIDE_PANEL)
    handles = series.legend()
    legend_columns, legend_height = _legend_size(handles, width)
    notes = [*_notes(entries, arrangement, series, zoom), *marks, *map(as_sentence, omissions)]
    labels_all = rows > _MOST_ROWS_SHARING_LABELS
    height = rows * (_PANEL_HEIGHT + 0.4) + below * (rows if labels_all else 1) + legend_height
    figure = PaperFigure(width, height, notes)
    grid = figure.add_gridspec(rows, columns)
    for place, battery in enumerate(batteries):
        axes = figure.add_subplot(grid[divmod(place, columns)])
        panel = [entry for entry in entries if entry.battery == battery]
        _frame(axes, panel[0], zoom, width / columns)
        series.draw(axes, panel)
        is_labelled = labels_all or place + columns >= len(batteries)
        if not arrangement.is_curve:
            axes.set_xticks(range(len(ticks)), ticks if is_labelled else [""] * len(ticks))
            for label in axes.get_xticklabels() if slant else ():
                label.set(rotation=slant, ha="right", rotation_mode="anchor")
        if is_labelled and arrangement.x != ADAPTER:
            axes.set_xlabel(arrangement.x)
    if handles:
        labels = [str(handle.get_label()) for handle in handles]
        figure.legend(handles, labels, loc="outside upper center", ncols=legend_columns)
    return figure.finished(omissions)


def _frame(axes: Axes, entry: Entry, zoom: tuple[float, float], width: float) -> None:
    role = f"\n({KINDS[entry.kind].singular})" * (entry.kind != "axis")
    axes.set_title(wrapped(entry.battery, int(width / CHARACTER) - 8) + role)
    poles = shortened([entry.other_pole, entry.keyed_pole], 26)
    direction = direction_label(poles[entry.other_pole], poles[entry.keyed_pole], _PANEL_HEIGHT)
    axes.set_ylabel(f"P(keyed)\n{direction}", linespacing=1.5)
    axes.axhline(0.5, color="0.75", linewidth=0.6, zorder=0.6)
    if zoom == WHOLE_RANGE:
        axes.set_yticks(np.linspace(0, 1, 5))
    axes.set_ylim(*zoom)
    axes.grid(axis="y", color="0.93", linewidth=0.6)
    axes.set_axisbelow(True)


def _ticks(slots: Sequence[str], width: float) -> tuple[list[str], int, float]:
    """The slots' labels, their slant, and the inches that they need below a panel."""
    if not slots:
        return [], 0, 3 * LINE
    labels = list(shortened(slots, _LABEL_LIMIT).values())
    room = int(width / len(slots) / CHARACTER) - 1
    level = [wrapped(label, room) for label in labels]
    characters, lines = size_of(level)
    if characters <= room and lines <= 3:
        return level, 0, (lines + 1) * LINE
    if width / len(slots) >= _ROOM_FOR_TWO_LINES:
        labels = [wrapped(label, _LABEL_LIMIT * 2 // 3) for label in labels]
    length = size_of(labels)[0] * CHARACTER
    # A long label would slant out of its panel.
    slant = _SLANT if length < 1.6 else 90
    return labels, slant, length * math.sin(math.radians(slant)) + LINE


def _legend_size(handles: Sequence[Line2D], width: float) -> tuple[int, float]:
    """The legend's number of columns, and its height in inches."""
    if not handles:
        return 0, 0
    characters, lines = size_of(str(handle.get_label()) for handle in handles)
    rows = math.ceil(len(handles) / max(1, int(width / (characters * CHARACTER + 0.5))))
    return math.ceil(len(handles) / rows), rows * (lines * LINE + 0.05) + 0.1


def _marked(entries: Sequence[Entry]) -> tuple[set[tuple[str, str]], list[str]]:
    """The points to draw hollow, by run and battery, and the notes that explain the marks.

    A point is hollow if it has a mark that some other point lacks.
    """
    marks = {(e.run, e.battery): {*e.marks, *{BY_POSITION} & {*e.cautions}} for e in entries}
    shared = set.intersection(*marks.values())
    others = set.union(*marks.values()) - shared
    notes = [
        sample_size(entries, f"{' and '.join(sorted({entry.battery_set for entry in entries}))} "),
        f"All are marked {', '.join(sorted(shared))}." if shared else "",
        f"Hollow points: {' or '.join(sorted(others))}." if others else "",
    ]
    return {point for point in marks if marks[point] != shared}, list(filter(None, notes))


def _notes(
    entries: Sequence[Entry], found: Arrangement, series: Series, zoom: tuple[float, float]
) -> list[str]:
    names, arms = {entry.name for entry in entries}, {entry.arm for entry in entries}
    lines = {place.line for place in found.places.values() if place.x is not None}
    notes = [
        f"{min(names)}." if len(names) == 1 and found.x != ADAPTER else "",
        f"The curves are of {min(lines)}." if len(lines) == 1 and min(lines) else "",
        f"All in the arm {min(arms)}." if len(arms) == 1 and found.x != ARM else "",
        "The dashed line is the baseline arm." if found.has_baseline_line else "",
        f"{'Bands' if series.has_bands else 'Bars'} are 95% intervals.",
    ]
    if any(interval_of(entry) != (entry.ci_low, entry.ci_high) for entry in entries):
        notes.append("They are widened where scenarios are few, or a level is near 0 or 1.")
    if series.is_crowded:
        notes.append("Points of one step are set slightly apart.")
    elif any(entry.seed_levels for entry in entries):
        notes.append("Small dots are training seeds, whose spread the intervals include.")
    if zoom != WHOLE_RANGE:
        notes.append(f"The axis is zoomed to {zoom[0]:g} to {zoom[1]:g}.")
    return list(filter(None, notes))
