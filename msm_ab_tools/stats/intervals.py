"""The one interval that is printed for a level, a contrast or a share of a gap."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.stats.bootstrap import ALPHA, Array, Flags, find_bootstrap_interval
from msm_ab_tools.stats.variance import ROUNDING, Mean, WeightedSum

# Differences have longer tails than levels, so their bootstrap needs more scenarios.
_LEAST_FOR_A_LEVEL, _LEAST_FOR_A_CONTRAST = 30, 80
_LEAST_MINORITY = 8
_FARTHEST_SHARE = 1e6


class Interval(NamedTuple):
    """Its ends are NaN where they are undefined."""

    mean: Mean
    low: Array
    high: Array
    is_bootstrap: Flags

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


def find_interval(total: WeightedSum, options: BootstrapOptions) -> Interval:
    """The protocol's bootstrap where it is valid, and otherwise the t interval of all terms."""
    mean, weights = total.mean(), total.weights
    half_width = mean.half_width()
    ends = np.array([mean.value - half_width, mean.value + half_width])
    if not total.is_share:
        is_valid = np.array(False)
    elif list(weights) == [1]:
        ends = _bend_at_limits(mean.value, half_width, total.n)
        # A level's clusters are ignored, so that it stays comparable with published levels.
        is_valid = _suits_bootstrap(total, _LEAST_FOR_A_LEVEL)
    else:
        ends = np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())
        is_valid = _suits_bootstrap(total, _LEAST_FOR_A_CONTRAST) & ~mean.is_clustered()
    if is_valid.any():
        ends[:, is_valid] = find_bootstrap_interval(total.add_up()[is_valid], options)
    return Interval(mean, ends[0], ends[1], is_valid)


def _bend_at_limits(level: Array, half_width: Array, n: int) -> Array:
    """The interval is symmetric in the level's logit.

    Within one scenario of a limit that would grow to hold everything, so it is taken from there.
    """
    centre = np.clip(level, 1 / n, 1 - 1 / n) if n > 1 else np.nan
    reach = half_width / (centre * (1 - centre))
    low, high = expit(logit(centre) - reach), expit(logit(centre) + reach)
    return np.array([np.where(level < centre, 0, low), np.where(level > centre, 1, high)])


def _suits_bootstrap(total: WeightedSum, least_scenarios: int) -> Flags:
    """Each side must be one run in one wording, and far enough from 0 and 1."""
    is_plain = all(side.scores.shape[-3:-1] == (1, 1) for side in total.sides)
    levels = np.mean(total.by_scenario, axis=-1)
    has_room = total.n * np.minimum(levels, 1 - levels).min(axis=0) >= _LEAST_MINORITY
    # Values that are all alike would give an interval of no width.
    varies = total.add_up().std(axis=-1) > ROUNDING
    return np.asarray(has_room & varies & is_plain & (total.n >= least_scenarios))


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
