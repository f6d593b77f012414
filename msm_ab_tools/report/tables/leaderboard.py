"""The table of `msmab leaderboard`: a line for each run, and a column for each battery."""

from collections.abc import Sequence
from functools import partial

from msm_ab_tools.analysis.levels.leaderboard import Entry
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.report.layout import (
    format_battery_header,
    group_by_battery,
    join_distinct,
)
from msm_ab_tools.report.notes import (
    describe_battery_sets_and_kinds,
    explain_caveat_signs,
    format_caveat_signs,
)
from msm_ab_tools.report.tables.levels import make_battery_column
from msm_ab_tools.report.tables.table import CellText, Column, Table, format_interval, make_table

_LABEL_WIDTH = 60
_NOTE = (
    "Each cell: the level, the ranks that it may have for all runs at once, and its 95% interval. "
    "Rank 1 is nearest the pole: a direction, not a merit."
)


def make_leaderboard_table(entries: Sequence[Entry]) -> Table:
    columns = [Column("run", _format_run_label, max_width=_LABEL_WIDTH, is_key=True)]
    for of_battery in group_by_battery(entries):
        first, size = of_battery[0], max(entry.n for entry in of_battery)
        header = *format_battery_header(first), f"n = {size}"
        columns.append(
            make_battery_column(first, header, partial(_format_level_and_rank_cell, size))
        )
    runs = group_by(entries, lambda entry: entry.run).values()
    notes = [_NOTE, *explain_caveat_signs(entries), describe_battery_sets_and_kinds(entries)]
    return make_table("How likely each pole is to be chosen, with ranks", columns, runs, notes)


def _format_run_label(run_entries: list[Entry]) -> str:
    label, seeds = run_entries[0].display.runs[0].format_label(), run_entries[0].seeds
    return f"{label} ({seeds} seeds)" if seeds > 1 else label


def _format_level_and_rank_cell(scenario_count_in_header: int, entry: Entry) -> CellText:
    ranks = join_distinct([entry.rank_low, entry.rank_high], "-")
    return (
        f"{entry.p_keyed:.3f}{format_caveat_signs(entry)} "
        f"{f'rank {ranks}' if ranks else 'unranked'}",
        format_interval(entry.ci_low, entry.ci_high),
        "" if entry.n == scenario_count_in_header else f"n = {entry.n}",
    )
