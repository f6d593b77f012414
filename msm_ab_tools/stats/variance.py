"""The variance of a level or a contrast, from scenarios, categories, grids, seeds and wordings.

Every interval, p-value and rank comes from here. Arrays may have leading axes, with an entry for
each run or each simulated study, so that many are handled at once.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from msm_ab_tools.stats.bootstrap import ALPHA, Array, Flags

SCENARIOS, CATEGORIES, OPTIONS = "scenarios", "categories", "options"
SEEDS, WORDINGS = "seeds", "wordings"

Labels = Sequence[Hashable]
"""Each scenario's cluster: its category, or its option from one of a grid's lists."""

ROUNDING = 1e-5
"""Log-probabilities are stored in float32, so no mean is known more exactly than this."""

_LEAST_CATEGORIES = 5
# If one category holds most scenarios, the others are too few to show how categories vary.
_LEAST_CATEGORY_DF = 2
# A small sample often lacks the rare scenario that goes the other way. This is the squared
# distance from the mean that is allowed for one such scenario.
_UNSEEN_SCENARIO = 0.25
# A p-value is interpolated between these normal scores, which reach 1e-15. The score of the
# intervals is among them, so p is under 0.05 exactly when the interval excludes zero.
_SCORE_STEP = -ndtri(ALPHA / 2) / 40
_ALPHAS = 2 * ndtr(-_SCORE_STEP * np.arange(165))


@lru_cache(maxsize=1024)
def _square_critical_t(df: float, alpha: float | None) -> Array:
    """With no `alpha`, it has one for each of _ALPHAS."""
    return np.atleast_1d(stdtrit(df, (alpha or _ALPHAS) / 2) ** 2)


class Term(NamedTuple):
    """The variance that one source gives a mean, with its degrees of freedom."""

    variance: Array
    df: float
    source: str

    def square_half_width(self, alpha: float | None) -> Array:
        """It has a new last axis, for the levels of significance."""
        return np.multiply.outer(self.variance, _square_critical_t(self.df, alpha))


class Mean(NamedTuple):
    """Each term gets its own critical t, since pooling their degrees of freedom covers badly."""

    value: Array
    scenarios: Term
    clusters: list[Term]
    """Together they take the scenarios' place where they are wider, since a few clusters can
    agree by chance."""
    added: list[Term]

    def half_width(self, alpha: float = ALPHA) -> Array:
        """Half the width of the interval. It is NaN for a single scenario."""
        return self._half_widths(alpha)[..., 0]

    def p_value(self, direction: Array) -> Array:
        """The level at which the interval just reaches zero, or 1 if the mean lies the other way.

        `direction` is 1 or -1. It is also 1 where the mean or its variance is undefined.
        """
        widths = self._half_widths(None)
        beyond = np.asarray(direction * self.value)[..., None] - widths[..., :-1]
        steps = np.clip(beyond / np.diff(widths), 0, 1).sum(axis=-1)
        return np.asarray(2 * ndtr(-_SCORE_STEP * np.nan_to_num(steps)))

    def _half_widths(self, alpha: float | None) -> Array:
        of_clusters, added = (
            sum(term.square_half_width(alpha) for term in terms)
            for terms in (self.clusters, self.added)
        )
        of_units = np.maximum(self.scenarios.square_half_width(alpha), of_clusters)
        return np.asarray(np.sqrt(of_units + added))

    def with_variance(self, variance: Array) -> "Mean":
        return self._replace(added=[*self.added, self.scenarios._replace(variance=variance)])

    def is_clustered(self) -> Flags:
        """Whether the clusters give a wider interval than the scenarios do."""
        of_clusters = sum(term.square_half_width(ALPHA) for term in self.clusters)
        return np.greater(of_clusters, self.scenarios.square_half_width(ALPHA))[..., 0]

    def list_sources(self) -> list[str]:
        """What makes up the half-width of a single mean, beginning with what adds most."""
        squares: dict[str, float] = defaultdict(float)
        for term in (self.clusters if self.is_clustered() else [self.scenarios]) + self.added:
            squares[term.source] += term.square_half_width(ALPHA).item()
        return sorted(squares, key=squares.__getitem__, reverse=True)


class Clustering(NamedTuple):
    source: str
    is_member: Array
    """It has a row for each scenario, and a column for each cluster."""
    df: float
    """Clusters of unequal sizes count as fewer."""

    @staticmethod
    def of(source: str, labels: Labels) -> "Clustering":
        _, index, sizes = np.unique(np.array(labels), return_inverse=True, return_counts=True)
        df = max(1, len(labels) ** 2 / int(sizes @ sizes) - 1)
        return Clustering(source, np.eye(len(sizes))[index], df)


def choose_clusterings(categories: Labels, option_lists: Sequence[Labels] = ()) -> list[Clustering]:
    """A grid's two lists of options, or else the categories, if there are enough of them."""
    if option_lists:
        return [Clustering.of(OPTIONS, texts) for texts in option_lists if len(set(texts)) > 1]
    if not _LEAST_CATEGORIES <= len(set(categories)) < len(categories):
        return []
    clustering = Clustering.of(CATEGORIES, categories)
    return [clustering] if clustering.df >= _LEAST_CATEGORY_DF else []


class Side(NamedTuple):
    weight: float
    scores: Array
    """Its last three axes are seeds, wordings and scenarios."""
    recipe: Hashable = None
    """Sides of one recipe are paired seed by seed."""


class WeightedSum:
    """A level, which is one side with a weight of 1, or the sides of a contrast, in one measure.

    The variance between scenarios, and between clusters, is the jackknife's.
    """

    def __init__(
        self, sides: Sequence[Side], clusterings: Sequence[Clustering] = (), is_share: bool = False
    ) -> None:
        """`is_share` says that scores lie between 0 and 1, as log-odds do not."""
        self.sides, self.clusterings, self.is_share = sides, clusterings, is_share
        self.n: int = sides[0].scores.shape[-1]
        self.weights = np.array([side.weight for side in sides])
        self.by_scenario = [side.scores.mean(axis=(-3, -2)) for side in sides]
        self.levels = list(map(self.leave_out, self.by_scenario))
        self._by_seed_and_wording = [side.scores.mean(axis=-1) for side in sides]

    def add_up(self) -> Array:
        """Each scenario's own level or difference."""
        return np.tensordot(self.weights, self.by_scenario, 1)

    def leave_out(self, values: Array) -> Array:
        """Along the last axis: the whole mean, and that without each scenario and each cluster."""
        mean = values.mean(axis=-1, keepdims=True)
        means = [mean, mean + (mean - values) / max(1, self.n - 1)]
        for _, is_member, _ in self.clusterings:
            means.append((self.n * mean - values @ is_member) / (self.n - is_member.sum(axis=0)))
        return np.concatenate(means, axis=-1)

    def jackknife(self, estimates: Array) -> list[Term]:
        """The terms of the scenarios and of each clustering, for any function of `leave_out`."""
        units = [(c.is_member.shape[1], c.df, c.source) for c in self.clusterings]
        terms, start = [], 1
        for count, df, source in (self.n, self.n - 1, SCENARIOS), *units:
            variance = (count - 1) * estimates[..., start : start + count].var(axis=-1)
            terms.append(Term(variance, df, source))
            start += count
        return terms

    def mean(self, factors: Mapping[int, Array] | None = None) -> Mean:
        """`factors` multiplies some sides, by their places.

        A factor's last axis has one number, or one for each of the means of `leave_out`.
        """
        estimates = by_wording = heaviest = np.zeros(1)
        by_seed: dict[Hashable, Array] = {}
        for place, side in enumerate(self.sides):
            weight = side.weight * (factors or {}).get(place, np.ones(1))
            estimates = estimates + weight * self.levels[place]
            heaviest = np.maximum(heaviest, abs(weight[..., :1]))
            table = weight[..., :1, None] * self._by_seed_and_wording[place]
            by_wording = by_wording + table.mean(axis=-2)
            if table.shape[-2] > 1:
                by_seed[side.recipe] = by_seed.get(side.recipe, 0) + table.mean(axis=-1)
        added = [_vary_between(means, SEEDS) for means in by_seed.values()]
        if by_wording.shape[-1] > 1:
            added.append(_vary_between(by_wording, WORDINGS))
        scenarios, *clusters = self.jackknife(estimates)
        least = _UNSEEN_SCENARIO / self.n**2 if self.is_share else ROUNDING**2
        mean = Mean(estimates[..., 0], scenarios, clusters, added)
        return mean.with_variance(least * heaviest[..., 0] ** 2)


def _vary_between(means: Array, source: str) -> Term:
    """The variance of the mean of several seeds' or wordings' means.

    It includes noise that the scenarios' variance also has. To subtract that often leaves nothing
    when seeds are few, and then a p-value is far too small.
    """
    count = means.shape[-1]
    return Term(means.var(axis=-1, ddof=1) / count, count - 1, source)
