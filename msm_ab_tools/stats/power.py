"""A rough formula for the size of a study that has an 80% chance of `moved`."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from msm_ab_tools.stats.bootstrap import ALPHA, Array
from msm_ab_tools.stats.variance import SEEDS, Side, WeightedSum

POWER = 0.8
MOST_SEEDS = 30
DETECTABLE_PER_HALF_WIDTH = 1 - ndtri(POWER) / ndtri(ALPHA / 2)
"""A true difference of so many half-widths has an interval that excludes zero 80% of the time."""

# The verdict asks for more than one z test does. benchmarks/planning.py fits this factor.
FACTOR = 1.4
# A few seeds usually show less than their true spread. benchmarks/planning.py fits this one too.
SEED_FACTOR = 2.5
_GREATEST_SHIFT = 50


class Size(NamedTuple):
    scenarios: int
    seeds: int


def find_shift(sides: Sequence[Side], effect: float) -> float | None:
    """The difference in log-odds that gives `effect` in P(keyed). None if there is no room for it.

    The scores are the log-odds of single prompts, in both orders.
    """
    from scipy.optimize import brentq

    references = [side for side in sides if side.weight < 0]

    def exceed_effect(shift: float) -> float:
        gains = (-weight * np.mean(expit(z + shift) - expit(z)) for weight, z, _ in references)
        return float(sum(gains)) - effect

    if not exceed_effect(-_GREATEST_SHIFT) < 0 < exceed_effect(_GREATEST_SHIFT):
        return None
    shift: float = brentq(exceed_effect, -_GREATEST_SHIFT, _GREATEST_SHIFT)
    return -shift * sum(side.weight for side in references)


def find_size(pilot: WeightedSum, shift: float, family_size: int, seeds: int) -> Size | None:
    """The fewest seeds that suffice, from `seeds` up, and the scenarios that they need.

    `pilot` is in log-odds. There is no size if noise could pass for the whole shift, or if seeds
    vary too much.
    """
    both: Array = np.maximum([pilot.weights, -pilot.weights], 0) @ np.array(pilot.by_scenario)
    mean, variance = both.mean(), both.var(axis=1, ddof=1).mean()
    # The less two sides agree, the more of their mean a change of confidence could explain.
    with np.errstate(divide="ignore", invalid="ignore"):
        room = abs(shift) - (1 - np.corrcoef(both)[0, 1]) * abs(mean)
    if not room > 0:
        return None
    # The rest of the family may have no effect, and then the correction is Bonferroni's.
    tail = ALPHA / 2 / family_size
    # Categories are the test's units, however many scenarios each has.
    unit_df = min((clustering.df for clustering in pilot.clusterings), default=np.inf)
    leverage = FACTOR * (1 + mean**2 / variance)
    of_scenarios = _square_distance(unit_df, tail) * pilot.add_up().var(ddof=1)
    # A seed's mean varies as a whole, and also by its noise in single scenarios.
    between_seeds = sum(t.variance * (t.df + 1) for t in pilot.mean().added if t.source == SEEDS)
    within_seeds = sum(w**2 * z.var(axis=0, ddof=1).mean() for w, z, _ in pilot.sides if len(z) > 1)
    for count in range(seeds, MOST_SEEDS + 1):
        per_seed = _square_distance(max(1, count - 1), tail) / count
        # If seeds took up more than half of the room, very many scenarios would be needed.
        if (left := room**2 - per_seed * SEED_FACTOR * between_seeds) > room**2 / 2:
            return Size(ceil((leverage * of_scenarios + per_seed * within_seeds) / left), count)
    return None


def _square_distance(df: float, tail: float) -> float:
    """Of the standard errors by which a true effect must exceed zero, to be found often enough."""
    return float(stdtrit(df, POWER) - stdtrit(df, tail)) ** 2
