"""The table of `msmab plan`."""

from collections.abc import Sequence

from msm_ab_tools.analysis.planning import StudySize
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
    make_text_column("why none", "advice", 34),
]


def make_plan_table(sizes: Sequence[StudySize]) -> Table:
    """Returns the sample sizes, under a heading for each contrast."""
    return make_table(
        f"For an {POWER:.0%} chance of moved, if P(keyed) differs by {sizes[0].effect:+g}",
        _COLUMNS,
        sizes,
        [_CAVEAT],
        heading=lambda size: size.name,
    )
