"""The tables of `msmab plan`."""

from collections.abc import Sequence

from msm_ab_tools.analysis.planning import StudySize
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.report.tables.table import Column, Table, make_table, make_text_column
from msm_ab_tools.stats.power import POWER

_CAVEAT = (
    "These sizes are rough, and the more so the smaller the pilot. They allow for correction over "
    "the pilot's family, which --only, --arm and --where narrow. Without pooled seeds they hold "
    "for these very runs: to plan seeds, pool three in the pilot."
)


def _format_sample_size(scenarios: int | None, seeds: int | None) -> str:
    if not scenarios:
        return "none found"
    return f"{scenarios:,}" if seeds == 1 else f"{scenarios:,} x {seeds} seeds"


_COLUMNS: list[Column[StudySize]] = [
    make_text_column("battery", "battery"),
    Column(
        ("scenarios in", "the pilot"),
        lambda r: _format_sample_size(r.pilot_scenarios, r.pilot_seeds),
        True,
    ),
    Column(
        ("scenarios", "needed"), lambda r: _format_sample_size(r.scenarios, r.seeds), numeric=True
    ),
    make_text_column("limited by", "limited_by"),
]


def make_plan_tables(sizes: Sequence[StudySize]) -> list[Table]:
    """Returns a table of sample sizes for each contrast.

    If no size was found for a battery, a note under the table says why.
    """
    return [
        make_table(
            f"{name}: an {POWER:.0%} chance of moved, if P(keyed) differs by {rows[0].effect:+g}",
            _COLUMNS,
            rows,
            [*(f"{row.battery}: {row.advice}" for row in rows if row.advice), _CAVEAT],
        )
        for name, rows in group_by(sizes, lambda size: size.name).items()
    ]
