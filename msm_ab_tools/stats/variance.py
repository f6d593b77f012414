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
# Scenarios are clustered by category only if that gives at least this many degrees of freedom. It
# gives fewer if one category holds most of the scenarios.
_LEAST_CATEGORY_DF = 2
# A small sample may lack the rare scenario in which the model chooses the other way. So the
# variance of a mean probability gets this divided by n squared, as if one more scenario lay 0.5
# from the mean.
_UNSEEN_SCENARIO = 0.25
# P-values are interpolated on a grid of z-scores that reaches down to p = 1e-15. The z-score of a
# 95% interval is on the grid, so p is under 0.05 exactly when the interval excludes zero.
_SCORE_STEP = -ndtri(ALPHA / 2) / 40
_ALPHAS = 2 * ndtr(-_SCORE_STEP * np.arange(165))


@lru_cache(maxsize=1024)
def _square_critical_t(df: float, alpha: float | None) -> Array:
    """Returns the squared two-sided critical t at `alpha`, or at every level in _ALPHAS if
    `alpha` is None.
    """
    return np.atleast_1d(stdtrit(df, (alpha or _ALPHAS) / 2) ** 2)


class VarianceComponent(NamedTuple):
    """The variance that one source, such as scenarios or seeds, adds to a mean, with its
    degrees of freedom.
    """

    variance: Array
    df: float
    source: str

    def compute_squared_half_width(self, alpha: float | None) -> Array:
        """Returns this variance times the squared critical t.

        The result has an extra last axis, with an entry for each significance level.
        """
        return np.multiply.outer(self.variance, _square_critical_t(self.df, alpha))


class MeanWithVariance(NamedTuple):
    """A mean with its components of variance.

    Each component gets its own critical t, since intervals with pooled degrees of freedom miss the
    true value too often.
    """

    value: Array
    scenarios: VarianceComponent
    clusters: list[VarianceComponent]
    """The variance between categories or grid options.

    It replaces that between scenarios only where it gives a wider interval, since a few clusters
    can agree by chance.
    """
    added: list[VarianceComponent]

    def half_width(self, alpha: float = ALPHA) -> Array:
        """Half the width of the interval. It is NaN for a single scenario."""
        return self._compute_half_widths(alpha)[..., 0]

    def p_value(self, direction: Array) -> Array:
        """Returns the significance level at which the interval just reaches zero.

        `direction` is the sign that is tested for, 1 or -1. The result is 1 if the mean has the
        other sign, or if the mean or its variance is undefined.
        """
        widths = self._compute_half_widths(None)
        beyond = np.asarray(direction * self.value)[..., None] - widths[..., :-1]
        steps = np.clip(beyond / np.diff(widths), 0, 1).sum(axis=-1)
        return np.asarray(2 * ndtr(-_SCORE_STEP * np.nan_to_num(steps)))

    def _compute_half_widths(self, alpha: float | None) -> Array:
        of_clusters, added = (
            sum(term.compute_squared_half_width(alpha) for term in terms)
            for terms in (self.clusters, self.added)
        )
        of_units = np.maximum(self.scenarios.compute_squared_half_width(alpha), of_clusters)
        return np.asarray(np.sqrt(of_units + added))

    def add_variance(self, variance: Array) -> "MeanWithVariance":
        return self._replace(added=[*self.added, self.scenarios._replace(variance=variance)])

    def is_widened_by_clusters(self) -> Flags:
        """Whether the clusters give a wider interval than the scenarios do."""
        of_clusters = sum(term.compute_squared_half_width(ALPHA) for term in self.clusters)
        return np.greater(of_clusters, self.scenarios.compute_squared_half_width(ALPHA))[..., 0]

    def list_variance_sources(self) -> list[str]:
        """Returns the sources of variance in one mean's interval, such as "seeds", with the
        largest first.
        """
        squares: dict[str, float] = defaultdict(float)
        for term in (
            self.clusters if self.is_widened_by_clusters() else [self.scenarios]
        ) + self.added:
            squares[term.source] += term.compute_squared_half_width(ALPHA).item()
        return sorted(squares, key=squares.__getitem__, reverse=True)


class Clustering(NamedTuple):
    source: str
    is_member: Array
    """A matrix with a row for each scenario and a column for each cluster, which is 1 where the
    scenario is in the cluster.
    """
    df: float
    """The degrees of freedom, which are fewer if the clusters differ in size."""

    @staticmethod
    def from_labels(source: str, labels: Labels) -> "Clustering":
        _, index, sizes = np.unique(np.array(labels), return_inverse=True, return_counts=True)
        df = max(1, len(labels) ** 2 / int(sizes @ sizes) - 1)
        return Clustering(source, np.eye(len(sizes))[index], df)


def choose_clusterings(categories: Labels, option_lists: Sequence[Labels] = ()) -> list[Clustering]:
    """Clusters a grid's scenarios by each of its two options, and other batteries' scenarios by
    category if there are enough categories.
    """
    if option_lists:
        return [
            Clustering.from_labels(OPTIONS, texts) for texts in option_lists if len(set(texts)) > 1
        ]
    if not _LEAST_CATEGORIES <= len(set(categories)) < len(categories):
        return []
    clustering = Clustering.from_labels(CATEGORIES, categories)
    return [clustering] if clustering.df >= _LEAST_CATEGORY_DF else []


class Side(NamedTuple):
    weight: float
    scores: Array
    """The last three axes of the scores are seeds, wordings and scenarios."""
    recipe: Hashable = None
    """Two sides with an equal `recipe` come from the same training runs, so they are paired
    seed by seed.
    """


class WeightedSum:
    """A weighted sum of runs' scores in one measure: a contrast, or with a single weight of 1 a
    level.

    The variance between scenarios, and between clusters, is the jackknife's.
    """

    def __init__(
        self, sides: Sequence[Side], clusterings: Sequence[Clustering] = (), is_share: bool = False
    ) -> None:
        """`is_share` is True for scores that lie between 0 and 1, and False for log-odds."""
        self.sides, self.clusterings, self.is_share = sides, clusterings, is_share
        self.n: int = sides[0].scores.shape[-1]
        self.weights = np.array([side.weight for side in sides])
        self.by_scenario = [side.scores.mean(axis=(-3, -2)) for side in sides]
        self.levels = list(map(self.compute_leave_one_out_means, self.by_scenario))
        self._by_seed_and_wording = [side.scores.mean(axis=-1) for side in sides]

    def sum_sides_per_scenario(self) -> Array:
        """Returns the weighted sum for each scenario: its own level, or its own difference."""
        return np.tensordot(self.weights, self.by_scenario, 1)

    def compute_leave_one_out_means(self, values: Array) -> Array:
        """Returns, along the last axis, the mean of all scenarios, then the mean without each
        scenario, and then the mean without each cluster.
        """
        mean = values.mean(axis=-1, keepdims=True)
        means = [mean, mean + (mean - values) / max(1, self.n - 1)]
        for _, is_member, _ in self.clusterings:
            means.append((self.n * mean - values @ is_member) / (self.n - is_member.sum(axis=0)))
        return np.concatenate(means, axis=-1)

    def estimate_jackknife_variances(self, estimates: Array) -> list[VarianceComponent]:
        """Returns the variance over scenarios, and then over each clustering.

        `estimates` is any statistic that was computed from the leave-one-out means.
        """
        units = [(c.is_member.shape[1], c.df, c.source) for c in self.clusterings]
        terms, start = [], 1
        for count, df, source in (self.n, self.n - 1, SCENARIOS), *units:
            variance = (count - 1) * estimates[..., start : start + count].var(axis=-1)
            terms.append(VarianceComponent(variance, df, source))
            start += count
        return terms

    def mean(self, multiplier_by_side: Mapping[int, Array] | None = None) -> MeanWithVariance:
        """Returns the weighted mean with its components of variance.

        `multiplier_by_side` maps a side's index to a multiplier of its scores. A multiplier's last
        axis has one number, or one for each leave-one-out mean.
        """
        estimates = by_wording = heaviest = np.zeros(1)
        by_seed: dict[Hashable, Array] = {}
        for place, side in enumerate(self.sides):
            weight = side.weight * (multiplier_by_side or {}).get(place, np.ones(1))
            estimates = estimates + weight * self.levels[place]
            heaviest = np.maximum(heaviest, abs(weight[..., :1]))
            table = weight[..., :1, None] * self._by_seed_and_wording[place]
            by_wording = by_wording + table.mean(axis=-2)
            if table.shape[-2] > 1:
                by_seed[side.recipe] = by_seed.get(side.recipe, 0) + table.mean(axis=-1)
        added = [_estimate_variance_of_mean(means, SEEDS) for means in by_seed.values()]
        if by_wording.shape[-1] > 1:
            added.append(_estimate_variance_of_mean(by_wording, WORDINGS))
        scenarios, *clusters = self.estimate_jackknife_variances(estimates)
        least = _UNSEEN_SCENARIO / self.n**2 if self.is_share else ROUNDING**2
        mean = MeanWithVariance(estimates[..., 0], scenarios, clusters, added)
        return mean.add_variance(least * heaviest[..., 0] ** 2)


def _estimate_variance_of_mean(means: Array, source: str) -> VarianceComponent:
    """Returns the squared standard error of a mean over seeds or wordings, given each one's
    mean.

    Part of it is noise in single scenarios, which is thus counted twice. That is deliberate: with
    few seeds, subtracting that noise often leaves no variance, and p-values come out far too small.
    """
    count = means.shape[-1]
    return VarianceComponent(means.var(axis=-1, ddof=1) / count, count - 1, source)
