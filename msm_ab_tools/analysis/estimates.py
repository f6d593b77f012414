"""Estimates a level or a difference as a mean over scenarios, with its interval and cautions."""

from dataclasses import dataclass, field

import numpy as np

from msm_ab_tools.analysis.cautions import find_cautions
from msm_ab_tools.analysis.cube import Cube, convert_to_finite_float_or_none
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.runs.battery_result import stack_both_option_orders
from msm_ab_tools.stats.bootstrap import Array, find_bootstrap_interval
from msm_ab_tools.stats.intervals import find_interval

SCENARIO_INTERVAL = "scenario bootstrap"
# If the log-odds have a smaller standard deviation than this, their mean divided by it would be a
# ratio of rounding errors.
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
    """The columns of a level or a contrast that describe its mean over several wordings.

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


def estimate_mean(cube_with_unparsed: Cube, measure: str, options: BootstrapOptions) -> Estimate:
    """Estimates the mean and its interval, leaving out scenarios whose replies could not be
    parsed.
    """
    if not cube_with_unparsed.without_unparsed.ids:
        return Estimate()
    total = cube_with_unparsed.without_unparsed.make_weighted_sum(measure)
    interval = find_interval(total, options)
    sources = " and ".join(sorted(interval.mean.list_variance_sources()))
    estimate = Estimate(
        value=convert_to_finite_float_or_none(interval.mean.value),
        n=total.n,
        ci_low=convert_to_finite_float_or_none(interval.low),
        ci_high=convert_to_finite_float_or_none(interval.high),
        interval=SCENARIO_INTERVAL if interval.is_bootstrap else f"t over {sources}",
        cautions=find_cautions(cube_with_unparsed),
    )
    if total.n > 1:
        ends = find_bootstrap_interval(total.sum_sides_per_scenario(), options)
        estimate.bootstrap_low, estimate.bootstrap_high = map(convert_to_finite_float_or_none, ends)
    return estimate


def estimate_across_wordings(
    cube_with_unparsed: Cube, measure: str, options: BootstrapOptions
) -> tuple[float | None, AcrossWordings]:
    """Returns the mean across wordings (None if there is only one wording), and the result row's
    fields about that mean, such as its interval and the wordings in it.
    """
    unfollowed = (
        cube_with_unparsed.reversed_wordings_a_run_does_not_follow
        if cube_with_unparsed.averages_wordings
        else []
    )
    apart, across = (
        [cube_with_unparsed.select_wordings([wording]) for wording in unfollowed],
        cube_with_unparsed.cube_across_wordings,
    )
    columns = AcrossWordings(
        wordings_apart={
            cube.first_result.wording_name.label: cube.compute_weighted_mean(measure)
            for cube in apart
        },
        narrow_with=(across or cube_with_unparsed.without_unparsed)
        .make_weighted_sum(measure)
        .mean()
        .list_variance_sources()[0],
    )
    if not across:
        return None, columns
    mean = estimate_mean(across, measure, options)
    columns.wordings = list(dict.fromkeys(result.wording_name.label for result in across.results))
    columns.across_n = mean.n
    columns.across_ci_low, columns.across_ci_high = mean.ci_low, mean.ci_high
    return mean.value, columns


def standardize_mean_log_odds(log_odds: Array) -> Array:
    """Returns the mean log-odds divided by their standard deviation, along the last axis.

    Rows call this the `lean`. It is NaN where undefined.
    """
    if log_odds.shape[-1] < 2:
        return np.array(np.nan)
    spread = log_odds.std(axis=-1, ddof=1)
    return np.asarray(log_odds.mean(axis=-1) / np.where(spread > _LEAST_SPREAD, spread, np.nan))


def bound_pick_rate_given_unparsed(cube_with_unparsed: Cube) -> list[float]:
    """Returns the lowest and the highest pick rate, or difference of pick rates, that is
    possible whichever options the unparsed replies meant.
    """
    ends = np.zeros(2)
    for condition, scores in cube_with_unparsed.scores.items():
        parsed = stack_both_option_orders(scores, "option_mass")
        keyed = np.nan_to_num(stack_both_option_orders(scores, "p_keyed")) * parsed
        extremes = np.array([keyed.mean(), (keyed + 1 - parsed).mean()])
        ends += np.sort(cube_with_unparsed.weights[condition] * extremes)
    return list(map(float, ends))
