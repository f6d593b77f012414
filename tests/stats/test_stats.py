"""Each statistic against scipy or a slow plain definition."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from support.plain_statistics import ratio_interval, two_way_margin

from msm_ab_tools.stats import bootstrap, t_tests
from msm_ab_tools.stats.bootstrap import Bootstrap, Interval
from msm_ab_tools.stats.components import effect_of, lean
from msm_ab_tools.stats.ranks import RankedRuns, Recipe, rank_intervals
from msm_ab_tools.stats.ratios import share_of
from msm_ab_tools.stats.t_tests import padded_interval

SEEDS = st.integers(0, 1000)


def scores(seed, *shape):
    return np.random.default_rng(seed).beta(0.7, 0.7, shape)


def ranks_of(table, recipes=()):
    return [rank[:3] for rank in rank_intervals(RankedRuns(table, recipes), Bootstrap())]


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
    assert t_tests.p_value(0.3, effect_of(one).components) is None
    assert t_tests.p_value(0, effect_of(np.zeros(5)).components) is None
    assert ranks_of(np.array([[0.1, 0.2]])) == [(2, None, None), (1, None, None)]


@given(SEEDS, st.integers(2, 100))
def test_the_p_value_is_scipys_paired_t_test(seed, n):
    one, other = scores(seed, 2, n)
    components = effect_of(one - other).components
    expected = stats.ttest_rel(one, other)
    assert t_tests.p_value((one - other).mean(), components) == pytest.approx(expected.pvalue)
    interval = t_tests.t_interval((one - other).mean(), components)
    assert interval == pytest.approx(tuple(expected.confidence_interval()))


@pytest.mark.parametrize("n", [10, 36, 100])
def test_the_detectable_effect_has_80_percent_power(n):
    values, critical = scores(3, n), stats.t.ppf(0.975, n - 1)
    shift = optimize.brentq(lambda shift: stats.nct.sf(critical, n - 1, shift) - 0.8, 1, 6)
    actual = t_tests.detectable_effect(effect_of(values).components)
    assert actual == pytest.approx(shift * stats.sem(values))


@given(SEEDS, st.integers(2, 8), st.sampled_from([0, 0.3]))
def test_the_two_way_interval_against_a_regression_and_its_p_value(seed, rows, spread):
    table = scores(seed, rows, 30) + spread * scores(seed + 1, rows, 1)
    margin = two_way_margin(table)
    for effect in (effect_of(table), effect_of(table.mean(axis=0), [table])):
        assert t_tests.half_width(effect.components) == pytest.approx(margin)
        assert t_tests.p_value(margin, effect.components) == pytest.approx(0.05)


def test_three_sources_of_variance_add_up_to_that_of_the_mean():
    """Each of the seven effects of seeds, wordings and scenarios must be counted once."""
    rng, sizes = np.random.default_rng(0), (4, 5, 12)
    shapes = [shape for shape in itertools.product(*((1, n) for n in sizes)) if max(shape) > 1]
    cubes = (sum(rng.normal(size=shape) for shape in shapes) for _ in range(2000))
    totals = [sum(c.variance for c in effect_of(x.mean(axis=0), [x]).components) for x in cubes]
    assert np.mean(totals) == pytest.approx(sum(1 / np.prod(shape) for shape in shapes), rel=0.04)


@given(SEEDS, st.integers(3, 40))
def test_the_lean_is_the_t_statistic_over_the_root_of_n_at_any_confidence(seed, n):
    log_odds = 4 * scores(seed, n) - 1
    assert lean(log_odds) == pytest.approx(stats.ttest_1samp(log_odds, 0).statistic / np.sqrt(n))
    assert lean(0.7 * log_odds) == pytest.approx(lean(log_odds))


def test_the_lean_is_undefined_without_spread():
    assert np.isnan(lean(np.full(9, 2.0) + 1e-7 * scores(0, 9)))
    assert np.isnan(lean(np.array([1.0])))


def test_the_wide_interval_is_a_t_interval_with_a_scenario_added():
    values = 0.3 + 0.4 * scores(0, 10)
    low, high = padded_interval(effect_of(values), 0, 1, 0)
    assert (low, high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    # Nine scenarios at 1 and one added at 0: a mean of 0.9, with a standard error of 0.1.
    expected = (0.9 - 0.1 * stats.t.ppf(0.975, 8), 1)
    assert padded_interval(effect_of(np.ones(9)), 0, 1, 1) == pytest.approx(expected)


def test_a_share_against_scipy_and_against_its_t_tests():
    part, whole = scores(0, 2, 40) + np.array([[0], [0.5]])
    expected = ratio_interval(part, whole)
    share = share_of((part, []), (whole, []), Bootstrap())
    assert (share.value, *share.interval) == pytest.approx((part.sum() / whole.sum(), *expected))
    low, high = share_of((part, []), (whole, []), None).interval
    assert low < share.value < high
    for end in (low, high):
        assert stats.ttest_1samp(part - end * whole, 0).pvalue == pytest.approx(0.05)
    assert share_of((part, []), (whole - whole.mean() + 0.01, []), Bootstrap()).value is None


@given(SEEDS)
def test_ranks_and_contrasts_allow_alike_for_seeds(seed):
    seeds, base = scores(seed, 3, 30) + 0.2 * scores(seed + 1, 3, 1), scores(seed + 2, 30)
    field = RankedRuns(np.column_stack([seeds.mean(axis=0), base]), [Recipe([0], seeds[..., None])])
    assert field.pair_variances(0.05)[0, 1] ** 0.5 == pytest.approx(two_way_margin(seeds - base))


def test_ranks_are_the_same_when_resampled_in_blocks(monkeypatch):
    table = scores(0, 30, 1) + 0.3 * scores(9, 30, 40) + np.linspace(0, 0.5, 40)
    expected = ranks_of(table)
    monkeypatch.setattr(bootstrap, "_CELLS_PER_BLOCK", 4000)
    assert max(map(len, Bootstrap().mean_blocks(table))) == 100
    assert ranks_of(table) == expected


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
    assert ranks_of(table) == expected


def test_identical_runs_tie():
    column = scores(0, 20, 1)
    ranks = ranks_of(np.hstack([column, column, column - 0.2]))
    assert ranks == [(1, 1, 2), (1, 1, 2), (3, 3, 3)]
