"""A contrast's mean, with all the variance that a verdict must allow for.

Arrays may have leading axes, one entry for each study, so a simulation judges many at once.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from msm_ab_tools.stats.bootstrap import Array, numbered
from msm_ab_tools.stats.components import SCENARIOS, SEEDS, WORDINGS, pooled_degrees_of_freedom

Clusterings = Sequence[tuple[str, Sequence[Hashable]]]
"""Each has a name for its clusters, such as "categories", and each scenario's cluster."""

# Log-probabilities are stored in float32, so a mean that is nearer to zero than this is zero.
_ROUNDING = 1e-5


class VarianceComponent(NamedTuple):
    """The variance that one source adds to a mean, with its degrees of freedom."""

    variance: Array
    df: Array | float
    source: str

    def squared_half_width(self, alpha: float) -> Array:
        return np.asarray(stdtrit(self.df, alpha / 2) ** 2 * self.variance)


class Mean(NamedTuple):
    value: Array
    components: list[VarianceComponent]

    def half_width(self, alpha: float) -> Array:
        """Half the width of the interval. Each source of variance gets its own critical t."""
        return np.asarray(
            np.sqrt(sum(component.squared_half_width(alpha) for component in self.components))
        )

    def direction(self, alpha: float) -> Array:
        """1 or -1 if the interval lies above or below zero, and otherwise 0."""
        return np.where(
            abs(self.value) > self.half_width(alpha) + _ROUNDING, np.sign(self.value), 0
        )

    def with_variance(self, added: Array) -> "Mean":
        first, *others = self.components
        return Mean(self.value, [first._replace(variance=first.variance + added), *others])


class Jackknife:
    """Leaves out each scenario in turn, and then each cluster of each clustering."""

    def __init__(self, scenarios: int, clusterings: Clusterings = ()) -> None:
        self._sizes = [(SCENARIOS, scenarios)]
        self._kept: list[Array] = []
        for source, labels in clusterings:
            index, count = numbered(labels)
            if count > 1:
                is_kept = index[:, None] != np.arange(count)
                self._kept.append(is_kept / is_kept.sum(axis=0))
                self._sizes.append((source, count))

    def means(self, values: Array) -> Array:
        """Along the last axis: the mean of all scenarios, and then the mean of each remainder."""
        mean = values.mean(axis=-1, keepdims=True)
        without_one = mean + (mean - values) / max(1, values.shape[-1] - 1)
        return np.concatenate([mean, without_one, *(values @ kept for kept in self._kept)], axis=-1)

    def mean_of(self, estimates: Array) -> Mean:
        """`estimates` is any function of what `means` returns, and so has the same last axis."""
        components, start = [], 1
        for source, size in self._sizes:
            variance = (size - 1) * estimates[..., start : start + size].var(axis=-1)
            components.append(VarianceComponent(variance, size - 1, source))
            start += size
        scenarios, *clusters = components
        if not clusters:
            return Mean(estimates[..., 0], components)
        variances = [component.variance for component in clusters]
        # Two clusterings both hold the scenarios' own noise, which should count once.
        counted_twice = np.min([scenarios.variance, *variances], axis=0) if clusters[1:] else 0
        # A few clusters can agree by chance, and must not make a mean surer than its scenarios do.
        shortfall = scenarios.variance - sum(variances)
        clusters.sort(key=lambda component: -float(component.df))
        return Mean(estimates[..., 0], clusters).with_variance(
            np.maximum(shortfall, -counted_twice)
        )


class Side(NamedTuple):
    weight: float
    scores: Array
    """Its last three axes are seeds, wordings and scenarios."""
    recipe: Hashable = None
    """Sides of one recipe are paired seed by seed."""


class WeightedSum:
    """The sides of a contrast, in one measure."""

    def __init__(self, sides: Sequence[Side], clusterings: Clusterings = ()) -> None:
        self.sides = sides
        self.scenarios: int = sides[0].scores.shape[-1]
        self.jackknife = Jackknife(self.scenarios, clusterings)
        self.by_scenario = [side.scores.mean(axis=(-3, -2)) for side in sides]
        self.levels = [self.jackknife.means(values) for values in self.by_scenario]
        self._by_seed_and_wording = [side.scores.mean(axis=-1) for side in sides]

    def mean(self, factors: Mapping[int, Array] | None = None) -> Mean:
        """`factors` multiplies some sides, by their places.

        A factor's last axis has one number, or one for each of the jackknife's means.
        """
        estimates, by_wording = np.zeros(1), np.zeros(1)
        by_seed: dict[Hashable, Array] = defaultdict(lambda: np.zeros(1))
        for place, side in enumerate(self.sides):
            weight = side.weight * (factors or {}).get(place, np.ones(1))
            estimates = estimates + weight * self.levels[place]
            table = weight[..., :1, None] * self._by_seed_and_wording[place]
            if table.shape[-1] > 1:
                by_wording = by_wording + table.mean(axis=-2)
            if table.shape[-2] > 1:
                by_seed[side.recipe] = by_seed[side.recipe] + table.mean(axis=-1)
        mean = self.jackknife.mean_of(estimates)
        if by_wording.shape[-1] > 1:
            mean.components.append(_variance_between(by_wording, WORDINGS))
        if recipes := [_variance_between(means, SEEDS) for means in by_seed.values()]:
            variances, dfs = [r.variance for r in recipes], [r.df for r in recipes]
            total = np.sum(variances, axis=0)
            mean.components.append(
                VarianceComponent(total, pooled_degrees_of_freedom(variances, dfs), SEEDS)
            )
        return mean


def _variance_between(means: Array, source: str) -> VarianceComponent:
    """The variance of the mean of several seeds' or wordings' means.

    It includes noise that the scenarios' variance also has. The printed interval subtracts that,
    but with few seeds this often leaves nothing, and a p-value that is far too small.
    """
    count = means.shape[-1]
    return VarianceComponent(means.var(axis=-1, ddof=1) / count, count - 1, source)
