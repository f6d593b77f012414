"""The percentile bootstrap of a mean over scenarios, which is the interval that the published
protocol uses.
"""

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
    """Returns the interval's low and high ends, stacked along the first axis.

    For a paired contrast, pass each scenario's difference.

    The last axis of `values` is the scenarios'. Every interval starts again from the seed, so none
    depends on what else is computed.
    """
    n, resamples = values.shape[-1], options.resamples
    if n * resamples <= _CELLS_PER_BLOCK:
        means = values @ _draw_resample_weights_cached(options.seed, resamples, n)
    else:
        # Resamples are drawn a block at a time, so that memory does not grow with them.
        generator = np.random.default_rng(options.seed)
        blocks = np.array_split(range(resamples), n * resamples // _CELLS_PER_BLOCK)
        means = np.hstack(
            [values @ _draw_resample_weights(generator, len(block), n) for block in blocks]
        )
    return np.asarray(np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2], axis=-1))


@lru_cache(maxsize=8)
def _draw_resample_weights_cached(seed: int, resamples: int, n: int) -> Array:
    return _draw_resample_weights(np.random.default_rng(seed), resamples, n)


def _draw_resample_weights(generator: np.random.Generator, resamples: int, n: int) -> Array:
    """Returns a scenarios-by-resamples matrix of how often each scenario was drawn, divided by
    n.
    """
    draws = generator.integers(0, n, (resamples, n)) + n * np.arange(resamples)[:, None]
    return np.bincount(draws.ravel(), minlength=resamples * n).reshape(resamples, n).T / n
