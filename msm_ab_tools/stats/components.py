"""The sources of variance in a mean: scenarios, wordings and training seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msm_ab_tools.stats.bootstrap import Array

SCENARIOS, WORDINGS, SEEDS = "scenarios", "wordings", "seeds"
ROUNDING = 1e-12
"""A difference below this is zero."""
# Log-probabilities are stored in float32, so a difference has about five reliable digits.
_RELATIVE_ROUNDING = 1e-5
# With less spread than this, in log-odds, the lean would be a ratio of rounding errors.
_LEAST_SPREAD = 1e-4


class Component(NamedTuple):
    """One source of variance in a mean, with its degrees of freedom."""

    variance: float
    df: float
    source: str = SCENARIOS
    residual: float = 0.0
    """What this source shares with the scenarios. It is counted in their component only."""


class Effect(NamedTuple):
    """A mean, and its sources of variance. There are none where the variance is undefined."""

    mean: float
    components: list[Component]


def effect_of(values: Array, recipes: Sequence[Array] = ()) -> Effect:
    """`values` has one number for each scenario, or one row of them for each wording.

    Each of `recipes` is the part of `values` that one recipe adds, with a first axis for its seeds.
    """
    mean = float(values.mean())
    table = np.atleast_2d(values)
    scenarios = table.shape[1]
    if scenarios < 2 or not np.isfinite(mean):
        return Effect(mean, [])
    components = [Component(_variance_of_mean(table.mean(axis=0)), scenarios - 1)]
    if len(table) > 1:
        components.append(_variance_beyond_scenarios(table, WORDINGS))
    if recipes:
        cubes = (recipe.reshape(len(recipe), -1, scenarios) for recipe in recipes)
        components.append(_add_recipes([_variance_of_seeds(cube) for cube in cubes]))
    rounding = (_RELATIVE_ROUNDING * abs(mean) + ROUNDING) ** 2 / scenarios
    return Effect(
        mean, [c if c.variance > rounding else c._replace(variance=0.0) for c in components]
    )


def _variance_beyond_scenarios(table: Array, source: str) -> Component:
    """The spread of the rows' means, less the noise that the scenarios' component holds already."""
    residual = _residual_variance(table)
    variance = max(0.0, _variance_of_mean(table.mean(axis=1)) - residual)
    return Component(variance, len(table) - 1, source, residual)


def _variance_of_seeds(cube: Array) -> Component:
    """The axes of `cube` are seeds, wordings and scenarios.

    Variance that the seeds share with the wordings is counted in the wordings' component only.
    """
    component = _variance_beyond_scenarios(cube.mean(axis=1), SEEDS)
    if cube.shape[1] < 2:
        return component
    shared = max(0.0, _residual_variance(cube.mean(axis=2)) - _residual_variance(cube))
    return component._replace(variance=max(0.0, component.variance - shared))


def _add_recipes(recipes: Sequence[Component]) -> Component:
    """The seeds of several recipes as one source."""
    variance, residual = sum(c.variance for c in recipes), sum(c.residual for c in recipes)
    totals = [c.variance + c.residual for c in recipes]
    df = pooled_degrees_of_freedom(totals, [c.df for c in recipes])
    return Component(variance, float(df), SEEDS, residual)


def pooled_degrees_of_freedom(
    variances: Sequence[Array | float], dfs: Sequence[Array | float]
) -> Array | float:
    """The degrees of freedom of the sum of several recipes' variances.

    With three seeds a side, one recipe's degrees of freedom cover over 98%, and Welch's as little
    as 92% if only one recipe varies. Half way between them keeps clear of both.
    """
    least = float(np.min(np.array(dfs)))
    if len(variances) == 1:
        return least
    spread = np.asarray(sum(v**2 / f for v, f in zip(variances, dfs, strict=True)))
    welch = sum(variances) ** 2 / np.where(spread > 0, spread, 1)
    return np.asarray((least + np.where(spread > 0, welch, least)) / 2)


def _variance_of_mean(values: Array) -> float:
    return float(np.var(values, ddof=1)) / len(values)


def _residual_variance(table: Array) -> float:
    """The mean square of the interaction of all axes, over the number of cells."""
    df = 1
    for axis, size in enumerate(table.shape):
        table = table - table.mean(axis=axis, keepdims=True)
        df *= size - 1
    return float(np.square(table).mean()) / df


def variance_shares(components: Sequence[Component]) -> dict[str, float]:
    """Each source's share of the variance of the mean, if there are several."""
    total = sum(component.variance for component in components)
    return (
        {c.source: c.variance / total for c in components}
        if len(components) > 1 and total > 0
        else {}
    )


def predict_if_doubled(components: Sequence[Component], source: str) -> list[Component]:
    """The components to expect with twice as many scenarios, wordings or seeds."""
    saved = sum(c.residual for c in components if c.source == source) / 2
    expected = []
    for c in components:
        if c.source == source:
            c = c._replace(variance=c.variance / 2, df=2 * c.df + 1)
        elif c.source == SCENARIOS:
            c = c._replace(variance=max(c.variance - saved, c.variance / 2))
        expected.append(c)
    return expected


def lean(log_odds: Array) -> Array:
    """The mean over the last axis, divided by the standard deviation. NaN where undefined."""
    if log_odds.shape[-1] < 2:
        return np.array(np.nan)
    spread = log_odds.std(axis=-1, ddof=1)
    return np.asarray(log_odds.mean(axis=-1) / np.where(spread > _LEAST_SPREAD, spread, np.nan))
