"""The levels in a panel for each battery: points side by side, or curves over a numeric tag."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import listing
from msm_ab_tools.report.figures.arrangement import ADAPTER, arrange
from msm_ab_tools.report.figures.paper import (
    CHARACTER_INCHES,
    LINE_INCHES,
    PAGE_INCHES,
    PaperFigure,
    figure_style,
)
from msm_ab_tools.report.figures.series import Series
from msm_ab_tools.report.labels import shortened, size_of, wrapped
from msm_ab_tools.report.layout import by_battery, find_shared, name_measure, qualify_poles
from msm_ab_tools.report.notes import about_batteries, list_caveats, span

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
    panels, qualifiers = by_battery(entries), qualify_poles(entries)
    series = Series(arrangement)
    slots = [] if arrangement.is_curve else list(map(str, series.x_values))
    model = find_shared(e.display.runs[0].name.without([arrangement.x]) for e in entries)
    notes = [
        f"How likely {model or 'each run'} is to choose each pole.",
        f"{'Bands' if series.has_bands else 'Bars'} are 95% intervals.",
        *_list_notes(entries),
    ]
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
        _frame(axes, panel[0], qualifiers[panel[0].battery], zoom, width / columns)
        series.draw(axes, panel)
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


def _frame(axes: Axes, entry: Entry, qualifier: str, zoom: Sequence[float], width: float) -> None:
    title = f"{entry.keyed_pole} over {entry.other_pole} {qualifier}"
    axes.set_title(wrapped(title, int(width / CHARACTER_INCHES) - 8))
    axes.set_ylabel(wrapped(name_measure(entry), int(_PANEL_HEIGHT / CHARACTER_INCHES)))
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


def _list_notes(entries: Sequence[Entry]) -> Iterator[str]:
    if any(entry.seed_levels for entry in entries):
        yield "Small dots are training seeds, whose spread the intervals include."
    if arm := find_shared(entry.display.runs[0].arm for entry in entries):
        yield f"All are in the {arm} arm."
    yield f"n = {span([entry.n for entry in entries])}. {about_batteries(entries)}"
    for code in list_caveats(*entries):
        yield f"A hollow point may be {code}: {CODES[code].meaning}"
