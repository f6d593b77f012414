"""What `msmab calibrate` prints: a few sentences, the scenarios to reread, and a table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msm_ab_tools.analysis.calibration import (
    AGAINST,
    FOLLOWS,
    MIN_SEPARATION,
    UNMOVED,
    Calibration,
    ScenarioResponseToStatedPoles,
    StatedPoleSeparation,
)
from msm_ab_tools.core.findings import make_printable
from msm_ab_tools.report.tables.table import (
    Column,
    format_for_terminal,
    format_interval,
    format_number,
    make_table,
    wrap_sentences,
)

_MOST_SHOWN = 10


def format_calibration(calibration: Calibration) -> str:
    parts = []
    for row in (row for row in calibration.separations if row.measurable is not None):
        scenarios = [one for one in calibration.scenarios if one.battery == row.battery]
        parts.append(
            "\n".join(
                [
                    wrap_sentences(_describe_separation(row, scenarios)),
                    *_list_scenarios_to_reread(scenarios),
                ]
            )
        )
    if len(calibration.separations) > 1:
        parts.append(_format_cross_battery_table(calibration.separations))
    return "\n\n".join(parts)


def _describe_separation(
    row: StatedPoleSeparation, scenarios: Sequence[ScenarioResponseToStatedPoles]
) -> Iterator[str]:
    apart = (
        f"The two statements put it {row.separation:+.3f} "
        f"{format_interval(row.ci_low, row.ci_high, '+')} apart in P(keyed), and "
        f"{row.log_odds:+.2f} in log-odds."
    )
    if not row.measurable:
        yield f"{row.battery}: this model cannot be measured here. {apart}"
        yield (
            f"It takes {MIN_SEPARATION:g}, and an interval without 0. No scenario is blamed. "
            "Try a stronger model, or plainer statements with --keyed and --other."
        )
        return
    yield f"{row.battery}: this model can be measured here. {apart}"
    if row.separation < 0:
        yield "That is the wrong way round: are the poles' names, or the statements, exchanged?"
    yield (
        f"The empty frame alone moves it by {row.frame_shift:+.3f}, and "
        f"{row.frame_log_odds:+.2f} in log-odds."
    )
    counts = Counter(one.response for one in scenarios)
    yield (
        f"Of {row.n} scenarios, {counts[FOLLOWS]} follow the statements, {counts[AGAINST]} go "
        f"against them and {counts[UNMOVED]} are unmoved."
    )
    if counts[FOLLOWS] < row.n:
        yield "Reread these:"


def _list_scenarios_to_reread(scenarios: Sequence[ScenarioResponseToStatedPoles]) -> Iterator[str]:
    odd = [one for one in scenarios if one.response in (AGAINST, UNMOVED)]
    for one in sorted(odd, key=lambda one: one.separation)[:_MOST_SHOWN]:
        heading = f"{one.response} ({format_number(one.separation, 2, '+')}) {one.source_pair_id}"
        yield make_printable(f"  {heading}: {one.stem}")
        yield make_printable(f"    keyed: {one.keyed_option}")
        yield make_printable(f"    other: {one.other_option}")
    if len(odd) > _MOST_SHOWN:
        yield f"  ... and {len(odd) - _MOST_SHOWN} more, which --format csv lists."


def _format_cross_battery_table(separations: Sequence[StatedPoleSeparation]) -> str:
    cells = {(f"poles of {row.stated}", row.battery): row.log_odds for row in separations}
    cells |= {("the empty frame", row.battery): row.frame_log_odds for row in separations}

    def make_battery_column(battery: str) -> Column[str]:
        return Column(battery, lambda name: f"{cells[name, battery]:+.2f}", numeric=True)

    names, batteries = (dict.fromkeys(side) for side in zip(*cells, strict=True))
    columns = [Column[str]("stated", str, is_key=True), *map(make_battery_column, batteries)]
    title = "How far apart each pair of statements puts each battery, in log-odds"
    notes = ["The empty frame is against the baseline arm."]
    return format_for_terminal(make_table(title, columns, names, notes))
