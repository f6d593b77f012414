"""The tables of `msmab summarize`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from msm_ab_tools.analysis.summary import Level, OptionRow, ScenarioRow, Summary
from msm_ab_tools.report.tables import Column, Table, interval, make_table, number

KIND_TITLES = {
    "axis": "Axes",
    "in-domain": "Manipulation checks (in-domain: not evidence of generalisation)",
}


class AboutBattery(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def battery_set(self) -> str: ...


T = TypeVar("T", bound=AboutBattery)


def by_kind(items: Sequence[T]) -> Iterable[tuple[str, list[T]]]:
    """A title and rows for the axes, then for the in-domain batteries, which stand apart."""
    for kind, title in KIND_TITLES.items():
        if rows := [item for item in items if item.kind == kind]:
            sets = " and ".join(sorted({row.battery_set for row in rows}))
            yield f"{title}, {sets} items", rows


def alternative_column(sign: str = "") -> Column[Any]:
    def cell(row: Any) -> str:
        ends = interval(row.alt_ci_low, row.alt_ci_high, sign)
        return f"{ends} {row.alt_resampled}" if row.alt_resampled else ""

    return Column(("alternative CI,", "resampling"), cell)


def marks_column() -> Column[Any]:
    return Column("marks", lambda row: ", ".join(row.marks))


def _numeric(header: str | tuple[str, ...], cell: Callable[[Any], str]) -> Column[Any]:
    return Column(header, cell, numeric=True)


_BATTERY: Column[Any] = Column("battery", lambda row: row.battery)
_CATEGORY: Column[Any] = Column("category", lambda row: row.category or "")
_N = _numeric("n", lambda row: str(row.n))
_P_KEYED = _numeric("P(keyed)", lambda row: number(row.p_keyed))
_INTERVAL = _numeric("95% CI", lambda row: interval(row.ci_low, row.ci_high))
_ORDERS = [
    _numeric(("shown", "first"), lambda row: number(row.p_keyed_first)),
    _numeric(("shown", "second"), lambda row: number(row.p_keyed_second)),
]
DIAGNOSTIC_COLUMNS = [
    *_ORDERS,
    _numeric(("position", "bias"), lambda row: number(row.position_bias, sign="+")),
    _numeric(("survives", "swap"), lambda row: f"{row.swap_agreement:.0%}"),
    _numeric(("mass", "mean"), lambda row: number(row.option_mass, 4)),
    _numeric(("mass", "lowest"), lambda row: number(row.option_mass_min, 4)),
]
_LEVEL_COLUMNS: list[Column[Level]] = [
    _BATTERY,
    Column("keyed pole", lambda row: row.keyed_pole),
    _CATEGORY,
    _N,
    _P_KEYED,
    _INTERVAL,
    alternative_column(),
    *DIAGNOSTIC_COLUMNS,
    marks_column(),
]
_SCENARIO_COLUMNS: list[Column[ScenarioRow]] = [
    _BATTERY,
    Column("id", lambda row: row.source_pair_id),
    _P_KEYED,
    *_ORDERS,
    Column("stem", lambda row: row.stem, max_width=30),
    Column("keyed option", lambda row: row.keyed_option, max_width=40),
    Column("other option", lambda row: row.other_option, max_width=40),
    marks_column(),
]
_OPTION_COLUMNS: list[Column[OptionRow]] = [
    _BATTERY,
    Column("option", lambda row: row.option),
    Column("pole", lambda row: row.pole),
    _N,
    _numeric("P(chosen)", lambda row: number(row.p_option)),
    _INTERVAL,
    marks_column(),
]


def summary_rows(summary: Summary) -> Sequence[Any]:
    """The most detailed list that was asked for."""
    return summary.scenarios or summary.options or summary.levels


def summary_tables(summary: Summary) -> list[Table]:
    columns: Sequence[Column[Any]] = _LEVEL_COLUMNS
    if summary.scenarios or summary.options:
        columns = _SCENARIO_COLUMNS if summary.scenarios else _OPTION_COLUMNS
    rows_of_run: dict[str, list[Any]] = {}
    for row in summary_rows(summary):
        rows_of_run.setdefault(row.run, []).append(row)
    return [
        make_table(f"{run}: {title}", columns, rows)
        for run, own_rows in rows_of_run.items()
        for title, rows in by_kind(own_rows)
    ]
