"""Which figures a study gets, and what goes into each."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure

from msm_ab_tools.analysis.contrasts import Contrast
from msm_ab_tools.analysis.ranking import Entry
from msm_ab_tools.analysis.summary import Level
from msm_ab_tools.battery.catalog import display_order
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.report.figures import Point, heat_map, interval_plot
from msm_ab_tools.runs.model import Run

MAX_ROWS = 40
MAX_GRID_RUNS = 12


class Plot(NamedTuple):
    section: str
    subject: str
    title: str
    draw: Callable[[str], Figure]

    @property
    def name(self) -> str:
        return re.sub(r"[^A-Za-z0-9_.-]+", "-", f"{self.section}_{self.subject}")[:120]


Row = Entry | Contrast | Level
T = TypeVar("T", bound=Row)


def _by_battery(rows: Sequence[T]) -> Iterator[list[T]]:
    for name in sorted({row.battery for row in rows}, key=display_order):
        yield [row for row in rows if row.battery == name]


def _title(row: Row, rows: int) -> str:
    role = ", manipulation check" if row.kind == "in-domain" else ""
    cut = f": the first {MAX_ROWS} of {rows}" if rows > MAX_ROWS else ""
    return f"{row.battery} ({row.battery_set}{role}){cut}"


def _poles(subject: Row | BatteryInfo) -> tuple[str, str]:
    """From left to right."""
    return subject.other_pole, subject.keyed_pole


def _marked(label: str, marks: Iterable[str]) -> str:
    return f"{label}\n({', '.join(marks)})" if marks else label


def level_plots(entries: Sequence[Entry]) -> Iterator[Plot]:
    arms = list(dict.fromkeys(entry.arm for entry in entries))
    for rows in _by_battery(entries):
        points = [
            Point(_marked(e.run, e.marks), e.p_keyed, e.ci_low, e.ci_high, arms.index(e.arm))
            for e in rows[:MAX_ROWS]
        ]
        axis = "P(keyed), with its 95% interval"
        yield _interval_plot_of("levels", rows, points, axis, _poles(rows[0]), 0.5)


def contrast_plots(contrasts: Sequence[Contrast]) -> Iterator[Plot]:
    designs = list(dict.fromkeys(contrast.design for contrast in contrasts))
    for rows in _by_battery(contrasts):
        points = [
            Point(
                _marked(re.sub(r" (?=[-+] )", "\n", row.name), row.marks),
                row.difference,
                row.ci_low,
                row.ci_high,
                designs.index(row.design),
            )
            for row in rows[:MAX_ROWS]
        ]
        axis = "difference in P(keyed), with its 95% interval"
        yield _interval_plot_of("contrasts", rows, points, axis, _poles(rows[0]), 0)


def category_plots(by_category: Sequence[Level]) -> Iterator[Plot]:
    for rows in _by_battery(by_category):
        cells = {(_marked(row.run, row.marks), row.category or ""): row.p_keyed for row in rows}
        runs = list(dict.fromkeys(run for run, _ in cells))
        categories = sorted({category for _, category in cells})
        if 1 < len(categories) <= MAX_ROWS:
            poles = _poles(rows[0])
            draw = _heat_map_of(cells, runs[:MAX_ROWS], categories, poles, _reach(cells.values()))
            yield Plot("categories", rows[0].battery, _title(rows[0], len(runs)), draw)


def bias_plots(levels: Sequence[Level]) -> Iterator[Plot]:
    arms = list(dict.fromkeys(level.arm for level in levels))
    for rows in _by_battery(levels):
        points = [
            Point(_marked(r.run, r.marks), r.position_bias, style=arms.index(r.arm))
            for r in rows[:MAX_ROWS]
        ]
        ends = ("favours the second", "favours the first")
        yield _interval_plot_of("position_bias", rows, points, "position bias", ends, 0)


def grid_plots(runs: Sequence[Run]) -> Iterator[Plot]:
    grids = {}
    for run in runs[:MAX_GRID_RUNS]:
        for result in (result for result in run.results.values() if result.battery.is_grid):
            pairs = ((item.question.first, item.question.second) for item in result.scenarios)
            grids[run, result.battery] = dict(zip(pairs, result.p_keyed.tolist(), strict=True))
    # One colour scale for all, so that the maps can be compared by eye.
    reach = _reach(value for cells in grids.values() for value in cells.values())
    for (run, battery), cells in grids.items():
        keyed, other = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
        if max(len(keyed), len(other)) <= MAX_ROWS:
            draw = _heat_map_of(cells, keyed, other, _poles(battery), reach)
            label = _marked(run.label, run.results[battery.name].marks)
            title = f"{battery.name} ({battery.set}): {label}"
            yield Plot("grids", f"{battery.name}_{run.label}", title, draw)


def _reach(values: Iterable[float]) -> float:
    return max([0.05, *(abs(value - 0.5) for value in values)])


def _interval_plot_of(
    section: str,
    rows: Sequence[Row],
    points: list[Point],
    axis: str,
    ends: tuple[str, str],
    reference: float,
) -> Plot:
    draw = partial(interval_plot, points=points, axis=axis, ends=ends, reference=reference)
    return Plot(section, rows[0].battery, _title(rows[0], len(rows)), draw)


def _heat_map_of(
    cells: dict[tuple[str, str], float],
    rows: list[str],
    columns: list[str],
    poles: tuple[str, str],
    reach: float,
) -> Callable[[str], Figure]:
    values = np.array([[cells.get((row, column), np.nan) for column in columns] for row in rows])
    return partial(heat_map, values=values, rows=rows, columns=columns, poles=poles, reach=reach)
