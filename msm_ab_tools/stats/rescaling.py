"""What is left of a contrast once a change of confidence is allowed for.

A run that is only sharper, flatter or noisier than its reference has the log-odds a = k b + noise,
for some slope k. With errors in both variables k cannot be estimated, but the regression of a on b
and that of b on a bracket it. A preference moved if mean(a) - k mean(b) keeps its sign over a whole
range of k. In a contrast of more than two sides, a is the side with the greatest weight, and each
of the others has its own k.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.variance import MeanWithVariance, WeightedSum

ANY_SCALE, OWN_SCALE, SCALE_OF_OTHER_AXES = "any scale", "own scale", "scale of the other axes"

# The steepest plausible slope of a run's log-odds against its reference's is _GREATEST_SLOPE, or
# _GREATEST_MULTIPLE times the ratio of their standard deviations if that is greater.
_GREATEST_SLOPE, _GREATEST_MULTIPLE = 4, 2
# Confidence does not change equally on all axes, so a slope that is fitted on other axes gets an
# extra standard error of this share of the slope.
_ERROR_BETWEEN_AXES = 0.15
# A variance of log-odds below this is made of rounding errors.
_LEAST_VARIANCE = 1e-8


class SlopeRange(NamedTuple):
    """The least and the greatest plausible slope of a run's log-odds on its reference's.

    The last axis of each holds the slope from all scenarios, followed by any slopes that were
    fitted with one scenario or cluster left out, for the jackknife.
    """

    low: Array
    high: Array
    variances: Array = np.zeros((2, 1))
    """The variance of `low` and of `high` that does not come from this battery's own scenarios."""


def bound_contrast_under_confidence_change(
    log_odds: WeightedSum, other_axes: Sequence[WeightedSum] = ()
) -> dict[str, list[MeanWithVariance]]:
    """Returns the least and the greatest difference in log-odds that remains if the run is
    merely more or less confident than its reference, whose log-odds are then multiplied by a
    slope.

    There is one such pair for each range of slopes: all plausible slopes, those fitted on this
    battery, and those fitted on `other_axes` if there are any.
    """
    ranges: dict[str, dict[int, SlopeRange]] = defaultdict(dict)
    of_other_axes = list(map(_compute_regression_sums_between_sides, other_axes))
    for b, sums in _compute_regression_sums_between_sides(log_odds).items():
        # The range of slopes starts at 0, so that a run that has only lost its preferences does not
        # count as moved.
        ranges[ANY_SCALE][b] = SlopeRange(
            np.zeros(1), _find_greatest_plausible_slope(sums[..., :1])
        )
        low, high = _fit_forward_and_reverse_slopes(sums)
        if others := [found[b] for found in of_other_axes]:
            ranges[SCALE_OF_OTHER_AXES][b] = _fit_slope_range_on_other_axes(other_axes, others)
            # A battery on which the model is already nearly certain has a low slope, which could be
            # mistaken for a shift. So its range of slopes is widened to include the other axes'
            # median.
            typical = np.median(
                [_compute_standard_deviation_ratio(found[..., :1]) for found in others], axis=0
            )
            low = low + np.minimum(typical - low[..., :1], 0)
            high = high + np.maximum(typical - high[..., :1], 0)
        ranges[OWN_SCALE][b] = SlopeRange(low, high)
    return {
        name: [
            _compute_contrast_at_extreme_slopes(log_odds, found, direction) for direction in (-1, 1)
        ]
        for name, found in ranges.items()
    }


def _compute_regression_sums_between_sides(log_odds: WeightedSum) -> dict[int, Array]:
    """Returns the sums that a regression between two sides' log-odds needs: the centred sums of
    squares and of products over the scenarios, S_aa, S_ab and S_bb.

    Side a is the one with the greatest weight. There is an entry for each other side b, by its
    index.
    """
    sides = log_odds.sides
    centred = [values - values.mean(axis=-1, keepdims=True) for values in log_odds.by_scenario]
    offsets = [levels - levels[..., :1] for levels in log_odds.levels]

    def sum_products_of_centred_log_odds(one_side: int, other_side: int) -> Array:
        covariance = (
            log_odds.compute_leave_one_out_means(centred[one_side] * centred[other_side])
            - offsets[one_side] * offsets[other_side]
        )
        return log_odds.n * covariance

    a = max(range(len(sides)), key=lambda place: sides[place].weight)
    squares = sum_products_of_centred_log_odds(a, a)
    others = (b for b in range(len(sides)) if b != a)
    return {
        b: np.stack(
            [
                squares,
                sum_products_of_centred_log_odds(a, b),
                sum_products_of_centred_log_odds(b, b),
            ]
        )
        for b in others
    }


def _compute_standard_deviation_ratio(regression_sums: Array) -> Array:
    aa, _, bb = np.maximum(regression_sums, _LEAST_VARIANCE)
    return np.asarray(np.sqrt(aa / bb))


def _find_greatest_plausible_slope(regression_sums: Array) -> Array:
    return np.asarray(
        np.maximum(
            _GREATEST_SLOPE,
            _GREATEST_MULTIPLE * _compute_standard_deviation_ratio(regression_sums),
        )
    )


def _fit_forward_and_reverse_slopes(regression_sums: Array) -> Array:
    """Returns the slope from regressing a run's log-odds on its reference's, and the inverse of
    the slope from regressing the reference's on the run's.

    If the two runs are not positively correlated, it returns 0 and the greatest plausible slope.
    """
    (aa, _, bb), limit = (
        np.maximum(regression_sums, _LEAST_VARIANCE),
        _find_greatest_plausible_slope(regression_sums),
    )
    is_related = regression_sums[1] > _LEAST_VARIANCE
    ab = np.where(is_related, regression_sums[1], 1)
    return np.where(
        is_related, np.minimum([ab / bb, aa / ab], limit), [np.zeros_like(limit), limit]
    )


def _fit_slope_range_on_other_axes(
    axes: Sequence[WeightedSum], sums: Sequence[Array]
) -> SlopeRange:
    """Returns a range of slopes that covers the fits with each axis left out in turn, since
    training may really have moved any one axis.
    """
    total = np.sum([found[..., :1] for found in sums], axis=0)
    rests = [total - found[..., :1] for found in sums]
    variances = np.zeros(1)
    for axis, found, rest in zip(axes, sums, rests, strict=True):
        scenarios, *clusters = axis.estimate_jackknife_variances(
            _fit_forward_and_reverse_slopes(rest + found)
        )
        variance = np.maximum(scenarios.variance, sum(term.variance for term in clusters))
        variances = variances + variance[..., None]
    slopes = np.array(
        [_fit_forward_and_reverse_slopes(rest) for rest in (rests if len(axes) > 1 else [total])]
    )
    low, high = ends = np.array([slopes[:, 0].min(axis=0), slopes[:, 1].max(axis=0)])
    return SlopeRange(low, high, variances + (_ERROR_BETWEEN_AXES * ends) ** 2)


def _compute_contrast_at_extreme_slopes(
    log_odds: WeightedSum, ranges: Mapping[int, SlopeRange], direction: int
) -> MeanWithVariance:
    """Returns the contrast with each side's slope at whichever end of its range moves the
    contrast farthest in `direction`.
    """
    factors, added_variance = {}, np.zeros(1)
    for place, (low, high, (of_low, of_high)) in ranges.items():
        term = log_odds.sides[place].weight * log_odds.levels[place][..., :1]
        takes_high = direction * term > 0
        factors[place] = np.where(takes_high, high, low)
        added_variance = added_variance + term**2 * np.where(takes_high, of_high, of_low)
    return log_odds.mean(factors).add_variance(added_variance[..., 0])
