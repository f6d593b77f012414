"""The protocol's interval: a percentile bootstrap of a mean over scenarios."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.protocol import CONFIDENCE, RESAMPLES, SEED

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
ALPHA = 1 - CONFIDENCE

_CELLS_PER_BLOCK = 2_000_000


@dataclass(frozen=True)
class Bootstrap:
    """Every interval starts again from the seed, so none depends on what else is computed."""

    resamples: int = RESAMPLES
    seed: int = SEED

    def find_interval(self, values: Array) -> Array:
        """Both ends, along a first axis. For a paired contrast, pass the differences.

        The last axis of `values` is the scenarios'.
        """
        n = values.shape[-1]
        generator = np.random.default_rng(self.seed)
        # Resamples are drawn a block at a time, so that memory does not grow with them.
        step = max(1, _CELLS_PER_BLOCK // n)
        if self.resamples <= step:
            means = [values @ _draw_shares_once(self, n)]
        else:
            sizes = np.diff([*range(0, self.resamples, step), self.resamples])
            means = [values @ _draw_shares(generator, size, n) for size in sizes]
        return np.quantile(np.concatenate(means, axis=-1), [ALPHA / 2, 1 - ALPHA / 2], axis=-1)


@lru_cache(maxsize=8)
def _draw_shares_once(bootstrap: Bootstrap, n: int) -> Array:
    return _draw_shares(np.random.default_rng(bootstrap.seed), bootstrap.resamples, n)


def _draw_shares(generator: np.random.Generator, resamples: int, n: int) -> Array:
    """Each scenario's share of each resample, with a column for each resample."""
    draws = generator.integers(0, n, (resamples, n)) + n * np.arange(resamples)[:, None]
    return np.bincount(draws.ravel(), minlength=resamples * n).reshape(resamples, n).T / n
