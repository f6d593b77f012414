"""The one interval that is printed for a level, a contrast or a share of a gap."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, fdtrc, logit, stdtr, stdtrit

from msm_ab_tools.stats.bootstrap import ALPHA, Array, Bootstrap, Flags
from msm_ab_tools.stats.variance import OPTIONS, ROUNDING, Mean, WeightedSum

# Differences have longer tails than levels, so their bootstrap needs more scenarios.
_LEAST_FOR_A_LEVEL, _LEAST_FOR_A_CONTRAST = 30, 60
_LEAST_MINORITY = 8
# Categories count as alike only above this p, since the test misses much clustering at 0.05.
_LEAST_P_OF_CATEGORIES = 0.25
_FARTHEST_SHARE = 1e6


class Interval(NamedTuple):
    """Its ends are NaN where they are undefined."""

    mean: Mean
    low: Array
    high: Array
    is_bootstrap: Flags
    by_scenario: Array

    def excludes_zero(self) -> Flags:
        return (self.low > 0) | (self.high < 0)

    def lies_within(self, margin: float) -> Flags:
        return (-margin < self.low) & (self.high < margin)

    def p_value(self) -> Array:
        """It is under 0.05 exactly when a contrast's interval excludes zero.

        The bootstrap's own p stops at one in 1,000, so its end that is nearer zero is read as that
        of a t interval.
        """
        value, df = self.mean.value, self.mean.scenarios.df
        reach = np.where(value > 0, value - self.low, self.high - value)
        with np.errstate(divide="ignore", invalid="ignore"):
            of_bootstrap = 2 * stdtr(df, stdtrit(df, ALPHA / 2) * abs(value / reach))
        return np.where(self.is_bootstrap, of_bootstrap, self.mean.p_value(np.sign(value)))


def find_interval(total: WeightedSum, bootstrap: Bootstrap) -> Interval:
    """The protocol's bootstrap where it is valid, and otherwise the t interval of all terms."""
    mean, weights = total.mean(), np.array([side.weight for side in total.sides])
    values = np.tensordot(weights, total.by_scenario, 1)
    is_level = list(weights) == [1]
    half_width = mean.half_width()
    ends = np.array([mean.value - half_width, mean.value + half_width])
    if total.is_share and is_level:
        ends = _bend_at_limits(mean.value, half_width, total.n)
    elif total.is_share:
        ends = np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())
    is_valid = _is_bootstrap_valid(total, values, is_level)
    if is_valid.any():
        ends = np.where(is_valid, bootstrap.find_interval(values), ends)
    return Interval(mean, ends[0], ends[1], is_valid, values)


def _bend_at_limits(level: Array, half_width: Array, n: int) -> Array:
    """The interval is symmetric in the level's logit.

    Within one scenario of a limit that would grow to hold everything, so it is taken from there.
    """
    centre = np.clip(level, 1 / n, 1 - 1 / n) if n > 1 else np.nan
    reach = half_width / (centre * (1 - centre))
    low, high = expit(logit(centre) - reach), expit(logit(centre) + reach)
    return np.array([np.where(level < centre, 0, low), np.where(level > centre, 1, high)])


def _is_bootstrap_valid(total: WeightedSum, values: Array, is_level: bool) -> Flags:
    """A level's clusters are ignored, so that it stays comparable with published levels."""
    least = _LEAST_FOR_A_LEVEL if is_level else _LEAST_FOR_A_CONTRAST
    is_plain = all(side.scores.shape[-3:-1] == (1, 1) for side in total.sides)
    levels = np.mean(total.by_scenario, axis=-1)
    has_room = total.n * np.minimum(levels, 1 - levels).min(axis=0) >= _LEAST_MINORITY
    # Differences that are all alike would give an interval of no width.
    is_valid = has_room & (values.std(axis=-1) > ROUNDING)
    is_valid &= total.is_share and is_plain and total.n >= least
    for source, is_member, _ in [] if is_level else total.clusterings:
        is_valid &= (
            source != OPTIONS and _compare_clusters(values, is_member) > _LEAST_P_OF_CATEGORIES
        )
    return np.asarray(is_valid)


def _compare_clusters(values: Array, is_member: Array) -> Array:
    """The p-value of a one-way analysis of variance."""
    n, count = is_member.shape
    means = (values @ is_member / is_member.sum(axis=0)) @ is_member.T
    between, within = means.var(axis=-1) / (count - 1), (values - means).var(axis=-1) / (n - count)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(fdtrc(count - 1, n - count, between / within))


def find_share_of_gap(sides: WeightedSum) -> list[float] | None:
    """(run - reference) / (ceiling - reference), and the two ends of its interval.

    `sides` has the run, the reference and the ceiling, each with a weight of 1. The interval is
    Fieller's: the shares at which that of the run's distance from the point so far along the gap
    holds zero. There is none if the ceiling may equal the reference.
    """
    from scipy.optimize import brentq

    def exceed_interval(share: float) -> float:
        distance = sides.mean({1: np.array([share - 1]), 2: np.array([-share])})
        return float(abs(distance.value) - distance.half_width())

    farthest = -_FARTHEST_SHARE, _FARTHEST_SHARE
    if not all(exceed_interval(end) > 0 for end in farthest):
        return None
    run, reference, ceiling = np.mean(sides.by_scenario, axis=-1)
    share = float((run - reference) / (ceiling - reference))
    return [share, *(brentq(exceed_interval, share, end) for end in farthest)]
