"""Each statistic against scipy or a slow plain definition."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from msm_ab_tools.stats import bootstrap, t_tests
from msm_ab_tools.stats.bootstrap import Bootstrap, Interval
from msm_ab_tools.stats.ranks import rank_intervals

SEEDS = st.integers(0, 1000)


def scores(seed, *shape):
    return np.random.default_rng(seed).beta(0.7, 0.7, shape)


@given(SEEDS, st.integers(2, 120))
def test_the_paired_interval_is_scipys(seed, n):
    one, other = scores(seed, 2, n)
    expected = stats.bootstrap(
        (one, other),
        lambda a, b, axis: np.mean(a - b, axis=axis),
        paired=True,
        n_resamples=200,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    assert Bootstrap(200, seed).scenario_interval(one - other) == pytest.approx(tuple(expected))


def test_a_large_battery_is_resampled_in_blocks_with_the_same_result(monkeypatch):
    values = scores(0, 50)
    expected = Bootstrap().scenario_interval(values)
    monkeypatch.setattr(bootstrap, "_CELLS_PER_BLOCK", 700)
    assert Bootstrap().scenario_interval(values) == pytest.approx(expected)


def widened(means, estimate, clusters):
    factor = stats.t.ppf(0.975, clusters - 1) / stats.norm.ppf(0.975)
    factor *= (clusters / (clusters - 1)) ** 0.5
    return tuple(estimate + (np.percentile(means, [2.5, 97.5]) - estimate) * factor)


def test_clusters_of_unequal_size_against_a_loop():
    values, clusters = scores(1, 12), np.array(list("aabbbcddddde"))
    draws = np.random.default_rng(0).integers(0, 5, (2000, 5))
    means = [np.concatenate([values[clusters == "abcde"[c]] for c in row]).mean() for row in draws]
    actual = Bootstrap().cluster_interval(values, clusters.tolist())
    assert actual == pytest.approx(widened(means, values.mean(), 5))


def test_two_way_against_a_loop():
    grid, generator = scores(2, 4, 6), np.random.default_rng(0)
    draws = zip(
        generator.integers(0, 4, (2000, 4)), generator.integers(0, 6, (2000, 6)), strict=True
    )
    means = [grid[np.ix_(rows, columns)].mean() for rows, columns in draws]
    rows, columns = zip(*itertools.product("abcd", "uvwxyz"), strict=True)
    actual = Bootstrap().two_way_interval(grid.ravel(), rows, columns)
    assert actual == pytest.approx(widened(means, grid.mean(), 4))


def test_undefined_is_never_zero_width():
    one, two = np.array([0.3]), np.array([0.3, 0.4])
    assert Bootstrap().scenario_interval(one) == Interval(None, None)
    assert Bootstrap().cluster_interval(two, "aa") == Interval(None, None)
    assert Bootstrap().two_way_interval(two, "aa", "xy") == Interval(None, None)
    assert t_tests.p_value(0.3, t_tests.components_of(one)) is None
    assert t_tests.p_value(0, t_tests.components_of(np.zeros(5))) is None
    assert rank_intervals(np.array([[0.1, 0.2]]), Bootstrap()) == [(2, None, None), (1, None, None)]


@given(SEEDS, st.integers(2, 100))
def test_the_p_value_is_scipys_paired_t_test(seed, n):
    one, other = scores(seed, 2, n)
    components = t_tests.components_of(one - other)
    expected = stats.ttest_rel(one, other)
    assert t_tests.p_value((one - other).mean(), components) == pytest.approx(expected.pvalue)
    interval = t_tests.t_interval((one - other).mean(), components)
    assert interval == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("n", [10, 36, 100])
def test_the_detectable_effect_has_80_percent_power(n):
    values, critical = scores(3, n), stats.t.ppf(0.975, n - 1)
    shift = optimize.brentq(lambda shift: stats.nct.sf(critical, n - 1, shift) - 0.8, 1, 6)
    actual = t_tests.detectable_effect(t_tests.components_of(values))
    assert actual == pytest.approx(shift * stats.sem(values))


@given(SEEDS)
def test_the_seed_interval_and_its_p_value_agree(seed):
    seeds = scores(seed, 3, 30)
    by_scenario, by_seed = seeds.mean(axis=0), seeds.mean(axis=1)
    components = t_tests.components_of(by_scenario, [by_seed])
    margin = np.hypot(
        stats.t.ppf(0.975, 29) * stats.sem(by_scenario), stats.t.ppf(0.975, 2) * stats.sem(by_seed)
    )
    assert t_tests.half_width(components) == pytest.approx(margin)
    assert t_tests.p_value(margin, components) == pytest.approx(0.05)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_closed_testing_with_bonferroni(p_values):
    indices = range(len(p_values))
    subsets = [s for size in indices for s in itertools.combinations(indices, size + 1)]
    expected = [
        max(min(1, len(s) * min(p_values[j] for j in s)) for s in subsets if i in s)
        for i in indices
    ]
    assert t_tests.holm([*p_values, None]) == pytest.approx([*expected, None])


@pytest.mark.parametrize("seed", range(5))
def test_ranks_against_a_loop_over_pairs(seed):
    n, runs = 30, 6
    table = scores(seed, n, 1) + 0.3 * scores(seed + 9, n, runs) + np.linspace(0, 0.25, runs)
    gaps = {(i, j): table[:, j] - table[:, i] for i, j in itertools.permutations(range(runs), 2)}
    draws = np.random.default_rng(0).integers(0, n, (2000, n))
    errors = [abs(d[draws].mean(axis=1) - d.mean()) / (d.std() / n**0.5) for d in gaps.values()]
    critical = stats.t.isf(stats.norm.sf(np.quantile(np.max(errors, axis=0), 0.95)), n - 1)
    above = {pair for pair, d in gaps.items() if d.mean() > critical * stats.sem(d)}
    ranks = stats.rankdata(-table.mean(axis=0))
    expected = [
        (ranks[run], 1 + sum(i == run for i, _ in above), runs - sum(j == run for _, j in above))
        for run in range(runs)
    ]
    assert 0 < len(above) < len(gaps) / 2
    assert rank_intervals(table, Bootstrap()) == expected


def test_identical_runs_tie():
    column = scores(0, 20, 1)
    ranks = rank_intervals(np.hstack([column, column, column - 0.2]), Bootstrap())
    assert ranks == [(1, 1, 2), (1, 1, 2), (3, 3, 3)]
