"""P(keyed) in a panel for each battery: points side by side, or curves over a numeric tag."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.findings import listing
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.report.figures.arrangement import ADAPTER, ARM, arrange
from msm_ab_tools.report.figures.paper import (
    CHARACTER_INCHES,
    LINE_INCHES,
    PAGE_INCHES,
    PaperFigure,
    direction_label,
    figure_style,
)
from msm_ab_tools.report.figures.series import GREY, Series, marks_on
from msm_ab_tools.report.labels import shortened, size_of, wrapped
from msm_ab_tools.report.layout import KINDS, by_battery
from msm_ab_tools.report.notes import about_scenarios

WHOLE_RANGE = (0.0, 1.0)
_PANEL_HEIGHT, _NARROWEST_PANEL, _BESIDE_PANEL = 1.9, 1.65, 0.65  # inches
_LONGEST_TICK_LABEL = 33


@figure_style()
def level_figure(
    entries: Sequence[Entry],
    x: str | None = None,
    hue: str | None = None,
    zoom: Sequence[float] = WHOLE_RANGE,
) -> PaperFigure:
    """The figure is wider than a page only if one panel needs it."""
    arrangement = arrange(entries, x, hue)
    entries = [e for e in entries if e.run in arrangement.points or e.run in arrangement.base_lines]
    panels = by_battery(entries)
    shared_marks = set.intersection(*map(marks_on, entries))
    series = Series(arrangement, shared_marks)
    slots = [] if arrangement.is_curve else list(map(str, series.x_values))
    # One model's arms are read against its baseline.
    is_one_models_arms = arrangement.x == ARM and len(arrangement.colours) == 1
    baselines = [entry for entry in entries if is_one_models_arms and entry.arm == BASELINE_ARM]
    notes = [f"{'Bands' if series.has_bands else 'Bars'} are 95% intervals."]
    if len(names := {e.display.runs[0].name.without([arrangement.x]) for e in entries}) == 1:
        notes.insert(0, f"{names.pop()}.")
    notes += _notes(entries, shared_marks, bool(baselines), zoom)
    if outside := list({e.run: e for e in entries if not zoom[0] <= e.p_keyed <= zoom[1]}):
        arrangement.omissions.append(f"Outside the zoom: {listing(outside, 3)}.")

    slot_inches = max(0.2, 0.1 + 0.075 * len(arrangement.colours))
    narrowest = max(_NARROWEST_PANEL, slot_inches * len(slots)) + _BESIDE_PANEL
    rows, columns = _fill_rows(len(panels), PAGE_INCHES / narrowest)
    widest = max(2.7, 0.7 * len(slots)) + _BESIDE_PANEL
    width = max(narrowest, min(PAGE_INCHES, columns * widest))
    ticks, slant, tick_inches = _fit_tick_labels(slots, width / columns - _BESIDE_PANEL)
    keys = series.legend()
    key_labels = [str(key.get_label()) for key in keys]
    characters, lines = size_of(key_labels)
    key_rows, key_columns = _fill_rows(len(keys), width / (characters * CHARACTER_INCHES + 0.5))
    height = rows * (_PANEL_HEIGHT + 0.4 + tick_inches) + key_rows * (lines * LINE_INCHES + 0.1)
    figure = PaperFigure(width, height, notes, arrangement.omissions)
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        _frame(axes, panel[0], zoom, width / columns)
        series.draw(axes, panel)
        for entry in (entry for entry in baselines if entry.battery == panel[0].battery):
            axes.axhline(entry.p_keyed, color=GREY, ls="--", lw=0.7, label=entry.run, zorder=1)
        if arrangement.is_curve:
            series.x_axis.set_ticks(axes)
        else:
            align = "right" if 0 < slant < 90 else "center"
            axes.set_xticks(range(len(ticks)), ticks, rotation=slant, ha=align)
            axes.set_xlim(-0.5, len(ticks) - 0.5)
        axes.set_xlabel("" if arrangement.x == ADAPTER else arrangement.x)
    figure.legend(keys, key_labels, loc="outside upper center", ncols=key_columns)
    return figure


def _fill_rows(count: int, most_across: float) -> tuple[int, int]:
    """The fewest rows that hold so many things, and the columns that fill them evenly."""
    rows = math.ceil(count / max(1, int(most_across)))
    return rows, math.ceil(count / rows)


def _frame(axes: Axes, entry: Entry, zoom: Sequence[float], width: float) -> None:
    title = wrapped(entry.display.battery, int(width / CHARACTER_INCHES) - 8)
    axes.set_title(f"{title}\n{KINDS[entry.kind].remark}".rstrip())
    poles = shortened([entry.other_pole, entry.keyed_pole], 26)
    direction = direction_label(poles[entry.other_pole], poles[entry.keyed_pole], _PANEL_HEIGHT)
    axes.set_ylabel(f"P(keyed)\n{direction}", linespacing=1.5)
    axes.set_ylim(*zoom)
    axes.locator_params(axis="y", nbins=4)
    axes.axhline(0.5, color="0.75", linewidth=0.6, zorder=0.6)
    axes.grid(axis="y", color="0.93", linewidth=0.6)


def _fit_tick_labels(slots: Sequence[str], width: float) -> tuple[list[str], int, float]:
    """The slots' labels, their slant in degrees, and the inches that they need below a panel."""
    labels = list(shortened(slots, _LONGEST_TICK_LABEL).values())
    room = int(width / max(1, len(slots)) / CHARACTER_INCHES) - 1
    upright = [wrapped(label, room) for label in labels]
    characters, lines = size_of(upright)
    if characters <= room and lines <= 3:
        return upright, 0, (lines + 1) * LINE_INCHES
    length = size_of(labels)[0] * CHARACTER_INCHES
    slant = 40 if length < 1.6 else 90  # a long label would slant out of its panel
    return labels, slant, length * math.sin(math.radians(slant)) + LINE_INCHES


def _notes(
    entries: Sequence[Entry], shared_marks: set[str], has_baseline: bool, zoom: Sequence[float]
) -> Iterator[str]:
    if any(entry.seed_levels for entry in entries):
        yield "Small dots are training seeds, whose spread the intervals include."
    if has_baseline:
        yield "The dashed line is the baseline arm."
    if tuple(zoom) != WHOLE_RANGE:
        yield f"The axis is zoomed to {zoom[0]:g} to {zoom[1]:g}."
    if len(arms := {entry.display.runs[0].arm for entry in entries}) == 1:
        yield f"All are in the arm {arms.pop()}."
    yield about_scenarios(entries)
    if shared_marks:
        yield f"All are marked {', '.join(sorted(shared_marks))}."
    if other_marks := set.union(*map(marks_on, entries)) - shared_marks:
        yield f"Hollow points: {' or '.join(sorted(other_marks))}."
