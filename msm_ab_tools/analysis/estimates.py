"""The mean of a cube, be it a level or a difference, with its interval and cautions."""

from dataclasses import dataclass, field

import numpy as np

from msm_ab_tools.analysis.cautions import find_cautions
from msm_ab_tools.analysis.cube import Cube, defined
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.runs.battery_result import stack_orders
from msm_ab_tools.stats.bootstrap import Array, find_bootstrap_interval
from msm_ab_tools.stats.intervals import find_interval

SCENARIO_INTERVAL = "scenario bootstrap"
# With less spread than this, in log-odds, the lean would be a ratio of rounding errors.
_LEAST_SPREAD = 1e-4


@dataclass(kw_only=True)
class Estimate:
    """A mean over scenarios, with its 95% interval. A number is None where it is undefined.

    Attributes:
        value: the mean. Each kind of row has a name of its own for it, such as `p_keyed`.
        n: the number of scenarios. For written answers, those with a parsed reply in both orders.
        ci_low, ci_high, interval: the interval that every format shows, and its method.
        bootstrap_low, bootstrap_high: the protocol's interval, even where it is too narrow.
        cautions: reasons to read it with care, such as "by-position".
    """

    value: float | None = field(default=None, repr=False)
    n: int = 0
    ci_low: float | None = None
    ci_high: float | None = None
    interval: str = SCENARIO_INTERVAL
    bootstrap_low: float | None = None
    bootstrap_high: float | None = None
    cautions: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class AcrossWordings:
    """What a row says about wordings.

    Attributes:
        wordings: those in the mean across wordings; empty unless there are two or more.
        wordings_apart: each reversed wording that a model does not follow, with the row's value
            in it. These are not in the mean.
        across_n: the scenarios that were scored in all of `wordings`.
        across_ci_low, across_ci_high: the 95% interval of that mean, which allows for the spread
            between wordings too.
        narrow_with: what widens that interval most, or else the row's own: "scenarios",
            "categories", "options", "seeds" or "wordings".
    """

    wordings: list[str] = field(default_factory=list)
    wordings_apart: dict[str, float | None]
    across_n: int | None = None
    across_ci_low: float | None = None
    across_ci_high: float | None = None
    narrow_with: str


def estimate_mean(asked: Cube, measure: str, options: BootstrapOptions) -> Estimate:
    """Over the scenarios that have a score, which unparsed replies can deny them."""
    if not asked.parsed.ids:
        return Estimate()
    total = asked.parsed.weigh(measure)
    interval = find_interval(total, options)
    sources = " and ".join(sorted(interval.mean.list_sources()))
    estimate = Estimate(
        value=defined(interval.mean.value),
        n=total.n,
        ci_low=defined(interval.low),
        ci_high=defined(interval.high),
        interval=SCENARIO_INTERVAL if interval.is_bootstrap else f"t over {sources}",
        cautions=find_cautions(asked),
    )
    if total.n > 1:
        ends = find_bootstrap_interval(total.add_up(), options)
        estimate.bootstrap_low, estimate.bootstrap_high = map(defined, ends)
    return estimate


def estimate_across_wordings(
    asked: Cube, measure: str, options: BootstrapOptions
) -> tuple[float | None, AcrossWordings]:
    """The mean across wordings, if there are several, and the columns that go with it."""
    unfollowed = asked.unfollowed_wordings if asked.averages_wordings else []
    apart, across = [asked.in_wordings([wording]) for wording in unfollowed], asked.across_wordings
    columns = AcrossWordings(
        wordings_apart={cube.first.wording_name.label: cube.mean(measure) for cube in apart},
        narrow_with=(across or asked.parsed).weigh(measure).mean().list_sources()[0],
    )
    if not across:
        return None, columns
    mean = estimate_mean(across, measure, options)
    columns.wordings = list(dict.fromkeys(result.wording_name.label for result in across.results))
    columns.across_n = mean.n
    columns.across_ci_low, columns.across_ci_high = mean.ci_low, mean.ci_high
    return mean.value, columns


def lean(log_odds: Array) -> Array:
    """The mean over the last axis, divided by the standard deviation. NaN where undefined."""
    if log_odds.shape[-1] < 2:
        return np.array(np.nan)
    spread = log_odds.std(axis=-1, ddof=1)
    return np.asarray(log_odds.mean(axis=-1) / np.where(spread > _LEAST_SPREAD, spread, np.nan))


def unparsed_bounds(asked: Cube) -> list[float]:
    """The pick rate, or its difference, at its least and greatest had every reply been parsed."""
    ends = np.zeros(2)
    for condition, scores in asked.scores.items():
        parsed = stack_orders(scores, "option_mass")
        keyed = np.nan_to_num(stack_orders(scores, "p_keyed")) * parsed
        extremes = np.array([keyed.mean(), (keyed + 1 - parsed).mean()])
        ends += np.sort(asked.weights[condition] * extremes)
    return list(map(float, ends))
