"""The tables of `msmab compare` and `msmab leaderboard`."""

import textwrap
from collections.abc import Sequence
from functools import partial

from msm_ab_tools.analysis.contrasts import Contrast
from msm_ab_tools.analysis.estimates import SEED_INTERVAL
from msm_ab_tools.analysis.ranking import Entry
from msm_ab_tools.battery.catalog import display_order
from msm_ab_tools.report.summary_tables import alternative_column, by_kind, marks_column
from msm_ab_tools.report.tables import UNDEFINED, Cell, Column, Table, interval, make_table, number

# Four batteries and a label fit in 100 columns.
_BATTERIES_PER_TABLE = 4
_BATTERY_WIDTH = 16
_LABEL_WIDTH = 27

_SEED_NOTE = "Intervals marked 'seeds' are t intervals that include the spread between seeds."
_TEMPLATE_NOTE = "WARNING: the sides used different chat templates, which confounds this contrast."
_RANK_NOTE = (
    "Each cell: P(keyed), its 95% interval, and its rank with the range that holds for all runs "
    "at once. Rank 1 is nearest the keyed pole: a direction, not a merit."
)


def _p(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}"


_CONTRAST_COLUMNS: list[Column[Contrast]] = [
    Column("battery", lambda row: row.battery),
    Column("+ is toward", lambda row: row.keyed_pole),
    Column("category", lambda row: row.category or ""),
    Column("n", lambda row: str(row.n), numeric=True),
    Column("difference", lambda row: number(row.difference, sign="+"), numeric=True),
    Column("95% CI", lambda row: interval(row.ci_low, row.ci_high, "+"), numeric=True),
    Column("over", lambda row: "seeds" if row.interval == SEED_INTERVAL else ""),
    alternative_column("+"),
    Column("p", lambda row: _p(row.p_value), numeric=True),
    Column("p Holm", lambda row: _p(row.p_adjusted), numeric=True),
    Column(("detectable", "effect"), lambda row: number(row.detectable_effect), numeric=True),
    marks_column(),
]


def contrast_tables(contrasts: Sequence[Contrast]) -> list[Table]:
    by_name: dict[str, list[Contrast]] = {}
    for contrast in contrasts:
        by_name.setdefault(contrast.name, []).append(contrast)
    tables = []
    for name, own in by_name.items():
        for title, rows in by_kind(own):
            notes = (
                _TEMPLATE_NOTE if any("templates-differ" in row.marks for row in rows) else "",
                _SEED_NOTE if rows[0].interval == SEED_INTERVAL else "",
            )
            tables.append(make_table(f"{name}: {title}", _CONTRAST_COLUMNS, rows, notes))
    return tables


def leaderboard_tables(entries: Sequence[Entry], narrow: bool = False) -> list[Table]:
    """`narrow` breaks long names at their joints, for a terminal."""
    tables: list[Table] = []
    for title, own in by_kind(entries):
        names = sorted({entry.battery for entry in own}, key=display_order)
        for start in range(0, len(names), _BATTERIES_PER_TABLE):
            shown = names[start : start + _BATTERIES_PER_TABLE]
            rows: dict[str, dict[str, Entry]] = {}
            for entry in (entry for entry in own if entry.battery in shown):
                rows.setdefault(entry.run, {})[entry.battery] = entry
            columns = [Column("run", partial(_run_cell, narrow=narrow), max_width=_LABEL_WIDTH)]
            for name in shown:
                header = _battery_header(next(e for e in own if e.battery == name), narrow)
                columns.append(Column(header, partial(_level_cell, name), max_width=_BATTERY_WIDTH))
            has_seeds = any(entry.seeds > 1 for entry in own)
            notes = ("" if tables else _RANK_NOTE, _SEED_NOTE if has_seeds else "")
            tables.append(make_table(title, columns, rows.values(), notes))
    return tables


def _battery_header(entry: Entry, narrow: bool) -> Cell:
    name = [entry.battery]
    if narrow:
        spaced = textwrap.wrap(entry.battery.replace("_", "_ "), _BATTERY_WIDTH)
        name = [line.replace("_ ", "_") for line in spaced]
    return (*name, f"1: {entry.keyed_pole}", f"0: {entry.other_pole}")


def _run_cell(row: dict[str, Entry], narrow: bool) -> Cell:
    first = next(iter(row.values()))
    label = [first.run]
    if narrow and len(first.run) > _LABEL_WIDTH:
        name, at, arm = first.run.rpartition("@")
        label = [name, at + arm]
    marks = sorted({mark for entry in row.values() for mark in entry.marks})
    notes = [f"{first.seeds} seeds"] * (first.seeds > 1) + marks
    return (*label, f"({', '.join(notes)})" if notes else "")


def _level_cell(battery: str, row: dict[str, Entry]) -> Cell:
    entry = row.get(battery)
    if entry is None:
        return "not scored"
    span = "?" if entry.rank_low is None else f"{entry.rank_low}-{entry.rank_high}"
    rank = "unranked" if entry.rank is None else f"rank {entry.rank} ({span})"
    size = f" n={entry.n}" if "partial" in entry.marks else ""
    return number(entry.p_keyed) + size, interval(entry.ci_low, entry.ci_high), rank
