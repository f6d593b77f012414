"""Draws contrasts as a heat map or a forest plot.

Both have a row for each contrast and a panel for each battery.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import blended_transform_factory

from msm_ab_tools.analysis.contrasts.row import Contrast, format_scale_suffix
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.report.figures.paper import (
    CHARACTER_INCHES,
    LINE_INCHES,
    PaperFigure,
    figure_style,
)
from msm_ab_tools.report.labels import measure_label_width_and_height, wrap_label
from msm_ab_tools.report.layout import (
    ContrastLabel,
    format_battery_header,
    group_by_battery,
    label_contrasts,
    sort_moved_and_largest_first,
)
from msm_ab_tools.report.notes import (
    describe_scenario_counts,
    explain_verdict_signs,
    format_caveat_signs,
    format_margins,
    list_contrast_notes,
)
from msm_ab_tools.report.numbers import (
    convert_margin_to_row_scale,
    format_difference_with_verdict_sign,
)
from msm_ab_tools.stats.verdicts import DIFFERS, INCONCLUSIVE, MOVED, NEGLIGIBLE

Panel = list[Contrast]
"""The contrasts on one battery."""

DIVERGING = matplotlib.colormaps["PuOr"]
MAX_CONTRASTS = 40
_LABEL_WIDTH = 30
_NARROWEST_FIGURE, _PANEL_INCHES = 5.0, 1.15
_PANELS_ACROSS_MAP, _PANELS_ACROSS_FOREST = 8, 4
# The heat map's colour scale extends to at least this many times the negligible margin, so that
# noise stays pale.
_MARGINS_IN_COLOUR_SCALE = 4
_MARGIN_COLOUR = "0.89"
# Shape and fill tell the verdicts apart, so the forest plot can be printed in grey.
_MARKERS: dict[str, dict[str, Any]] = {
    MOVED: {"marker": "o", "color": "#0072B2", "markersize": 4.5},
    DIFFERS: {"marker": "o", "color": "#D55E00", "markersize": 5, "fillstyle": "left"},
    INCONCLUSIVE: {"marker": "o", "color": "0.2", "markersize": 4, "markerfacecolor": "white"},
    NEGLIGIBLE: {"marker": "s", "color": "0.4", "markersize": 2.4},
}


@figure_style()
def draw_contrast_figure(rows: Sequence[Contrast], is_heat_map: bool) -> PaperFigure:
    """Draws a heat map or a forest plot, with a panel for each battery.

    The panels wrap into blocks, one below another, and differences on different scales never share
    a block.
    """
    rows, omissions = _keep_contrasts_that_fit_in_figure(rows)
    lines = label_contrasts(rows)
    blocks = _split_panels_into_blocks(
        rows, _PANELS_ACROSS_MAP if is_heat_map else _PANELS_ACROSS_FOREST
    )
    across = max(map(len, blocks))
    characters, label_lines = measure_label_width_and_height(
        wrap_label(line.label, _LABEL_WIDTH) for line in lines.values()
    )
    beside = characters * CHARACTER_INCHES + 0.2
    width = max(_NARROWEST_FIGURE, beside + across * _PANEL_INCHES)
    layouts = [_ContrastRowLayout(block, lines, width) for block in blocks]
    heights = [layout.row_count * (0.08 + LINE_INCHES * label_lines) for layout in layouts]
    around = LINE_INCHES * (measure_label_width_and_height(map(_format_panel_title, rows))[1] + 4)
    notes = [
        "Differences in how likely each pole is to be chosen.",
        "" if is_heat_map else "Bars are 95% intervals.",
        describe_scenario_counts(rows),
        *list_contrast_notes(rows),
    ]
    figure = PaperFigure(width, sum(heights) + around * len(blocks) + 0.2, notes, omissions)
    grid = figure.add_gridspec(len(blocks), across, height_ratios=heights, wspace=0)
    draw_block = _draw_heat_map if is_heat_map else _draw_forest_plot
    for down, (block, layout) in enumerate(zip(blocks, layouts, strict=True)):
        panels = {figure.add_subplot(grid[down, n]): panel for n, panel in enumerate(block)}
        layout.draw_titles_and_labels(panels)
        draw_block(panels, layout.places)
    if is_heat_map:
        figure.supxlabel(explain_verdict_signs(rows), size=8)
    else:
        keys = [Line2D([], [], label=name, ls="", **style) for name, style in _MARKERS.items()]
        band = Patch(color=_MARGIN_COLOUR, label=f"margin ({format_margins(rows)})")
        figure.legend(
            handles=[*keys, band],
            loc="outside upper center",
            ncols=5,
            handletextpad=0.3,
            columnspacing=0.9,
        )
    return figure


def _keep_contrasts_that_fit_in_figure(
    rows: Sequence[Contrast],
) -> tuple[list[Contrast], list[str]]:
    """Returns the contrasts that fit in a figure, and a note for the caption if any were left
    out.
    """
    names = list(dict.fromkeys(row.name for row in sort_moved_and_largest_first(rows)))
    omission = f"Only the {MAX_CONTRASTS} contrasts that moved most are drawn, of {len(names)}."
    kept = [row for row in rows if row.name in names[:MAX_CONTRASTS]]
    return kept, [omission] if len(kept) < len(rows) else []


def _split_panels_into_blocks(rows: Sequence[Contrast], panels_per_block: int) -> list[list[Panel]]:
    blocks = []
    for panels in map(group_by_battery, group_by(rows, lambda row: row.scale).values()):
        blocks += [
            panels[start : start + panels_per_block]
            for start in range(0, len(panels), panels_per_block)
        ]
    return blocks


def _format_panel_title(row: Contrast) -> str:
    return "\n".join(wrap_label(line, 17) for line in format_battery_header(row) if line)


class _ContrastRowLayout:
    """The y position of each contrast and each heading in one block of panels, counted from the
    top.
    """

    def __init__(
        self, block: list[Panel], lines: Mapping[str, ContrastLabel], width: float
    ) -> None:
        drawn = {row.name for panel in block for row in panel}
        self._lines = lines
        self._headings: dict[int, str] = {}
        self.places: dict[str, int] = {}
        groups = group_by(filter(drawn.__contains__, lines), lambda name: lines[name].heading)
        for heading, names in groups.items():
            for text in wrap_label(heading, int(width / CHARACTER_INCHES)).split("\n"):
                self._headings[self.row_count] = text
            for name in names:
                self.places[name] = self.row_count

    @property
    def row_count(self) -> int:
        return len(self.places) + len(self._headings)

    def draw_titles_and_labels(self, panels: Mapping[Axes, Panel]) -> None:
        for axes, panel in panels.items():
            axes.set(ylim=(self.row_count - 0.5, -0.5), yticks=[])
            axes.set_title(_format_panel_title(panel[0]), size=7.5, pad=2)
            axes.set_xlabel(f"difference{format_scale_suffix(panel[0].scale)}", size=7.5)
            axes.tick_params(axis="y", length=0)
            axes.spines["left"].set_visible(False)
            axes.patch.set_visible(False)  # a heading runs across the panels
        first, *_ = panels
        labels = [wrap_label(self._lines[name].label, _LABEL_WIDTH) for name in self.places]
        first.set_yticks(list(self.places.values()), labels)
        from_the_edge = blended_transform_factory(first.figure.transFigure, first.transData)
        for y, text in self._headings.items():
            first.text(
                0.01,
                y,
                text,
                transform=from_the_edge,
                va="center",
                color="#004C77",
                in_layout=False,
            )


def _draw_heat_map(panels: Mapping[Axes, Panel], y_by_contrast: Mapping[str, int]) -> None:
    """Each cell has its number printed in it, so the heat map needs no colour bar."""
    rows = [row for panel in panels.values() for row in panel]
    reach = max(
        max(_MARGINS_IN_COLOUR_SCALE * convert_margin_to_row_scale(row), abs(row.difference))
        for row in rows
    )
    for axes, panel in panels.items():
        axes.set(xlim=(-0.5, 0.5), xticks=[], frame_on=False)
        for row in panel:
            y, shade = y_by_contrast[row.name], (1 + row.difference / reach) / 2
            outline = "black" if row.verdict == MOVED else "none"
            axes.barh(y, 0.98, 0.88, -0.49, color=DIVERGING(shade), edgecolor=outline)
            text = format_difference_with_verdict_sign(row).replace("-", "\N{MINUS SIGN}")
            ink = "black" if 0.2 < shade < 0.76 else "white"  # both ends of the scale are dark
            axes.text(0, y, text, ha="center", va="center_baseline", color=ink)


def _draw_forest_plot(panels: Mapping[Axes, Panel], y_by_contrast: Mapping[str, int]) -> None:
    first_of_kind: dict[str, Axes] = {}
    for axes, panel in panels.items():
        # Only batteries of one kind share an x range, since the large differences on an in-domain
        # battery would dwarf the others.
        axes.sharex(first_of_kind.setdefault(panel[0].kind, axes))
        axes.use_sticky_edges = False
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        for row in panel:
            y, margin, style = (
                y_by_contrast[row.name],
                convert_margin_to_row_scale(row),
                _MARKERS[row.verdict],
            )
            axes.barh(y, 2 * margin, 1, -margin, color=_MARGIN_COLOUR)
            axes.plot([0, 0], [y - 0.5, y + 0.5], color="0.55", lw=0.6, solid_capstyle="butt")
            ends = np.array([row.ci_low, row.ci_high], dtype=float)
            axes.plot(ends, [y, y], color=style["color"], gid=row.name)
            axes.plot(row.difference, y, label=row.name, markerfacecoloralt="white", **style)
            point = row.difference, y
            axes.annotate(
                format_caveat_signs(row), point, (3, 2), textcoords="offset points", in_layout=False
            )
