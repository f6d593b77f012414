"""Statistics by another route than the product's, for several test files to check it against."""

from collections import Counter

import numpy as np
from scipy import stats

from msm_ab_tools.battery.select import select_batteries
from support.fake_runs import AXIS


def categories_of(battery=AXIS, n=None):
    return [scenario.category for scenario in select_batteries("bundled", (battery,))[0].scenarios][
        :n
    ]


def jackknife_variance(statistic, labels):
    """`statistic` is given which scenarios are kept."""
    labels = np.array(labels)
    without = np.array([statistic(labels != label) for label in set(labels)])
    return (len(without) - 1) * without.var(axis=0)


def plain_half_width(table, clusterings=(), alpha=0.05, unseen=0.25):
    """The manual's formula. `table` has a row for each seed or each wording, or is one row."""
    table = np.atleast_2d(table)
    values, (rows, n) = table.mean(axis=0), table.shape

    def square_t(df):
        return stats.t.isf(alpha / 2, df) ** 2

    of_clusters = 0
    for labels in clusterings:
        df = n**2 / sum(size**2 for size in Counter(labels).values()) - 1
        of_clusters += square_t(df) * jackknife_variance(lambda kept: values[kept].mean(), labels)
    square = max(square_t(n - 1) * stats.sem(values) ** 2, of_clusters)
    if rows > 1:
        square += square_t(rows - 1) * stats.sem(table.mean(axis=1)) ** 2
    return float(np.sqrt(square + square_t(n - 1) * unseen / n**2))


def plain_level_interval(table, clusterings=()):
    level = np.mean(table)
    reach = np.exp(plain_half_width(table, clusterings) / (level * (1 - level)))
    odds = level / (1 - level) * np.array([1 / reach, reach])
    return tuple(odds / (1 + odds))


def scipy_bootstrap(values):
    options = {"n_resamples": 2000, "method": "percentile", "rng": np.random.default_rng(0)}
    return tuple(stats.bootstrap((values,), np.mean, **options).confidence_interval)
