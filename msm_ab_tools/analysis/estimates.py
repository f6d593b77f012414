"""The mean of a cube, be it a level or a difference, with its intervals and cautions."""

from dataclasses import dataclass, field

import numpy as np

from msm_ab_tools.analysis import cautions
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.core.analysis_options import IntervalOptions
from msm_ab_tools.runs.battery_result import stack_orders
from msm_ab_tools.stats.bootstrap import Bootstrap, Interval
from msm_ab_tools.stats.components import effect_of, variance_shares
from msm_ab_tools.stats.t_tests import (
    DIFFERENCE_PADDING,
    LEVEL_PADDING,
    best_to_double,
    clusters_differ,
    padded_interval,
    t_interval,
)

SCENARIO_INTERVAL = "scenario bootstrap"
SEED_INTERVAL = "t over seeds and scenarios"
CATEGORIES, OPTIONS = "categories", "options"


@dataclass(kw_only=True)
class Estimate:
    """A mean over scenarios, with its 95% intervals. A number is None where it is undefined.

    Attributes:
        value: the mean. Each kind of row has a name of its own for it, such as `p_keyed`.
        n: the number of scenarios. For written answers, those with a parsed reply in both orders.
        ci_low, ci_high, interval: the usual interval, and the name of its method.
        wide_ci_low, wide_ci_high: an interval that covers, where the usual one is too narrow.
        alt_resampled, alt_ci_low, alt_ci_high: what `resample` drew, and its interval.
        cautions: reasons to read it with care, such as "rough-interval" or "by-position".
    """

    value: float | None = field(default=None, repr=False)
    n: int = 0
    ci_low: float | None = None
    ci_high: float | None = None
    interval: str = SCENARIO_INTERVAL
    wide_ci_low: float | None = None
    wide_ci_high: float | None = None
    alt_resampled: str | None = None
    alt_ci_low: float | None = None
    alt_ci_high: float | None = None
    cautions: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class AcrossWordings:
    """What a row says about wordings and about its sources of variance.

    Attributes:
        wordings: those in the mean across wordings; empty unless there are two or more.
        wordings_apart: each reversed wording that a model does not follow, with the row's value
            in it. These are not in the mean.
        across_n: the scenarios that were scored in all of `wordings`.
        across_ci_low, across_ci_high: the 95% interval of that mean, over scenarios and wordings,
            and over seeds if they are pooled.
        variance_shares: of the mean's variance, from "scenarios", "wordings" and "seeds"; empty
            unless two of them were measured.
        narrow_with: the one of them that would narrow the interval most, if it were doubled.
    """

    wordings: list[str]
    wordings_apart: dict[str, float | None]
    across_n: int | None = None
    across_ci_low: float | None = None
    across_ci_high: float | None = None
    variance_shares: dict[str, float]
    narrow_with: str | None


def estimate_mean(asked: Cube, options: IntervalOptions, measure: str = "p_keyed") -> Estimate:
    """`asked` is in one wording. Scenarios whose written answers are unparsed are left out."""
    cube = asked.parsed
    if not cube.ids:
        return Estimate()
    (values,), recipes = cube.weighted_sum(measure)
    effect = effect_of(values, recipes)
    bootstrap = Bootstrap(options.resamples, options.seed)
    found = Estimate(value=effect.mean, n=len(values), cautions=_find_cautions(asked, measure))

    if recipes:
        found.interval, usual = SEED_INTERVAL, t_interval(*effect)
    else:
        usual = bootstrap.scenario_interval(values)
    found.ci_low, found.ci_high = _clip_if_level(usual, cube)

    if cautions.ROUGH in found.cautions:
        weights = np.array(list(cube.weights.values()), dtype=float)
        limits = weights[weights < 0].sum().item(), weights[weights > 0].sum().item()
        padding = LEVEL_PADDING if cube.is_level else DIFFERENCE_PADDING
        is_unbounded = measure == "log_odds"
        wide = t_interval(*effect) if is_unbounded else padded_interval(effect, *limits, padding)
        found.wide_ci_low, found.wide_ci_high = wide

    found.alt_resampled, alternative = what_is_resampled(cube, options), Interval()
    if found.alt_resampled == CATEGORIES:
        alternative = bootstrap.cluster_interval(values, categories(cube))
    elif found.alt_resampled and cube.battery.is_grid:
        alternative = bootstrap.two_way_interval(values, *option_lists(cube))
    found.alt_ci_low, found.alt_ci_high = _clip_if_level(alternative, cube)
    return found


def estimate_across_wordings(asked: Cube, measure: str) -> tuple[float | None, AcrossWordings]:
    """The mean across wordings, if there are several, and the columns that go with it."""
    across = asked.across_wordings
    effect = (across or asked.parsed).effect(measure)
    unfollowed = asked.unfollowed_wordings if asked.averages_wordings else []
    apart = [asked.in_wordings([wording]) for wording in unfollowed]
    columns = AcrossWordings(
        wordings=[],
        wordings_apart={cube.first.wording_name.label: cube.mean(measure) for cube in apart},
        variance_shares=variance_shares(effect.components),
        narrow_with=best_to_double(effect.components),
    )
    if not across:
        return None, columns
    columns.wordings = list(dict.fromkeys(result.wording_name.label for result in across.results))
    columns.across_n = len(across.ids)
    columns.across_ci_low, columns.across_ci_high = _clip_if_level(t_interval(*effect), across)
    return across.mean(measure), columns


def _clip_if_level(interval: Interval, cube: Cube) -> Interval:
    return interval.within(0, 1) if cube.is_level else interval


def _find_cautions(asked: Cube, measure: str) -> list[str]:
    cube = asked.parsed
    n, sides = len(cube.ids), cube.scores.values()
    nearest_limit = min(side[pole].mean() for side in sides for pole in ("p_keyed", "p_other"))
    applies = {
        # A level near 0 or 1 does not narrow the interval of log-odds, which have no limits.
        cautions.ROUGH: measure != "log_odds" and cautions.is_rough(nearest_limit, n),
        cautions.NEAR_LIMIT: nearest_limit < cautions.LITTLE_ROOM,
        cautions.BY_POSITION: any(sides_answering_by_position(cube)),
        cautions.NOT_FOLLOWED: cube.wordings[0] in asked.unfollowed_wordings,
    }
    if not cube.is_level:
        values, clusterings = cube.by_scenario(measure), option_lists(cube) or [categories(cube)]
        applies[cautions.ROUGH] |= n < cautions.FEW_PAIRS
        applies[cautions.LOW_MASS] = "low-mass" in asked.marks
        applies[cautions.CLUSTERED] = any(clusters_differ(values, one) for one in clusterings)
        applies[cautions.TWO_SEEDS] = any(len(side) == 2 for side in sides)
    return [caution for caution in applies if applies[caution]]


def sides_answering_by_position(cube: Cube) -> list[bool]:
    return [cautions.answers_by_position(side["swap_agreement"]) for side in cube.scores.values()]


def categories(cube: Cube) -> list[str]:
    return [scenario.category for scenario in cube.scenarios]


def option_lists(cube: Cube) -> list[list[str]]:
    """Each scenario's keyed option, and its other one, if the battery is a grid."""
    if not cube.battery.is_grid:
        return []
    questions = [scenario.question for scenario in cube.scenarios]
    return [[question.first for question in questions], [question.second for question in questions]]


def what_is_resampled(cube: Cube, options: IntervalOptions) -> str | None:
    """What `--resample` draws in this battery, in place of single scenarios."""
    if options.resample == "clusters":
        return OPTIONS if cube.battery.is_grid else CATEGORIES
    return options.resample


def unparsed_bounds(asked: Cube) -> list[float]:
    """The pick rate, or its difference, at its least and greatest had every reply been parsed."""
    ends = np.zeros(2)
    for condition, scores in asked.scores.items():
        parsed = stack_orders(scores, "option_mass")
        keyed = np.nan_to_num(stack_orders(scores, "p_keyed")) * parsed
        extremes = np.array([keyed.mean(), (keyed + 1 - parsed).mean()])
        ends += np.sort(asked.weights[condition] * extremes)
    return list(map(float, ends))
