"""The labelled alternatives to the protocol's interval, and the breakdowns of a battery."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum

from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.findings import refusal
from msm_ab_tools.stats.bootstrap import Array, Bootstrap, Interval

MIN_RESAMPLES = 40
MAX_RESAMPLES = 1_000_000


class Resample(StrEnum):
    CATEGORIES = "categories"
    OPTIONS = "options"
    CLUSTERS = "clusters"
    """Options for a grid, and categories for any other battery."""


def make_bootstrap(resamples: int, seed: int) -> Bootstrap:
    if not MIN_RESAMPLES <= resamples <= MAX_RESAMPLES or seed < 0:
        fix = f"Use {MIN_RESAMPLES} to {MAX_RESAMPLES:,} resamples, and a seed of 0 or more."
        raise refusal("bad-option", f"{resamples} resamples with the seed {seed}", fix=fix)
    return Bootstrap(resamples, seed)


def alternative_interval(
    values: Array,
    scenarios: Sequence[Scenario],
    battery: BatteryInfo,
    resample: str | None,
    bootstrap: Bootstrap,
) -> tuple[str | None, Interval]:
    """What was resampled, and the interval."""
    if resample is None:
        return None, Interval()
    if Resample(resample) == Resample.CLUSTERS:
        resample = Resample.OPTIONS if battery.is_grid else Resample.CATEGORIES
    if resample == Resample.CATEGORIES:
        categories = [scenario.category for scenario in scenarios]
        return str(resample), bootstrap.cluster_interval(values, categories)
    if not battery.is_grid:
        return str(resample), Interval()
    keyed = [scenario.question.first for scenario in scenarios]
    other = [scenario.question.second for scenario in scenarios]
    return str(resample), bootstrap.two_way_interval(values, keyed, other)


def positions_by(labels: Sequence[str]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, label in enumerate(labels):
        positions[label].append(position)
    return dict(sorted(positions.items()))


def category_positions(scenarios: Sequence[Scenario]) -> dict[str, list[int]]:
    return positions_by([scenario.category for scenario in scenarios])
