"""A mean with the right interval: the protocol's bootstrap, or t where there are seeds."""

from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.stats.bootstrap import Array, Bootstrap, Interval
from msm_ab_tools.stats.t_tests import Component, components_of, t_interval

SCENARIO_INTERVAL = "scenario bootstrap"
SEED_INTERVAL = "t over seeds and scenarios"


class Estimate(NamedTuple):
    mean: float
    interval: Interval
    method: str
    components: list[Component]


def estimate(values: Array, recipes: Sequence[Array], bootstrap: Bootstrap) -> Estimate:
    """`values` is one number a scenario; each of `recipes` has one row a seed."""
    mean = float(values.mean())
    components = components_of(values, [recipe.mean(axis=1) for recipe in recipes])
    if recipes:
        return Estimate(mean, t_interval(mean, components), SEED_INTERVAL, components)
    return Estimate(mean, bootstrap.scenario_interval(values), SCENARIO_INTERVAL, components)
