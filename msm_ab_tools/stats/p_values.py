"""The sign test, and corrections of p-values for multiple comparisons."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy import special

from msm_ab_tools.stats.bootstrap import Array


def compute_sign_test_p_value(wins: int, losses: int) -> float:
    """The two-sided p-value. Ties are left out of both counts."""
    return min(1.0, 2 * float(special.bdtr(min(wins, losses), wins + losses, 0.5)))


def adjust_by_holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down correction. An undefined p-value stays undefined and is not counted."""
    ordered = sorted(p for p in p_values if p is not None)
    scaled = (min(1.0, p * (len(ordered) - place)) for place, p in enumerate(ordered))
    adjusted: dict[float | None, float] = dict(zip(ordered, accumulate(scaled, max), strict=True))
    return list(map(adjusted.get, p_values))


def adjust_by_benjamini_hochberg(p_values: Array) -> Array:
    """Returns the p-values corrected for the false discovery rate, along the first axis.

    scipy.stats has this too, but to import it would double the time that a comparison takes.
    """
    order = np.argsort(-p_values, axis=0)
    scaled = np.take_along_axis(p_values, order, 0).T * len(order) / np.arange(len(order), 0, -1)
    return np.take_along_axis(np.minimum.accumulate(scaled.T), np.argsort(order, axis=0), 0)
