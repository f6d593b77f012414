"""Ranks runs by their levels.

Each rank gets a range from comparing every two runs, and all the ranges hold together with 95%
confidence.
"""

from collections.abc import Iterator, Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.stats.bootstrap import ALPHA
from msm_ab_tools.stats.variance import Clustering, Side, WeightedSum

# Two runs are tied if their levels differ by no more than this rounding error.
_ROUNDING = 1e-12


class Rank(NamedTuple):
    """1 is the highest level. All the true ranks lie in their ranges with 95% confidence."""

    rank: int | None = None
    rank_low: int | None = None
    rank_high: int | None = None


def rank_levels(levels: Sequence[Side], clusterings: Sequence[Clustering] = ()) -> Iterator[Rank]:
    """Yields each level's rank, and the range of ranks that it could have.

    Another run narrows that range only if the two differ significantly, after Bonferroni's
    correction over all pairs of runs.
    """
    alpha = ALPHA / max(1, comb(len(levels), 2))
    # For speed, levels are put in arrays, so that one level is compared with many at once. Each
    # recipe gets an array of its own, and all runs without pooled seeds share one.
    stacks = [
        Side(1, np.array([level.scores for level in alike]), recipe)
        for recipe, alike in group_by(levels, lambda level: level.recipe).items()
    ]
    for level in levels:
        minus = level._replace(weight=-1)
        means = [WeightedSum([one, minus], clusterings, is_share=True).mean() for one in stacks]
        gaps, half_widths = np.hstack([(mean.value, mean.half_width(alpha)) for mean in means])
        yield Rank(
            1 + int(np.sum(gaps > _ROUNDING)),
            1 + int(np.sum(gaps > half_widths)),
            len(levels) - int(np.sum(gaps < -half_widths)),
        )
