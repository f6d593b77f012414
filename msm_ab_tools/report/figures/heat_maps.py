"""P(keyed) by category and over a grid: shaded tables in the page, and heat maps as files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex

from msm_ab_tools.analysis.breakdowns import positions_by
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.report.figures.paper import (
    CHARACTER_INCHES,
    DIVERGING,
    LINE_INCHES,
    PaperFigure,
    direction_label,
    figure_style,
    ink_on,
)
from msm_ab_tools.report.labels import shortened, size_of, wrapped
from msm_ab_tools.runs.editions import labels_in_order
from msm_ab_tools.runs.run import Run

MAX_SIDE = 40
MAX_GRID_RUNS = 12


class HeatMap(NamedTuple):
    file_name: str
    title: str
    battery: BatteryInfo
    cells: dict[tuple[str, str], float]
    """P(keyed), by row and column."""

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(row for row, _ in self.cells))

    @property
    def columns(self) -> list[str]:
        return sorted({column for _, column in self.cells})


def category_heat_maps(runs: Sequence[Run]) -> Iterator[HeatMap]:
    """For each battery, runs by categories."""
    for name in labels_in_order(result for run in runs for result in run.results.values()):
        cells = {}
        for run in (run for run in runs if name in run.results):
            result = run.results[name]
            for category, places in positions_by([s.category for s in result.scenarios]).items():
                cells[_with_marks(run.label, result.marks), category] = result.p_keyed[
                    places
                ].mean()
        heat = HeatMap(
            f"categories_{name}", f"{name} ({result.battery.set})", result.battery, cells
        )
        if 1 < len(heat.columns) <= MAX_SIDE:
            yield heat


def grid_heat_maps(runs: Sequence[Run]) -> Iterator[HeatMap]:
    """For each run and grid, one list of options by the other."""
    for run in runs[:MAX_GRID_RUNS]:
        for name, result in run.results.items():
            pairs = ((item.question.first, item.question.second) for item in result.scenarios)
            cells = dict(zip(pairs, result.p_keyed, strict=True))
            title = f"{name} ({result.battery.set}): {_with_marks(run.label, result.marks)}"
            heat = HeatMap(f"grids_{name}_{run.label}", title, result.battery, cells)
            if result.battery.is_grid and max(len(heat.rows), len(heat.columns)) <= MAX_SIDE:
                yield heat


def _with_marks(label: str, marks: Sequence[str]) -> str:
    return f"{label} ({', '.join(marks)})" if marks else label


def cell_style(p_keyed: float) -> str:
    """The CSS of a table cell, in the colours of the heat maps."""
    return f"background:{to_hex(DIVERGING(p_keyed))};color:{ink_on(p_keyed)}"


@figure_style()
def heat_map_figure(heat: HeatMap) -> PaperFigure:
    rows, columns = heat.rows[:MAX_SIDE], heat.columns
    omissions = [f"Only the first {MAX_SIDE} runs fit this figure."] if rows != heat.rows else []
    labels = [wrapped(label, 36) for label in shortened(rows, 64).values()]
    headers = list(shortened(columns, 26).values())
    characters, lines = size_of(labels)
    width = max(4.6, characters * CHARACTER_INCHES + 0.4 * len(columns) + 0.4)
    height = len(rows) * (0.1 + lines * LINE_INCHES) + 2.4
    figure = PaperFigure(width, height, [heat.title], omissions)
    axes = figure.add_subplot()
    values = np.array([[heat.cells.get((r, c), np.nan) for c in columns] for r in rows])
    image = axes.imshow(values, cmap=DIVERGING, vmin=0, vmax=1, aspect="auto")
    axes.set_xticks(range(len(columns)), headers, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), labels)
    for (y, x), value in np.ndenumerate(values):
        if np.isnan(value):
            continue
        axes.text(
            x, y, f"{value:.2f}", ha="center", va="center", color=ink_on(value), in_layout=False
        )
    direction = direction_label(heat.battery.other_pole, heat.battery.keyed_pole, 3)
    figure.colorbar(image, location="bottom", aspect=35, pad=0.02, label=f"{direction}\nP(keyed)")
    return figure
