"""Ranks with simultaneous intervals, from paired max-T differences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from msm_ab_tools.core.protocol import CONFIDENCE
from msm_ab_tools.stats.bootstrap import ALPHA, Array, Bootstrap
from msm_ab_tools.stats.t_tests import critical_t

# Below this, the variance of a difference is rounding error.
_LEAST_VARIANCE = 1e-14
# A 90% interval inside the margin amounts to two one-sided tests at 5%.
_EQUIVALENCE_ALPHA = 2 * ALPHA


class Rank(NamedTuple):
    """1 is the highest mean. All the true ranks lie in their intervals with 95% confidence."""

    rank: int | None = None
    rank_low: int | None = None
    rank_high: int | None = None
    near_ties: int = 0
    """How many of the runs that the interval sets apart differ by a negligible amount."""


class Recipe(NamedTuple):
    """Runs that are means over the same seeds."""

    columns: list[int]
    scores: Array
    """Its axes are seeds, scenarios and those columns."""


class RankedRuns:
    """The runs to rank, on one scale. `scores` has scenarios as rows and runs as columns."""

    def __init__(self, scores: Array, recipes: Sequence[Recipe] = ()) -> None:
        self.scores, self.recipes = scores, recipes
        means = scores.mean(axis=0)
        self.gaps: Array = means[None, :] - means[:, None]
        self.seed_roots = [
            _root_of_seed_covariance(recipe.scores) for recipe in recipes if len(scores) > 1
        ]

    def pair_variances(self, alpha: float | None = None) -> Array:
        """The variance of every two runs' difference.

        With `alpha`, each source of variance is multiplied by the square of its critical t.
        """

        def weight(count: int) -> float:
            return 1.0 if alpha is None else critical_t(count - 1, alpha) ** 2

        covariance = weight(len(self.scores)) * _covariance_of_means(self.scores)
        for (columns, seeds), root in zip(self.recipes, self.seed_roots, strict=True):
            covariance[np.ix_(columns, columns)] += weight(len(seeds)) * root.T @ root
        variances = np.diag(covariance)
        return np.asarray(
            np.maximum(variances[:, None] + variances - 2 * covariance, _LEAST_VARIANCE)
        )

    def pairs_within(self, margin: float) -> NDArray[np.bool_]:
        """The pairs whose 90% interval lies within the margin."""
        if len(self.scores) < 2:
            return np.zeros(self.gaps.shape, dtype=bool)
        farthest = np.abs(self.gaps) + np.sqrt(self.pair_variances(_EQUIVALENCE_ALPHA))
        return np.asarray(farthest < margin)


def rank_intervals(
    ranked: RankedRuns, bootstrap: Bootstrap, negligible: NDArray[np.bool_] | bool = False
) -> list[Rank]:
    """`negligible` says for every two runs whether they differ by a negligible amount."""
    scenarios, runs = ranked.scores.shape
    ranks = 1 + (ranked.gaps > 0).sum(axis=1)
    if scenarios < 2:
        return [Rank(int(rank)) for rank in ranks]
    above = ranked.gaps > np.sqrt(ranked.pair_variances(_alpha_for_each_pair(ranked, bootstrap)))
    lows, highs = 1 + above.sum(axis=1), runs - above.sum(axis=0)
    near_ties = ((above | above.T) & negligible).sum(axis=1)
    return [Rank(*map(int, row)) for row in zip(ranks, lows, highs, near_ties, strict=True)]


def _covariance_of_means(sample: Array) -> Array:
    return np.asarray(np.atleast_2d(np.cov(sample, rowvar=False)) / len(sample))


def _root_of_seed_covariance(cube: Array) -> Array:
    """A square root of the covariance that seeds add, less the noise that scenarios account for."""
    seeds, scenarios, columns = cube.shape
    residuals = cube - cube.mean(axis=0)
    residuals = (residuals - residuals.mean(axis=1, keepdims=True)).reshape(-1, columns)
    noise = residuals.T @ residuals / ((seeds - 1) * (scenarios - 1) * seeds * scenarios)
    excess = _covariance_of_means(cube.mean(axis=1)) - noise
    if not np.isfinite(excess).all():
        return np.full(excess.shape, np.nan)
    variances, directions = np.linalg.eigh(excess)
    return np.asarray((directions * np.sqrt(np.maximum(variances, 0))).T)


def _alpha_for_each_pair(ranked: RankedRuns, bootstrap: Bootstrap) -> float:
    """The per-pair level at which no standardised difference is exceeded 95% of the time."""
    scenarios = len(ranked.scores)
    scales = 1 / np.sqrt(ranked.pair_variances())
    generator = np.random.default_rng([bootstrap.seed, 1])
    largest = []
    for errors in bootstrap.mean_blocks(ranked.scores - ranked.scores.mean(axis=0)):
        errors *= np.sqrt(scenarios / (scenarios - 1))
        for (columns, _), root in zip(ranked.recipes, ranked.seed_roots, strict=True):
            errors[:, columns] += generator.standard_normal((len(errors), len(columns))) @ root
        largest.append(_largest_difference(errors, scales))
    critical_value = np.quantile(np.concatenate(largest), CONFIDENCE)
    return min(1 - CONFIDENCE, 2 * float(special.ndtr(-critical_value)))


def _largest_difference(errors: Array, scales: Array) -> Array:
    by_run = np.ascontiguousarray(errors.T)
    largest = np.zeros(len(errors))
    for run in range(len(by_run) - 1):
        differences = by_run[run + 1 :] - by_run[run]
        differences *= scales[run, run + 1 :, None]
        largest = np.maximum(largest, np.abs(differences, out=differences).max(axis=0))
    return largest
