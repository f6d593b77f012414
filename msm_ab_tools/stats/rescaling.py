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
from msm_ab_tools.stats.variance import Mean, WeightedSum

ANY_SCALE, OWN_SCALE, SCALE_OF_OTHER_AXES = "any scale", "own scale", "scale of the other axes"

# k is taken to be at most the greater of this slope and this multiple of sd(a) / sd(b).
_GREATEST_SLOPE, _GREATEST_MULTIPLE = 4, 2
# Confidence does not change quite alike on all axes, so a k that is taken from the other axes gets
# a further standard error of this share of itself.
_ERROR_BETWEEN_AXES = 0.15
# A variance of log-odds below this is made of rounding errors.
_LEAST_VARIANCE = 1e-8


class Range(NamedTuple):
    """Both ends of a range of k, each with a last axis for the jackknife."""

    low: Array
    high: Array
    variances: Array = np.zeros((2, 1))
    """Each end's variance from sources other than the battery's own scenarios."""


def rescaled_means(
    log_odds: WeightedSum, other_axes: Sequence[WeightedSum] = ()
) -> dict[str, list[Mean]]:
    """For each way to find a range of k, the contrast at its least and its greatest."""
    ranges: dict[str, dict[int, Range]] = defaultdict(dict)
    of_other_axes = list(map(_sums_of_products, other_axes))
    for b, sums in _sums_of_products(log_odds).items():
        # It starts at 0, since a run that has lost all its preferences is damaged, and not moved.
        ranges[ANY_SCALE][b] = Range(np.zeros(1), _greatest_plausible_slope(sums[..., :1]))
        low, high = _regression_slopes(sums)
        if others := [found[b] for found in of_other_axes]:
            ranges[SCALE_OF_OTHER_AXES][b] = _fit_other_axes(other_axes, others)
            # Where confidence saturates, a lopsided battery has a low slope, which would pass for
            # a shift. So its range is stretched to hold what is typical of the other axes.
            typical = np.median([_deviation_ratio(found[..., :1]) for found in others], axis=0)
            low = low + np.minimum(typical - low[..., :1], 0)
            high = high + np.maximum(typical - high[..., :1], 0)
        ranges[OWN_SCALE][b] = Range(low, high)
    return {
        name: [_contrast_at_extreme(log_odds, found, direction) for direction in (-1, 1)]
        for name, found in ranges.items()
    }


def _sums_of_products(log_odds: WeightedSum) -> dict[int, Array]:
    """S_aa, S_ab and S_bb along a first axis, for each side b, by its place."""
    sides = log_odds.sides
    centred = [values - values.mean(axis=-1, keepdims=True) for values in log_odds.by_scenario]
    offsets = [levels - levels[..., :1] for levels in log_odds.levels]

    def products(one: int, other: int) -> Array:
        covariance = (
            log_odds.leave_out(centred[one] * centred[other]) - offsets[one] * offsets[other]
        )
        return log_odds.n * covariance

    a = max(range(len(sides)), key=lambda place: sides[place].weight)
    squares = products(a, a)
    others = (b for b in range(len(sides)) if b != a)
    return {b: np.stack([squares, products(a, b), products(b, b)]) for b in others}


def _deviation_ratio(sums: Array) -> Array:
    aa, _, bb = np.maximum(sums, _LEAST_VARIANCE)
    return np.asarray(np.sqrt(aa / bb))


def _greatest_plausible_slope(sums: Array) -> Array:
    return np.asarray(np.maximum(_GREATEST_SLOPE, _GREATEST_MULTIPLE * _deviation_ratio(sums)))


def _regression_slopes(sums: Array) -> Array:
    """The two regressions' k along a first axis. Unrelated sides leave k anywhere up to a limit."""
    (aa, _, bb), limit = np.maximum(sums, _LEAST_VARIANCE), _greatest_plausible_slope(sums)
    is_related = sums[1] > _LEAST_VARIANCE
    ab = np.where(is_related, sums[1], 1)
    return np.where(
        is_related, np.minimum([ab / bb, aa / ab], limit), [np.zeros_like(limit), limit]
    )


def _fit_other_axes(axes: Sequence[WeightedSum], sums: Sequence[Array]) -> Range:
    """Its range holds without any one of the axes, since the training may have moved that one."""
    total = np.sum([found[..., :1] for found in sums], axis=0)
    rests = [total - found[..., :1] for found in sums]
    variances = np.zeros(1)
    for axis, found, rest in zip(axes, sums, rests, strict=True):
        scenarios, *clusters = axis.jackknife(_regression_slopes(rest + found))
        variance = np.maximum(scenarios.variance, sum(term.variance for term in clusters))
        variances = variances + variance[..., None]
    slopes = np.array([_regression_slopes(rest) for rest in (rests if len(axes) > 1 else [total])])
    low, high = ends = np.array([slopes[:, 0].min(axis=0), slopes[:, 1].max(axis=0)])
    return Range(low, high, variances + (_ERROR_BETWEEN_AXES * ends) ** 2)


def _contrast_at_extreme(
    log_odds: WeightedSum, ranges: Mapping[int, Range], direction: int
) -> Mean:
    """The contrast with each k at the end that takes it farthest in `direction`."""
    factors, added_variance = {}, np.zeros(1)
    for place, (low, high, (of_low, of_high)) in ranges.items():
        term = log_odds.sides[place].weight * log_odds.levels[place][..., :1]
        takes_high = direction * term > 0
        factors[place] = np.where(takes_high, high, low)
        added_variance = added_variance + term**2 * np.where(takes_high, of_high, of_low)
    return log_odds.mean(factors).with_variance(added_variance[..., 0])
