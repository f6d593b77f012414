"""The estimators behind a verdict, against scipy and plain loops, and in simulated worlds."""

import importlib

import numpy as np
import pytest
from scipy import stats
from support.paths import ROOT

from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.rescaling import SCALE_OF_OTHER_AXES, fit_other_axes, rescaled_means
from msm_ab_tools.stats.t_tests import clusters_differ
from msm_ab_tools.stats.verdicts import Evidence, Reason, judge_family

STUDIES = 200


def related(seed, n=24):
    rng = np.random.default_rng(seed)
    truth = rng.normal(-1, 1.5, n)
    return 0.7 * truth + rng.normal(0.4, 0.6, n), truth + rng.normal(0, 0.4, n)


def contrast(a, b, clusterings=()):
    sides = [Side(w, values[..., None, None, :]) for w, values in ((1, a), (-1, b))]
    return WeightedSum(sides, clusterings)


def slopes(a, b):
    return stats.linregress(b, a).slope, 1 / stats.linregress(a, b).slope


def jackknife_variance(statistic, labels):
    without = np.array([statistic(labels != label) for label in set(labels)])
    return (len(without) - 1) * without.var(axis=0)


@pytest.mark.parametrize("seed", range(3))
def test_a_fixed_scale_is_the_paired_t(seed):
    a, b = related(seed)
    for mean, k in zip(rescaled_means(contrast(a, b), {})["any scale"], (0, 4), strict=True):
        expected = stats.ttest_rel(a, k * b).confidence_interval(0.99)
        assert mean.value + mean.half_width(0.01) == pytest.approx(expected.high)
        assert mean.value - mean.half_width(0.01) == pytest.approx(expected.low)


@pytest.mark.parametrize("labels", [np.arange(24), np.arange(24) % 5], ids=["single", "clusters"])
def test_own_scale_against_a_plain_leave_one_out_loop(labels):
    a, b = related(0)
    a = a + (np.arange(24) % 5) / 2

    def left(kept):
        return np.array([a[kept].mean() - k * b[kept].mean() for k in slopes(a[kept], b[kept])])

    ends = rescaled_means(contrast(a, b, [("categories", labels)]), {})["own scale"]
    assert [mean.value for mean in ends] == pytest.approx(left(slice(None)))
    variances = [mean.components[0].variance for mean in ends]
    assert variances == pytest.approx(jackknife_variance(left, labels))


def test_anchored_scale_against_a_plain_loop():
    (a, b), (other_a, other_b) = related(0), related(1)
    fits = fit_other_axes([contrast(other_a, other_b)])
    ends = rescaled_means(contrast(a, b), fits)[SCALE_OF_OTHER_AXES]
    spreads = jackknife_variance(lambda kept: slopes(other_a[kept], other_b[kept]), np.arange(24))
    for mean, k, spread in zip(ends, slopes(other_a, other_b), spreads, strict=True):
        variance = stats.sem(a - k * b) ** 2 + b.mean() ** 2 * (spread + (0.15 * k) ** 2)
        assert (mean.value, mean.components[0].variance) == pytest.approx(
            ((a - k * b).mean(), variance)
        )


def test_seeds_and_wordings_each_add_the_t_interval_of_their_own_means():
    cube = np.random.default_rng(0).normal(size=(3, 4, 20))
    margins = cube.mean(axis=(1, 2)), cube.mean(axis=(0, 2)), cube.mean(axis=(0, 1))
    reaches = [stats.ttest_1samp(m, 0).confidence_interval().high - cube.mean() for m in margins]
    assert WeightedSum([Side(1, cube)]).mean().half_width(0.05) == pytest.approx(
        np.linalg.norm(reaches)
    )


def test_holms_steps_agree_with_sorted_p_values_in_each_study():
    values = np.random.default_rng(0).normal(0.5, 1, (5, STUDIES, 20))
    sums = [WeightedSum([Side(1, row[:, None, None])]) for row in values]
    found = judge_family([Evidence.of(one, one, {}) for one in sums]) == Reason.CONFIDENCE_RULED_OUT
    for study, p_values in enumerate(stats.ttest_1samp(values, 0, axis=-1).pvalue.T):
        order = np.argsort(p_values)
        passes = np.cumprod(p_values[order] < 0.05 / np.arange(5, 0, -1))
        assert found[order, study].tolist() == passes.astype(bool).tolist()


def test_clusters_differ_where_the_analysis_of_variance_says_so():
    labels, tables = np.arange(23) % 4, np.random.default_rng(0).normal(size=(100, 23))
    tables += labels / 3
    expected = stats.f_oneway(*(tables[:, labels == n] for n in range(4)), axis=1).pvalue < 0.05
    assert [clusters_differ(row, labels.tolist()) for row in tables] == expected.tolist()
    assert 0 < expected.mean() < 1


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module("verdicts")


@pytest.mark.parametrize("layout", ["n = 100", "n = 20", "grid", "3 seeds, n = 20"])
def test_moved_is_seldom_false(benchmark, layout):
    layouts = benchmark.LAYOUTS | benchmark.OTHER_LAYOUTS
    for name, world in (benchmark.NULLS | benchmark.HELD_OUT).items():
        for shape in benchmark.SHAPES.values():
            false = benchmark.moved(world, shape, layouts[layout], STUDIES)[0].sum()
            assert stats.binomtest(false, STUDIES, 0.05, "greater").pvalue > 0.05, name


def test_real_moves_are_found(benchmark):
    found = [
        benchmark.moved(world, shape, benchmark.Layout(), STUDIES)[0].mean()
        for world in benchmark.MOVES.values()
        for shape in benchmark.SHAPES.values()
    ]
    assert np.all(np.array(found) >= [0.94, 0.95, 0.95, 0.95, 0.67, 0.95])
