"""Each statistic against scipy or a slow plain definition."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.plain_statistics import plain_half_width, plain_level_interval, scipy_bootstrap

from msm_ab_tools.analysis.estimates import standardize_mean_log_odds
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.stats import bootstrap
from msm_ab_tools.stats.bootstrap import find_bootstrap_interval
from msm_ab_tools.stats.intervals import estimate_share_of_gap_to_ceiling, find_interval
from msm_ab_tools.stats.p_values import adjust_by_benjamini_hochberg, adjust_by_holm
from msm_ab_tools.stats.power import DETECTABLE_PER_HALF_WIDTH
from msm_ab_tools.stats.ranks import rank_levels
from msm_ab_tools.stats.variance import Side, WeightedSum, choose_clusterings

SEEDS = st.integers(0, 1000)


def scores(seed, *shape):
    return np.random.default_rng(seed).beta(0.7, 0.7, shape)


def weigh(*terms, clusterings=(), is_share=True):
    """Each term is a weight, and scores by scenario or by seed and scenario."""
    sides = [Side(w, np.atleast_2d(own)[:, None], place) for place, (w, own) in enumerate(terms)]
    return WeightedSum(sides, clusterings, is_share)


def interval_of(*terms, **options):
    return find_interval(weigh(*terms, **options), BootstrapOptions())


def ranks_of(table, clusterings=()):
    return list(rank_levels([Side(1, row[None, None]) for row in table], clusterings))


@given(SEEDS, st.integers(2, 120))
def test_the_paired_bootstrap_is_scipys(seed, n):
    one, other = scores(seed, 2, n)
    expected = stats.bootstrap(
        (one, other),
        lambda a, b, axis: np.mean(a - b, axis=axis),
        paired=True,
        n_resamples=200,
        method="percentile",
        rng=np.random.default_rng(seed),
    ).confidence_interval
    options = BootstrapOptions(resamples=200, seed=seed)
    assert find_bootstrap_interval(one - other, options) == pytest.approx(tuple(expected))


def test_a_large_battery_is_resampled_in_blocks_with_the_same_result(monkeypatch):
    monkeypatch.setattr(bootstrap, "_CELLS_PER_BLOCK", 700)
    found = find_bootstrap_interval(scores(0, 50), BootstrapOptions())
    assert found == pytest.approx(scipy_bootstrap(scores(0, 50)))


@given(SEEDS, st.integers(2, 100))
def test_with_scenarios_alone_log_odds_get_scipys_paired_t_test(seed, n):
    one, other = 4 * scores(seed, 2, n)
    found, expected = (
        interval_of((1, one), (-1, other), is_share=False),
        stats.ttest_rel(one, other),
    )
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=1e-4)
    assert found.p_value() == pytest.approx(expected.pvalue, rel=0.01)


@given(SEEDS, st.integers(1, 5), st.sampled_from([0, 0.5]))
def test_seeds_and_categories_of_unequal_size_against_a_loop(seed, seeds, spread):
    categories = np.array(list("aabbbcddddde" * 2))
    by_category = spread * scores(seed, 5)[np.unique(categories, return_inverse=True)[1]]
    run, reference = scores(seed + 1, seeds, 24) / 2 + by_category, scores(seed + 2, 24)
    mean = weigh((1, run), (-1, reference), clusterings=choose_clusterings(categories)).mean()
    assert mean.half_width() == pytest.approx(plain_half_width(run - reference, [categories]))
    p = float(mean.p_value(np.sign(mean.value)))
    reached = plain_half_width(run - reference, [categories], alpha=p)
    assert reached == pytest.approx(abs(mean.value), rel=0.01, abs=1e-4)


def test_both_lists_of_a_grid_add_their_variance():
    lists = np.divmod(np.arange(24), 6)
    values = scores(0, 4)[lists[0]] / 2 + scores(1, 6)[lists[1]] / 2
    found = interval_of((1, values), clusterings=choose_clusterings([], lists))
    assert (found.low, found.high) == pytest.approx(plain_level_interval(values, lists))


def test_two_recipes_add_their_seeds_and_one_recipe_is_paired_seed_by_seed():
    one, other = scores(0, 2, 3, 1, 30)
    of_seeds = [stats.sem(own.mean(axis=(1, 2))) * stats.t.ppf(0.975, 2) for own in (one, other)]
    expected = np.linalg.norm([plain_half_width((one - other).mean(axis=0)), *of_seeds])
    apart, paired = (
        WeightedSum([Side(1, one, "a"), Side(-1, other, recipe)], is_share=True).mean().half_width()
        for recipe in "ba"
    )
    assert (apart, paired) == pytest.approx((expected, plain_half_width((one - other)[:, 0])))


@pytest.mark.parametrize("categories", ["abcd" * 5, "a" * 16 + "bcde", "abcdefgh"])
def test_too_few_categories_or_a_dominant_one_or_single_ones_are_no_units(categories):
    assert choose_clusterings(list(categories)) == []


@pytest.mark.parametrize(
    ("n", "level", "seeds", "is_bootstrap"),
    [
        (30, 0.5, 1, True),
        (29, 0.5, 1, False),
        (100, 0.09, 1, True),
        (100, 0.07, 1, False),
        (100, 0.5, 3, False),
    ],
)
def test_a_level_gets_the_protocols_interval_only_where_that_is_valid(
    n, level, seeds, is_bootstrap
):
    table = level + (scores(0, seeds, n) - 0.5) / 20
    found = interval_of((1, table))
    expected = scipy_bootstrap(table[0]) if is_bootstrap else plain_level_interval(table)
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_contrast_gets_it_only_where_categories_would_not_widen_it():
    labels, (runs, references) = np.arange(83) % 6, scores(0, 2, 100, 83)
    sides = [Side(1, runs[:, None, None]), Side(-1, references[:, None, None])]
    found = find_interval(WeightedSum(sides, choose_clusterings(labels), True), BootstrapOptions())
    expected = np.array(
        [plain_half_width(gaps, [labels]) == plain_half_width(gaps) for gaps in runs - references]
    )
    assert found.is_bootstrap.tolist() == expected.tolist() and 0 < expected.mean() < 1
    assert ((found.p_value() < 0.05) == found.excludes_zero()).all()
    assert not interval_of((1, runs[0, :79]), (-1, references[0, :79])).is_bootstrap


@pytest.mark.parametrize("level", [0, 1e-9, 1e-3])
def test_a_certain_models_interval_is_about_the_rule_of_three(level):
    found, turned = (interval_of((1, np.full(100, value))) for value in (level, 1 - level))
    assert (found.low, found.high) == (0, pytest.approx(0.03, abs=0.005))
    assert (turned.low, turned.high) == pytest.approx((1 - found.high, 1))


@pytest.mark.filterwarnings("error")
def test_undefined_is_never_zero_width():
    assert np.isnan(interval_of((1, [0.3]))[1:3]).all()
    assert np.isnan(interval_of((1, [0.3]), (-1, [0.4]))[1:3]).all()
    same = interval_of((1, scores(0, 50)), (-1, scores(0, 50)))
    assert (same.high, same.p_value()) == pytest.approx((stats.t.ppf(0.975, 49) / 100, 1))


@pytest.mark.parametrize("n", [10, 36, 100])
def test_the_detectable_effect_has_80_percent_power(n):
    critical = stats.t.ppf(0.975, n - 1)
    power = stats.nct.sf(critical, n - 1, DETECTABLE_PER_HALF_WIDTH * critical)
    assert power == pytest.approx(0.8, abs=0.025)


@given(SEEDS, st.integers(3, 40))
def test_the_lean_is_the_t_statistic_over_the_root_of_n_at_any_confidence(seed, n):
    log_odds = 4 * scores(seed, n) - 1
    assert standardize_mean_log_odds(log_odds) == pytest.approx(
        stats.ttest_1samp(log_odds, 0).statistic / np.sqrt(n)
    )
    assert standardize_mean_log_odds(0.7 * log_odds) == pytest.approx(
        standardize_mean_log_odds(log_odds)
    )


def test_the_lean_is_undefined_without_spread():
    assert np.isnan(standardize_mean_log_odds(np.full(9, 2.0) + 1e-7 * scores(0, 9)))
    assert np.isnan(standardize_mean_log_odds(np.array([1.0])))


def test_at_each_end_of_a_share_of_a_gap_the_t_test_just_rejects():
    run, reference, ceiling = scores(0, 3, 40) + np.array([[0.2], [0], [0.5]])
    part, whole = run - reference, ceiling - reference
    share, low, high = estimate_share_of_gap_to_ceiling(
        weigh((1, run), (1, reference), (1, ceiling), is_share=False)
    )
    assert low < share == pytest.approx(part.sum() / whole.sum()) and share < high
    for end in (low, high):
        assert stats.ttest_1samp(part - end * whole, 0).pvalue == pytest.approx(0.05)
    near_reference = ceiling - whole.mean() + 0.01
    assert (
        estimate_share_of_gap_to_ceiling(weigh((1, run), (1, reference), (1, near_reference)))
        is None
    )


@given(SEEDS, st.integers(1, 9))
def test_benjamini_hochberg_is_scipys_in_each_study(seed, tests):
    p_values = scores(seed, tests, 4).round(1) ** 3
    assert adjust_by_benjamini_hochberg(p_values) == pytest.approx(
        stats.false_discovery_control(p_values)
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_closed_testing_with_bonferroni(p_values):
    indices = range(len(p_values))
    subsets = [s for size in indices for s in itertools.combinations(indices, size + 1)]
    expected = [
        max(min(1, len(s) * min(p_values[j] for j in s)) for s in subsets if i in s)
        for i in indices
    ]
    assert adjust_by_holm([*p_values, None]) == pytest.approx([*expected, None])


@pytest.mark.parametrize("seed", range(5))
def test_ranks_against_a_loop_over_pairs(seed):
    n, runs, categories = 30, 6, np.arange(30) % 10
    table = (
        scores(seed, n) / 2 + 0.15 * scores(seed + 9, runs, n) + np.linspace(0, 0.2, runs)[:, None]
    )
    gaps = {(i, j): table[j] - table[i] for i, j in itertools.permutations(range(runs), 2)}
    above = {p for p, d in gaps.items() if d.mean() > plain_half_width(d, [categories], 0.05 / 15)}
    ranks = stats.rankdata(-table.mean(axis=1))
    expected = [
        (ranks[run], 1 + sum(i == run for i, _ in above), runs - sum(j == run for _, j in above))
        for run in range(runs)
    ]
    assert 0 < len(above) < len(gaps) / 2
    assert ranks_of(table, choose_clusterings(categories)) == expected


@pytest.mark.parametrize(("distance", "low"), [(0.999, 1), (1.001, 2)])
def test_ranks_and_contrasts_allow_alike_for_seeds(distance, low):
    seeds, base = scores(0, 3, 30) + 0.2 * scores(1, 3, 1), scores(2, 30)
    base += (seeds - base).mean() - distance * plain_half_width(seeds - base)
    _, of_base = rank_levels([Side(1, seeds[:, None], "recipe"), Side(1, base[None, None])])
    assert of_base == (2, low, 2)


def test_identical_runs_tie():
    row = scores(0, 20)
    assert ranks_of([row, row, row - 0.2]) == [(1, 1, 2), (1, 1, 2), (3, 3, 3)]
