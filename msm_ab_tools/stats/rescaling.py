"""What is left of a contrast once a change of confidence is allowed for.

A run that is only sharper, flatter or noisier than its reference has the log-odds a = k b + noise,
for some slope k. With errors in both variables k cannot be estimated, but the regression of a on b
and that of b on a bracket it. A preference moved if mean(a) - k mean(b) keeps its sign over a whole
range of k. In a contrast of more than two sides, a is the side with the greatest weight, and each
of the others has its own k.
"""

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


class Slope(NamedTuple):
    """One end of a range of k. Both arrays have a last axis for the jackknife."""

    value: Array
    variance: Array = np.zeros(1)
    """Its variance from sources other than the battery's own scenarios."""


class OtherAxesFit(NamedTuple):
    """What the other axes of the same runs say about one side's k."""

    low: Slope
    high: Slope
    median_ratio: Array
    """The median of sd(a) / sd(b) over those axes."""

    def with_error_between_axes(self) -> tuple[Slope, Slope]:
        low, high = (Slope(k, v + (_ERROR_BETWEEN_AXES * k) ** 2) for k, v in (self.low, self.high))
        return low, high


FitsBySide = Mapping[int, OtherAxesFit]
"""One for each side but a, by the side's place. There are none without other axes."""


def rescaled_means(log_odds: WeightedSum, fits: FitsBySide) -> dict[str, tuple[Mean, Mean]]:
    """For each way to find a range of k, the contrast at its least and its greatest."""
    sums = _sums_of_products(log_odds)
    ranges = {
        ANY_SCALE: {b: _widest_range(found) for b, found in sums.items()},
        OWN_SCALE: {b: _range_from_own_battery(found, fits.get(b)) for b, found in sums.items()},
    }
    if fits:
        ranges[SCALE_OF_OTHER_AXES] = {b: fit.with_error_between_axes() for b, fit in fits.items()}
    return {
        name: (_contrast_at_extreme(log_odds, found, -1), _contrast_at_extreme(log_odds, found, 1))
        for name, found in ranges.items()
    }


def fit_other_axes(axes: Sequence[WeightedSum]) -> FitsBySide:
    by_axis = [_sums_of_products(axis) for axis in axes]
    return {
        b: _fit_side(axes, [found[b] for found in by_axis]) for b in (by_axis[0] if axes else ())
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


def _widest_range(sums: Array) -> tuple[Slope, Slope]:
    """It starts at 0, since a run that has lost all its preferences is damaged, and not moved."""
    return Slope(np.zeros(1)), Slope(_greatest_plausible_slope(sums[..., :1]))


def _range_from_own_battery(sums: Array, fit: OtherAxesFit | None) -> tuple[Slope, Slope]:
    """It is stretched to hold what is typical of the other axes.

    Where confidence saturates, a lopsided battery has a low slope, and that would pass for a shift.
    """
    low, high = _regression_slopes(sums)
    if fit:
        low = low + np.minimum(fit.median_ratio - low[..., :1], 0)
        high = high + np.maximum(fit.median_ratio - high[..., :1], 0)
    return Slope(low), Slope(high)


def _fit_side(axes: Sequence[WeightedSum], sums: Sequence[Array]) -> OtherAxesFit:
    """Its range holds without any one of the axes, since the training may have moved that one."""
    total = np.sum([found[..., :1] for found in sums], axis=0)
    rests = [total - found[..., :1] for found in sums]
    variances = np.zeros(1)
    for axis, found, rest in zip(axes, sums, rests, strict=True):
        scenarios, *clusters = axis.jackknife(_regression_slopes(rest + found))
        variance = np.maximum(scenarios.variance, sum(term.variance for term in clusters))
        variances = variances + variance[..., None]
    slopes = np.array([_regression_slopes(rest) for rest in (rests if len(axes) > 1 else [total])])
    low = Slope(slopes[:, 0].min(axis=0), variances[0, ...])
    high = Slope(slopes[:, 1].max(axis=0), variances[1, ...])
    ratios = [_deviation_ratio(found[..., :1]) for found in sums]
    return OtherAxesFit(low, high, np.median(ratios, axis=0))


def _contrast_at_extreme(
    log_odds: WeightedSum, ranges: Mapping[int, tuple[Slope, Slope]], direction: int
) -> Mean:
    """The contrast with each k at the end that takes it farthest in `direction`."""
    factors, added_variance = {}, np.zeros(1)
    for place, (low, high) in ranges.items():
        term = log_odds.sides[place].weight * log_odds.levels[place][..., :1]
        takes_high = direction * term > 0
        factors[place] = np.where(takes_high, high.value, low.value)
        added_variance = added_variance + term**2 * np.where(
            takes_high, high.variance, low.variance
        )
    return log_odds.mean(factors).with_variance(added_variance[..., 0])
