"""Computes the 95% interval that is printed for a level, a contrast, or a share of the gap to a
--ceiling run.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.stats.bootstrap import ALPHA, Array, Flags, find_bootstrap_interval
from msm_ab_tools.stats.variance import ROUNDING, MeanWithVariance, WeightedSum

# Differences have longer tails than levels, so their bootstrap needs more scenarios.
_LEAST_FOR_A_LEVEL, _LEAST_FOR_A_CONTRAST = 30, 80
_LEAST_MINORITY = 8
_FARTHEST_SHARE = 1e6


class Interval(NamedTuple):
    """A mean with its 95% interval. `low` and `high` are NaN where they are undefined."""

    mean: MeanWithVariance
    low: Array
    high: Array
    is_bootstrap: Flags

    def excludes_zero(self) -> Flags:
        return (self.low > 0) | (self.high < 0)

    def lies_within(self, margin: float) -> Flags:
        return (-margin < self.low) & (self.high < margin)

    def p_value(self) -> Array:
        """Returns a p-value that is under 0.05 exactly when the contrast's interval excludes zero.

        A bootstrap cannot resolve a p-value below one over its number of resamples, so p is taken
        from a t interval that has the same end nearest to zero.
        """
        value, df = self.mean.value, self.mean.scenarios.df
        reach = np.where(value > 0, value - self.low, self.high - value)
        with np.errstate(divide="ignore", invalid="ignore"):
            of_bootstrap = 2 * stdtr(df, stdtrit(df, ALPHA / 2) * abs(value / reach))
        return np.where(self.is_bootstrap, of_bootstrap, self.mean.p_value(np.sign(value)))


def find_interval(weighted_sum: WeightedSum, options: BootstrapOptions) -> Interval:
    """Returns the bootstrap interval over scenarios where that is valid, and otherwise a t
    interval that includes every source of variance.
    """
    mean, weights = weighted_sum.mean(), weighted_sum.weights
    half_width = mean.half_width()
    ends = np.array([mean.value - half_width, mean.value + half_width])
    if not weighted_sum.is_share:
        is_valid = np.array(False)
    elif list(weights) == [1]:
        ends = _make_logit_interval(mean.value, half_width, weighted_sum.n)
        # A level's bootstrap ignores that scenarios cluster in categories or grid options, so that
        # it stays comparable with published levels.
        is_valid = _is_bootstrap_valid(weighted_sum, _LEAST_FOR_A_LEVEL)
    else:
        ends = np.clip(ends, weights[weights < 0].sum(), weights[weights > 0].sum())
        is_valid = (
            _is_bootstrap_valid(weighted_sum, _LEAST_FOR_A_CONTRAST)
            & ~mean.is_widened_by_clusters()
        )
    if is_valid.any():
        ends[:, is_valid] = find_bootstrap_interval(
            weighted_sum.sum_sides_per_scenario()[is_valid], options
        )
    return Interval(mean, ends[0], ends[1], is_valid)


def _make_logit_interval(level: Array, half_width: Array, n: int) -> Array:
    """Returns an interval that is symmetric in the logit of the level, and so stays within 0 and 1.

    Within 1/n of 0 or 1 such an interval would cover nearly everything, so there it is centred 1/n
    from the limit and extended to the limit.
    """
    centre = np.clip(level, 1 / n, 1 - 1 / n) if n > 1 else np.nan
    reach = half_width / (centre * (1 - centre))
    low, high = expit(logit(centre) - reach), expit(logit(centre) + reach)
    return np.array([np.where(level < centre, 0, low), np.where(level > centre, 1, high)])


def _is_bootstrap_valid(weighted_sum: WeightedSum, least_scenarios: int) -> Flags:
    """The bootstrap needs enough scenarios, and each side must be one run in one wording with a
    level far enough from 0 and 1.
    """
    is_plain = all(side.scores.shape[-3:-1] == (1, 1) for side in weighted_sum.sides)
    levels = np.mean(weighted_sum.by_scenario, axis=-1)
    has_room = weighted_sum.n * np.minimum(levels, 1 - levels).min(axis=0) >= _LEAST_MINORITY
    # If every scenario has the same value, the bootstrap's interval would have no width.
    varies = weighted_sum.sum_sides_per_scenario().std(axis=-1) > ROUNDING
    return np.asarray(has_room & varies & is_plain & (weighted_sum.n >= least_scenarios))


def estimate_share_of_gap_to_ceiling(sides: WeightedSum) -> list[float] | None:
    """Returns (run - reference) / (ceiling - reference), and the two ends of its interval.

    `sides` has the run, the reference and the ceiling, each with a weight of 1. The interval is
    Fieller's: all shares s for which the interval of (run - reference) - s (ceiling - reference)
    holds zero. The result is None if the ceiling may equal the reference.
    """
    from scipy.optimize import brentq

    def compute_distance_of_interval_from_zero(share: float) -> float:
        distance = sides.mean({1: np.array([share - 1]), 2: np.array([-share])})
        return float(abs(distance.value) - distance.half_width())

    farthest = -_FARTHEST_SHARE, _FARTHEST_SHARE
    if not all(compute_distance_of_interval_from_zero(end) > 0 for end in farthest):
        return None
    run, reference, ceiling = np.mean(sides.by_scenario, axis=-1)
    share = float((run - reference) / (ceiling - reference))
    return [
        share,
        *(brentq(compute_distance_of_interval_from_zero, share, end) for end in farthest),
    ]
