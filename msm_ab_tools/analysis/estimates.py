"""A mean with the right interval: the protocol's bootstrap, or t where there are seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.stats.bootstrap import Array, Bootstrap, Interval
from msm_ab_tools.stats.components import Effect, effect_of
from msm_ab_tools.stats.t_tests import t_interval

SCENARIO_INTERVAL = "scenario bootstrap"
SEED_INTERVAL = "t over seeds and scenarios"


class Estimate(NamedTuple):
    effect: Effect
    interval: Interval
    method: str


def estimate(values: Array, recipes: Sequence[Array], bootstrap: Bootstrap) -> Estimate:
    """`values` is one number a scenario; each of `recipes` has one row a seed."""
    effect = effect_of(values, recipes)
    if recipes:
        return Estimate(effect, t_interval(*effect), SEED_INTERVAL)
    return Estimate(effect, bootstrap.scenario_interval(values), SCENARIO_INTERVAL)


def defined(value: float) -> float | None:
    """What is undefined is NaN in arrays, and None in results."""
    return float(value) if math.isfinite(value) else None
