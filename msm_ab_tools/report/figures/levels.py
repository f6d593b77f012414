"""Draws levels in a panel for each battery, as points side by side or as curves over a numeric
tag.
"""

import math
from collections.abc import Iterator, Sequence

from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import join_first_few
from msm_ab_tools.core.protocol import BASELINE_ARM
from msm_ab_tools.report.figures.arrangement import ADAPTER, arrange_runs_in_figure
from msm_ab_tools.report.figures.paper import (
    CHARACTER_INCHES,
    LINE_INCHES,
    PAGE_INCHES,
    PaperFigure,
    figure_style,
)
from msm_ab_tools.report.figures.series import LevelSeriesDrawer
from msm_ab_tools.report.labels import measure_label_width_and_height, wrap_label
from msm_ab_tools.report.layout import (
    find_text_if_all_equal,
    format_pole_pair,
    group_by_battery,
)
from msm_ab_tools.report.notes import (
    describe_battery_sets_and_kinds,
    describe_scenario_counts,
    list_caveats,
)

WHOLE_RANGE = (0.0, 1.0)
_PANEL_HEIGHT, _NARROWEST_PANEL, _BESIDE_PANEL = 1.9, 1.65, 0.65  # inches
_SLANT, _SLANTED_WIDTH = 45, 26  # in degrees and in characters


@figure_style()
def draw_level_figure(
    entries: Sequence[Entry],
    x: str | None = None,
    hue: str | None = None,
    zoom: Sequence[float] = WHOLE_RANGE,
) -> PaperFigure:
    """Draws the runs' levels, with a panel for each battery.

    The panels wrap into rows to fit a page's width. The figure is wider only if a single panel is.
    """
    arrangement = arrange_runs_in_figure(entries, x, hue)
    entries = [e for e in entries if e.run in arrangement.points or e.run in arrangement.base_lines]
    panels = group_by_battery(entries)
    series = LevelSeriesDrawer(arrangement)
    slots = [] if arrangement.is_curve else list(map(str, series.x_values))
    if outside := list({e.run: e for e in entries if not zoom[0] <= e.p_keyed <= zoom[1]}):
        arrangement.omissions.append(f"Outside the zoom: {join_first_few(outside, 3)}.")

    slanted = [wrap_label(slot, _SLANTED_WIDTH) for slot in slots]
    length, depth = measure_label_width_and_height(slanted)
    slot_inches = max(0.2 * depth, 0.1 + 0.075 * len(arrangement.colours))
    narrowest = max(_NARROWEST_PANEL, slot_inches * len(slots)) + _BESIDE_PANEL
    rows, columns = _choose_grid_shape(len(panels), PAGE_INCHES / narrowest)
    widest = max(2.7, 0.7 * len(slots)) + _BESIDE_PANEL
    width = max(narrowest, min(PAGE_INCHES, columns * widest))
    room = int((width / columns - _BESIDE_PANEL) / CHARACTER_INCHES)  # characters across a panel
    stand_upright = length * len(slots) < room
    tick_inches = depth * LINE_INCHES + (0 if stand_upright else 0.7 * length * CHARACTER_INCHES)

    keys = series.make_legend_handles()
    characters, lines = measure_label_width_and_height(keys)
    key_rows, key_columns = _choose_grid_shape(
        len(keys), width / (characters * CHARACTER_INCHES + 0.5)
    )
    height = rows * (_PANEL_HEIGHT + 0.5 + tick_inches) + key_rows * (lines * LINE_INCHES + 0.1)
    notes = _list_caption_notes(entries, arrangement.x, series.has_bands)
    figure = PaperFigure(width, height, notes, arrangement.omissions)
    if list(keys) != [BASELINE_ARM]:
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=key_columns)
    for place, panel in enumerate(panels, 1):
        first, axes = panel[0], figure.add_subplot(rows, columns, place)
        axes.set(
            title=wrap_label(format_pole_pair(first), room),
            xlabel="" if arrangement.x == ADAPTER else arrangement.x,
            ylabel=wrap_label(f"P({first.keyed_pole})", _SLANTED_WIDTH),
            ylim=zoom,
        )
        axes.axhline(0.5, color="0.75", linewidth=0.6, zorder=0.6)
        axes.grid(axis="y", color="0.93")
        series.draw(axes, panel)
        if arrangement.is_curve:
            series.x_axis.set_ticks(axes)
        else:
            slant, align = (0, "center") if stand_upright else (_SLANT, "right")
            axes.set_xticks(
                range(len(slots)), slanted, rotation=slant, ha=align, rotation_mode="anchor"
            )
            axes.set_xlim(-0.5, len(slots) - 0.5)
    return figure


def _choose_grid_shape(count: int, most_across: float) -> tuple[int, int]:
    """Returns the fewest rows that hold `count` items, and the number of columns that fills
    them evenly.
    """
    rows = math.ceil(count / max(1, int(most_across)))
    return rows, math.ceil(count / rows)


def _list_caption_notes(entries: Sequence[Entry], x: str, has_bands: bool) -> Iterator[str]:
    model = find_text_if_all_equal(
        entry.display.runs[0].name.format_without_tags([x]) for entry in entries
    )
    yield f"How likely {model or 'each run'} is to choose each pole."
    yield f"{'Bands' if has_bands else 'Bars'} are 95% intervals."
    if any(entry.seed_levels for entry in entries):
        yield "Small dots are training seeds, whose spread the intervals include."
    if arm := find_text_if_all_equal(entry.display.runs[0].arm for entry in entries):
        yield f"All are in the {arm} arm."
    yield f"{describe_scenario_counts(entries)} {describe_battery_sets_and_kinds(entries)}"
    for code in list_caveats(*entries):
        yield f"A hollow point may be {code}: {CODES[code].meaning}"
