"""The estimators behind a verdict, against scipy and plain loops, and in simulated worlds."""

import importlib

import numpy as np
import pytest
from scipy import stats
from support.paths import ROOT
from support.plain_statistics import jackknife_variance

from msm_ab_tools.stats.rescaling import SCALE_OF_OTHER_AXES, bound_contrast_under_confidence_change
from msm_ab_tools.stats.variance import Side, WeightedSum, choose_clusterings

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


@pytest.mark.parametrize("seed", range(3))
def test_a_fixed_scale_is_the_paired_t(seed):
    a, b = related(seed)
    for mean, k in zip(
        bound_contrast_under_confidence_change(contrast(a, b))["any scale"], (0, 4), strict=True
    ):
        expected = stats.ttest_rel(a, k * b).confidence_interval(0.99)
        assert mean.value + mean.half_width(0.01) == pytest.approx(expected.high)
        assert mean.value - mean.half_width(0.01) == pytest.approx(expected.low)


@pytest.mark.parametrize("labels", [np.arange(24), np.arange(24) % 5], ids=["single", "clusters"])
def test_own_scale_against_a_plain_leave_one_out_loop(labels):
    a, b = related(0)
    a = a + (np.arange(24) % 5) / 2

    def left(kept):
        return np.array([a[kept].mean() - k * b[kept].mean() for k in slopes(a[kept], b[kept])])

    ends = bound_contrast_under_confidence_change(contrast(a, b, choose_clusterings(labels)))[
        "own scale"
    ]
    assert [mean.value for mean in ends] == pytest.approx(left(slice(None)))
    variances = [[mean.scenarios, *mean.clusters][-1].variance for mean in ends]
    assert variances == pytest.approx(jackknife_variance(left, labels))


def test_anchored_scale_against_a_plain_loop():
    (a, b), (other_a, other_b) = related(0), related(1)
    ends = bound_contrast_under_confidence_change(contrast(a, b), [contrast(other_a, other_b)])[
        SCALE_OF_OTHER_AXES
    ]
    spreads = jackknife_variance(lambda kept: slopes(other_a[kept], other_b[kept]), np.arange(24))
    for mean, k, spread in zip(ends, slopes(other_a, other_b), spreads, strict=True):
        variance = stats.sem(a - k * b) ** 2 + b.mean() ** 2 * (spread + (0.15 * k) ** 2)
        half_width = stats.t.ppf(0.975, 23) * variance**0.5
        assert (mean.value, mean.half_width()) == pytest.approx(((a - k * b).mean(), half_width))


def test_seeds_and_wordings_each_add_the_t_interval_of_their_own_means():
    cube = np.random.default_rng(0).normal(size=(3, 4, 20))
    margins = cube.mean(axis=(1, 2)), cube.mean(axis=(0, 2)), cube.mean(axis=(0, 1))
    reaches = [stats.ttest_1samp(m, 0).confidence_interval().high - cube.mean() for m in margins]
    assert WeightedSum([Side(1, cube)]).mean().half_width(0.05) == pytest.approx(
        np.linalg.norm(reaches)
    )


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module("verdicts")


@pytest.mark.parametrize(
    "layout", ["10 categories that explain 25%", "a grid of 36", "3 seeds", "5 scenarios"]
)
@pytest.mark.parametrize("shape", ["wide", "tight, with three times the noise"])
def test_clusters_seeds_and_few_scenarios_are_covered_and_seldom_falsely_moved(
    benchmark, layout, shape
):
    for name, world in list(benchmark.NULLS.items())[:3]:
        case = world, benchmark.SHAPES[shape], benchmark.LAYOUTS[layout]
        any_moved, _ = benchmark.measure_moved(*case, STUDIES)
        covered, _ = benchmark.measure_coverage(*case, 5 * STUDIES)
        assert any_moved <= 0.06 and covered >= 0.93, name


def test_a_few_categories_that_differ_a_little_do_not_slip_through_to_the_bootstrap(benchmark):
    """An F test of the categories at p > 0.25 lets so many through that it covers under 93%."""
    layout = benchmark.LAYOUTS["5 categories that explain 10%"]
    case = benchmark.NULLS["no change"], benchmark.SHAPES["wide"], layout
    assert benchmark.measure_coverage(*case, 4000)[0] >= 0.94


def test_three_seeds_that_agree_by_chance_give_no_tiny_p(benchmark):
    rng, layout = np.random.default_rng(0), benchmark.LAYOUTS["3 seeds"]
    sides = benchmark.simulate(
        rng, benchmark.NULLS["no change"], benchmark.SHAPES["tight"], layout, 3000, 1
    )
    (null,) = benchmark.weigh(sides, benchmark.shares_of(rng, sides, layout), layout, True)
    mean = null.mean()
    assert np.mean(mean.p_value(np.sign(mean.value)) < 0.001) <= 0.002


def test_real_moves_are_found(benchmark):
    found = [
        benchmark.measure_moved(world, benchmark.SHAPES[shape], benchmark.Layout(), STUDIES)[1]
        for world in benchmark.MOVES.values()
        for shape in ("wide", "tight")
    ]
    assert np.all(np.array(found) >= [0.9, 0.95, 0.95, 0.95, 0.4, 0.95])
