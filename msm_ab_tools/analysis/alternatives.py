"""The labelled alternatives to the protocol's interval."""

from collections.abc import Sequence
from enum import StrEnum

from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.stats.bootstrap import Array, Bootstrap, Interval


class Resample(StrEnum):
    CATEGORIES = "categories"
    OPTIONS = "options"
    CLUSTERS = "clusters"
    """Options for a grid, and categories for any other battery."""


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
