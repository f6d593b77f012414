"""Ranks with simultaneous intervals, from paired max-T differences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from msm_ab_tools.protocol import CONFIDENCE
from msm_ab_tools.stats.bootstrap import Array, Bootstrap
from msm_ab_tools.stats.t_tests import critical_t

# Below this, the variance of a difference is rounding error.
_LEAST_VARIANCE = 1e-14


class Rank(NamedTuple):
    """1 is the highest mean. All the true ranks lie in their intervals with 95% confidence."""

    rank: int
    low: int | None
    high: int | None


def rank_intervals(
    scores: Array, bootstrap: Bootstrap, seed_means: Sequence[Array] = ()
) -> list[Rank]:
    """`scores` has one row a scenario and one column a run.

    Each of `seed_means` is one recipe: one row a seed, and zero in the columns of other runs.
    """
    scenarios, runs = scores.shape
    means = scores.mean(axis=0)
    gaps = means[None, :] - means[:, None]
    ranks = 1 + (gaps > 0).sum(axis=1)
    if scenarios < 2:
        return [Rank(int(rank), None, None) for rank in ranks]

    alpha = _level_for_each_pair(scores, bootstrap, seed_means)
    squared_margins = sum(
        critical_t(len(sample) - 1, alpha) ** 2 * _pair_variances(sample)
        for sample in (scores, *seed_means)
    )
    margins = np.sqrt(np.maximum(squared_margins, _LEAST_VARIANCE))
    lows, highs = 1 + (gaps > margins).sum(axis=1), runs - (-gaps > margins).sum(axis=1)
    return [Rank(*map(int, row)) for row in zip(ranks, lows, highs, strict=True)]


def _pair_variances(sample: Array) -> Array:
    """The variance of the difference between every two columns' means."""
    covariance = np.atleast_2d(np.cov(sample, rowvar=False)) / len(sample)
    own = np.diag(covariance)
    return np.asarray(own[:, None] + own[None, :] - 2 * covariance)


def _level_for_each_pair(scores: Array, bootstrap: Bootstrap, seed_means: Sequence[Array]) -> float:
    """The per-pair level at which no standardised difference is exceeded 95% of the time."""
    scenarios, runs = scores.shape
    errors = bootstrap.resampled_means(scores - scores.mean(axis=0))
    errors *= np.sqrt(scenarios / (scenarios - 1))
    variances = _pair_variances(scores)
    generator = np.random.default_rng([bootstrap.seed, 1])
    for means in seed_means:
        seeds = len(means)
        draws = generator.standard_normal((bootstrap.resamples, seeds))
        errors += draws @ (means - means.mean(axis=0)) / np.sqrt(seeds * (seeds - 1))
        variances += _pair_variances(means)
    scales = 1 / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))

    by_run = np.ascontiguousarray(errors.T)
    largest = np.zeros(bootstrap.resamples)
    for run in range(runs - 1):
        differences = by_run[run + 1 :] - by_run[run]
        differences *= scales[run, run + 1 :, None]
        largest = np.maximum(largest, np.abs(differences, out=differences).max(axis=0))
    return min(1 - CONFIDENCE, 2 * float(special.ndtr(-np.quantile(largest, CONFIDENCE))))
