"""The tables of `msmab plan`."""

from collections.abc import Sequence

from msm_ab_tools.analysis.planning import StudySize
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.report.tables.table import Column, Table, make_table, number_column, text_column
from msm_ab_tools.stats.t_tests import POWER

_CAVEAT = (
    "Each chance is a mean over what the pilot leaves unknown. A larger pilot narrows its range, "
    "and often needs a smaller study. A plan allows for Holm's correction over the pilot's family, "
    "which --only, --arm and --where narrow."
)


def _size(scenarios: int, seeds: int) -> str:
    return f"{scenarios:,} x {seeds} seeds" if seeds > 1 else f"{scenarios:,}"


def _sizes_needed(row: StudySize) -> tuple[str, ...]:
    sizes = tuple(_size(n, seeds) for seeds, n in row.scenarios_by_seeds.items() if n)
    return sizes or ("none found",)


_COLUMNS: list[Column[StudySize]] = [
    text_column("battery", "battery"),
    Column(("scenarios in", "the pilot"), lambda r: _size(r.pilot_scenarios, r.pilot_seeds), True),
    number_column(("chance at", "that size"), "pilot_power", ".0%", missing=""),
    Column(("scenarios", "needed"), _sizes_needed, numeric=True),
    text_column("limited by", "limited_by"),
]


def plan_tables(sizes: Sequence[StudySize]) -> list[Table]:
    """One table for each contrast, with the advice for each battery under it."""
    return [
        make_table(
            f"{name}: an {POWER:.0%} chance of moved, if P(keyed) differs by {rows[0].effect:+g}",
            _COLUMNS,
            rows,
            [_CAVEAT],
            [f"{row.battery}: {row.advice}" for row in rows],
        )
        for name, rows in grouped(sizes, lambda size: size.name).items()
    ]
