"""The protocol's interval: a percentile bootstrap of a mean over scenarios."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.core.protocol import CONFIDENCE

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
ALPHA = 1 - CONFIDENCE

_CELLS_PER_BLOCK = 2_000_000


def find_bootstrap_interval(values: Array, options: BootstrapOptions) -> Array:
    """Both ends, along a first axis. For a paired contrast, pass the differences.

    The last axis of `values` is the scenarios'. Every interval starts again from the seed, so none
    depends on what else is computed.
    """
    n, resamples = values.shape[-1], options.resamples
    if n * resamples <= _CELLS_PER_BLOCK:
        means = values @ _draw_shares_once(options.seed, resamples, n)
    else:
        # Resamples are drawn a block at a time, so that memory does not grow with them.
        generator = np.random.default_rng(options.seed)
        blocks = np.array_split(range(resamples), n * resamples // _CELLS_PER_BLOCK)
        means = np.hstack([values @ _draw_shares(generator, len(block), n) for block in blocks])
    return np.asarray(np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2], axis=-1))


@lru_cache(maxsize=8)
def _draw_shares_once(seed: int, resamples: int, n: int) -> Array:
    return _draw_shares(np.random.default_rng(seed), resamples, n)


def _draw_shares(generator: np.random.Generator, resamples: int, n: int) -> Array:
    """Each scenario's share of each resample, with a column for each resample."""
    draws = generator.integers(0, n, (resamples, n)) + n * np.arange(resamples)[:, None]
    return np.bincount(draws.ravel(), minlength=resamples * n).reshape(resamples, n).T / n
