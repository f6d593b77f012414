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
"""If a true difference is this many times its interval's half-width, the interval excludes zero
80% of the time.
"""

# The number of scenarios needed is multiplied by this, since the verdict `moved` is stricter than
# one z test. The value was fitted by benchmarks/planning.py.
FACTOR = 1.4
# The pilot's variance between seeds is multiplied by this, since a few seeds usually understate it.
# The value was fitted by benchmarks/planning.py.
SEED_FACTOR = 2.5
_GREATEST_SHIFT = 50


class SampleSize(NamedTuple):
    scenarios: int
    seeds: int


def convert_effect_to_log_odds_shift(sides: Sequence[Side], effect: float) -> float | None:
    """Returns the difference in log-odds that changes P(keyed) by `effect`, or None if that
    would take P(keyed) past 0 or 1.

    Each side's scores must be the log-odds of single prompts, not yet averaged over the two option
    orders.
    """
    from scipy.optimize import brentq

    references = [side for side in sides if side.weight < 0]

    def compute_p_keyed_change_minus_effect(shift: float) -> float:
        gains = (-weight * np.mean(expit(z + shift) - expit(z)) for weight, z, _ in references)
        return float(sum(gains)) - effect

    if (
        not compute_p_keyed_change_minus_effect(-_GREATEST_SHIFT)
        < 0
        < compute_p_keyed_change_minus_effect(_GREATEST_SHIFT)
    ):
        return None
    shift: float = brentq(compute_p_keyed_change_minus_effect, -_GREATEST_SHIFT, _GREATEST_SHIFT)
    return -shift * sum(side.weight for side in references)


def estimate_sample_size(
    pilot: WeightedSum, shift: float, family_size: int, seeds: int
) -> SampleSize | None:
    """Returns the fewest seeds, from `seeds` up, and the number of scenarios that give a true
    `shift` an 80% chance of the verdict `moved`.

    `pilot` and `shift` are in log-odds. The result is None if a change in the model's confidence
    could explain the whole shift, or if even MOST_SEEDS seeds would be too few.
    """
    both: Array = np.maximum([pilot.weights, -pilot.weights], 0) @ np.array(pilot.by_scenario)
    mean, variance = both.mean(), both.var(axis=1, ddof=1).mean()
    # A model that only became more or less confident also shifts its mean log-odds. The less the
    # two sides correlate, the larger the shift that this could explain, and `room` is the rest of
    # the planned shift.
    with np.errstate(divide="ignore", invalid="ignore"):
        room = abs(shift) - (1 - np.corrcoef(both)[0, 1]) * abs(mean)
    if not room > 0:
        return None
    # The plan assumes that the family's other contrasts have no effect, in which case
    # Benjamini-Hochberg's correction equals Bonferroni's.
    tail = ALPHA / 2 / family_size
    # If scenarios cluster in categories, the categories set the degrees of freedom, however many
    # scenarios each has.
    unit_df = min((clustering.df for clustering in pilot.clusterings), default=np.inf)
    leverage = FACTOR * (1 + mean**2 / variance)
    of_scenarios = _square_required_t_statistic(unit_df, tail) * pilot.sum_sides_per_scenario().var(
        ddof=1
    )
    # Training seeds add two variances: that between their mean log-odds, and that between their
    # log-odds on the same scenario, which shrinks with more scenarios.
    between_seeds = sum(t.variance * (t.df + 1) for t in pilot.mean().added if t.source == SEEDS)
    within_seeds = sum(w**2 * z.var(axis=0, ddof=1).mean() for w, z, _ in pilot.sides if len(z) > 1)
    for count in range(seeds, MOST_SEEDS + 1):
        per_seed = _square_required_t_statistic(max(1, count - 1), tail) / count
        # A number of seeds suffices only if the variance between seeds takes up less than half of
        # the squared shift to be detected. Beyond that, very many scenarios would be needed.
        if (left := room**2 - per_seed * SEED_FACTOR * between_seeds) > room**2 / 2:
            return SampleSize(
                ceil((leverage * of_scenarios + per_seed * within_seeds) / left), count
            )
    return None


def _square_required_t_statistic(df: float, tail: float) -> float:
    """Returns the square of the number of standard errors by which a true effect must exceed
    zero to be detected with 80% power.
    """
    return float(stdtrit(df, POWER) - stdtrit(df, tail)) ** 2
