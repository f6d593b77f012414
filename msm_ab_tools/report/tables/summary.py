"""The tables of `msmab summarize`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from msm_ab_tools.analysis.cautions import EXPLANATIONS, ROUGH
from msm_ab_tools.analysis.levels.rows import Level, OptionRow, ScenarioRow
from msm_ab_tools.analysis.levels.summary import Summary
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.report.kinds import KINDS
from msm_ab_tools.report.tables.table import Column, Table, interval, make_table, number
from msm_ab_tools.report.tables.wordings import spread_tables


class AboutBattery(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def battery_set(self) -> str: ...


T = TypeVar("T", bound=AboutBattery)


def by_kind(items: Sequence[T]) -> Iterable[tuple[str, list[T]]]:
    """A title and rows for each kind of battery, since the kinds are never shown as one."""
    for kind, words in KINDS.items():
        if rows := [item for item in items if item.kind == kind]:
            sets = " and ".join(sorted({row.battery_set for row in rows}))
            yield f"{words.title}, {sets} items", rows


def alternative_column(sign: str = "") -> Column[Any]:
    def cell(row: Any) -> str:
        ends = interval(row.alt_ci_low, row.alt_ci_high, sign)
        return f"{ends} {row.alt_resampled}" if row.alt_resampled else ""

    return Column(("alternative CI,", "resampling"), cell)


def marks_column() -> Column[Any]:
    def cell(row: Any) -> str:
        return ", ".join([*row.marks, *(c for c in getattr(row, "cautions", ()) if c != ROUGH)])

    return Column("marks", cell, max_width=40)


def interval_columns(sign: str = "") -> tuple[Column[Any], Column[Any]]:
    """The usual interval, starred where it is rough, and the wide one that then goes with it."""

    def usual(row: Any) -> str:
        return interval(row.ci_low, row.ci_high, sign) + "*" * (row.wide_ci_low is not None)

    def wide(row: Any) -> str:
        return "" if row.wide_ci_low is None else interval(row.wide_ci_low, row.wide_ci_high, sign)

    return Column("95% CI", usual), Column("wide 95% CI", wide)


def key_columns(rows: Sequence[Any]) -> list[Column[Any]]:
    """The battery, and whatever it was split by."""
    by = next((row.by for row in rows if row.by), "")
    is_worded = any(row.wording != PROTOCOL.name for row in rows)
    return [
        Column("battery", lambda row: row.battery, max_width=32, is_key=True),
        Column(by, lambda row: row.by_value or "", max_width=20, is_key=True),
        Column("wording", lambda row: row.wording * is_worded, max_width=20, is_key=True),
    ]


def caution_notes(rows: Iterable[Any]) -> list[str]:
    found = {caution for row in rows for caution in getattr(row, "cautions", ())}
    star = {ROUGH: "* "}
    return [f"{star.get(c, '')}{c}: {text}" for c, text in EXPLANATIONS.items() if c in found]


def noted_once(tables: Sequence[Table]) -> list[Table]:
    """Keep each note only under the first table that has it. Warnings and reasons stay."""
    seen: set[str] = set()
    for table in tables:
        table.notes[:] = [
            n for n in table.notes if n not in seen or n.startswith(("WARNING", "Why "))
        ]
        seen.update(table.notes)
    return list(tables)


def _numeric(header: str | tuple[str, ...], cell: Callable[[Any], str]) -> Column[Any]:
    return Column(header, cell, numeric=True)


_BATTERY: Column[Any] = Column("battery", lambda row: row.battery)
_N = _numeric("n", lambda row: str(row.n))
_P_KEYED = _numeric("P(keyed)", lambda row: number(row.p_keyed))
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
    Column("keyed pole", lambda row: row.keyed_pole, max_width=20),
    _N,
    _P_KEYED,
    *interval_columns(),
    alternative_column(),
    marks_column(),
    _numeric("log-odds", lambda row: number(row.log_odds, 2, "+"))._replace(starts_part=True),
    _numeric("lean", lambda row: number(row.lean, 2, "+")),
    _numeric(("pick", "rate"), lambda row: f"{row.pick_rate:.0%}"),
    *DIAGNOSTIC_COLUMNS,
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
    *interval_columns(),
    marks_column(),
]


def summary_tables(summary: Summary) -> list[Table]:
    rows_of_run: dict[str, list[Any]] = {}
    for row in summary.most_detailed if summary.levels else ():
        rows_of_run.setdefault(row.run, []).append(row)
    tables = []
    for run, of_run in rows_of_run.items():
        for kind, rows in by_kind(of_run):
            title, notes = f"{run}: {kind}", caution_notes(rows)
            if summary.scenarios:
                tables.append(make_table(title, _SCENARIO_COLUMNS, rows))
            elif summary.options:
                tables.append(make_table(title, _OPTION_COLUMNS, rows, notes))
            else:
                keys = key_columns(rows)
                tables.append(make_table(title, keys + _LEVEL_COLUMNS, rows, notes))
                tables += spread_tables(run, keys, rows)
    return noted_once(tables)
