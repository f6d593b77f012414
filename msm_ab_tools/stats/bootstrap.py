"""Percentile bootstrap intervals of a mean: over scenarios, clusters, or a grid's two lists."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.protocol import CONFIDENCE, RESAMPLES, SEED

Array = NDArray[np.float64]
ALPHA = 1 - CONFIDENCE

_CELLS_PER_BLOCK = 2_000_000


class Interval(NamedTuple):
    """Both ends are None where the interval is undefined."""

    low: float | None = None
    high: float | None = None

    def within(self, lowest: float, highest: float) -> "Interval":
        if self.low is None or self.high is None:
            return self
        return Interval(max(self.low, lowest), min(self.high, highest))


@dataclass(frozen=True)
class Bootstrap:
    """Every interval starts again from the seed, so none depends on what else is computed."""

    resamples: int = RESAMPLES
    seed: int = SEED

    def resampled_means(self, values: Array) -> Array:
        """The mean of each resample. The columns of 2-D values are resampled together."""
        return np.concatenate(list(self.mean_blocks(values)))

    def mean_blocks(self, values: Array) -> Iterator[Array]:
        """The same means, a few resamples at a time, so that memory does not grow with them."""
        n = len(values)
        step = max(1, _CELLS_PER_BLOCK // max(values.shape))
        if self.resamples <= step:
            yield _cached_counts(self, n) @ values / n
            return
        generator = np.random.default_rng(self.seed)
        for start in range(0, self.resamples, step):
            yield _draw_counts(generator, min(step, self.resamples - start), n) @ values / n

    def scenario_interval(self, values: Array) -> Interval:
        """The protocol's interval. For a paired contrast, pass the differences."""
        return _percentiles(self.resampled_means(values)) if len(values) > 1 else Interval()

    def ratio_interval(self, numerators: Array, denominators: Array) -> Interval:
        """The interval of the ratio of two means, with the same scenarios drawn for both."""
        above, below = self.resampled_means(np.column_stack([numerators, denominators])).T
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = _percentiles(above / below)
        return ends if np.isfinite(np.array(ends, dtype=float)).all() else Interval()

    def cluster_interval(self, values: Array, clusters: Sequence[Hashable]) -> Interval:
        """Resamples whole clusters."""
        index, count = numbered(clusters)
        if count < 2:
            return Interval()
        totals = np.column_stack([np.bincount(index, values), np.bincount(index)]).astype(float)
        sums, sizes = self.resampled_means(totals).T
        return _widen_for_few_clusters(sums / sizes, float(values.mean()), count)

    def two_way_interval(
        self, values: Array, rows: Sequence[Hashable], columns: Sequence[Hashable]
    ) -> Interval:
        """Resamples the rows and the columns of a full grid, independently."""
        (row, height), (column, width) = numbered(rows), numbered(columns)
        if min(height, width) < 2 or len(values) != height * width:
            return Interval()
        grid = np.zeros((height, width))
        grid[row, column] = values
        generator = np.random.default_rng(self.seed)
        row_counts, column_counts = (_draw_counts(generator, self.resamples, n) for n in grid.shape)
        means = ((row_counts @ grid) * column_counts).sum(axis=1) / grid.size
        return _widen_for_few_clusters(means, float(values.mean()), min(height, width))


@lru_cache(maxsize=8)
def _cached_counts(bootstrap: Bootstrap, n: int) -> Array:
    return _draw_counts(np.random.default_rng(bootstrap.seed), bootstrap.resamples, n)


def _draw_counts(generator: np.random.Generator, resamples: int, n: int) -> Array:
    """How often each of n things is drawn in each resample."""
    draws = generator.integers(0, n, (resamples, n)) + n * np.arange(resamples)[:, None]
    counts = np.bincount(draws.ravel(), minlength=resamples * n)
    return counts.reshape(resamples, n).astype(np.float64)


def numbered(labels: Sequence[Hashable]) -> tuple[NDArray[np.intp], int]:
    numbers = {label: number for number, label in enumerate(sorted(set(labels), key=str))}
    return np.array([numbers[label] for label in labels]), len(numbers)


def _percentiles(means: Array) -> Interval:
    low, high = np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2])
    return Interval(float(low), float(high))


def _widen_for_few_clusters(means: Array, estimate: float, clusters: int) -> Interval:
    """With few clusters plain percentiles are too narrow, by the ratio of t's interval to z's."""
    from scipy.special import ndtri, stdtrit

    t_over_z = stdtrit(clusters - 1, 1 - ALPHA / 2) / ndtri(1 - ALPHA / 2)
    factor = t_over_z * np.sqrt(clusters / (clusters - 1))
    return _percentiles(estimate + (means - estimate) * factor)
