"""The lean: the mean of the scenarios' log-odds over their standard deviation."""

import numpy as np

from msm_ab_tools.stats.bootstrap import Array

# With less spread than this, in log-odds, the lean would be a ratio of rounding errors.
_LEAST_SPREAD = 1e-4


def lean(log_odds: Array) -> Array:
    """Over the last axis, which holds the scenarios. NaN where it is undefined."""
    if log_odds.shape[-1] < 2:
        return np.full(log_odds.shape[:-1], np.nan)
    return _ratio(log_odds.mean(axis=-1), log_odds.var(axis=-1, ddof=1))


def lean_by_scenario(log_odds: Array) -> Array:
    """The jackknife's pseudo-values, centred on the lean.

    Their mean is the lean and their standard error is the jackknife's, so they can be paired,
    weighted and pooled like any other number that a scenario has.
    """
    n = log_odds.shape[-1]
    if n < 3:
        return np.full(log_odds.shape, np.nan)
    mean = log_odds.mean(axis=-1, keepdims=True)
    squares = np.square(log_odds - mean)
    variances_without = (squares.sum(axis=-1, keepdims=True) - squares * n / (n - 1)) / (n - 2)
    without = _ratio(mean - (log_odds - mean) / (n - 1), variances_without)
    influence = (n - 1) * (without.mean(axis=-1, keepdims=True) - without)
    return np.asarray(lean(log_odds)[..., None] + influence)


def _ratio(mean: Array, variance: Array) -> Array:
    return np.asarray(mean / np.sqrt(np.where(variance > _LEAST_SPREAD**2, variance, np.nan)))
