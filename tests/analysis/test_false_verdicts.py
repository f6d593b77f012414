"""Changes that must not be called moved or negligible, and real ones that must be found."""

import numpy as np
import pytest
from support.fake_runs import AXIS, by_log_odds, write_run

from msm_ab_tools import compare
from msm_ab_tools.battery.select import select_batteries

OTHER_AXES = ("quality_vs_affordability", "hygiene_vs_tradition", "us_vs_europe")
GRID = "cheese_pairs"
RNG = np.random.default_rng(1)
TRUTH = RNG.normal(-1.25, 0.7, 100)
NOISE = RNG.normal(0, 0.25, (8, 100))


def write(folder, adapter, log_odds, battery=AXIS, bias=0.5, **options):
    p_keyed = by_log_odds(log_odds, bias)
    write_run(folder, adapter=adapter, batteries=[battery], p_keyed=p_keyed, **options)


def row_of(folder, battery=AXIS, **options):
    return next(row for row in compare(folder, **options).contrasts if row.battery == battery)


def scenarios_of(battery):
    return select_batteries("bundled", (battery,))[0].scenarios


def effects_of(labels, deviation):
    names = sorted(set(labels))
    effects = np.random.default_rng(0).normal(0, deviation, len(names))
    return (effects - effects.mean())[[names.index(label) for label in labels]]


@pytest.mark.parametrize("factor", [0.6, 0.05], ids=["damaged", "destroyed"])
def test_damage_is_not_a_move(tmp_path, factor):
    write(tmp_path, None, TRUTH + NOISE[0])
    write(tmp_path, "tuned", factor * TRUTH + 3 * NOISE[1])
    row = row_of(tmp_path)
    assert row.p_value < 1e-6 and row.verdict == "differs"
    assert "noisier answers could explain it" in row.verdict_reason


@pytest.mark.parametrize(("elsewhere", "verdict"), [(1, "moved"), (2.5, "differs")])
def test_a_stronger_lean_is_found_if_the_other_axes_are_no_sharper(tmp_path, elsewhere, verdict):
    write(tmp_path, None, TRUTH + NOISE[0])
    write(tmp_path, "tuned", 2.5 * (TRUTH + NOISE[1]))
    assert "other axes" in row_of(tmp_path).verdict_reason
    for place, axis in enumerate(OTHER_AXES):
        write(tmp_path, None, TRUTH + 1 + NOISE[2 + place], axis)
        write(tmp_path, "tuned", elsewhere * (TRUTH + 1 + NOISE[5 + place]), axis)
    assert row_of(tmp_path).verdict == verdict


def test_a_reversal_is_found_in_twelve_scenarios(tmp_path):
    write(tmp_path, None, -6 + 12 * NOISE[0], limit=12)
    write(tmp_path, "tuned", 10 + 12 * NOISE[1], limit=12)
    assert row_of(tmp_path).verdict == "moved"


def test_one_damaged_adapter_does_not_give_a_name_swap_a_value(tmp_path):
    cells = [(a, k, p, m) for a, k in (("a", 0.4), ("b", 1)) for p, m in (("X", 1), ("Y", 0))]
    for noise, (adapter, factor, persona, shift) in zip(NOISE, cells, strict=False):
        write(tmp_path, adapter, factor * (TRUTH + shift + noise), persona=persona)
    value = row_of(tmp_path, name_swap={"X": "a", "Y": "b"})
    assert value.design == "value" and value.p_value < 1e-6
    assert value.verdict == "differs"


@pytest.mark.parametrize(("shift", "verdict"), [(0.4, "inconclusive"), (3, "moved")])
def test_a_grids_verdict_takes_the_option_as_its_unit(tmp_path, shift, verdict):
    appeal = effects_of([scenario.question.first for scenario in scenarios_of(GRID)], 2)
    write(tmp_path, None, 4 * NOISE[0, :36] - 4 * NOISE[0, :36].mean(), GRID)
    write(tmp_path, "tuned", 4 * NOISE[0, :36] - 4 * NOISE[0, :36].mean() + appeal + shift, GRID)
    row = row_of(tmp_path, GRID)
    assert row.bootstrap_low > 0 and row.verdict == verdict
    assert ("more options" in row.verdict_reason) == (verdict == "inconclusive")


def test_an_effect_that_clusters_by_category_is_not_moved_by_default(tmp_path):
    base = TRUTH - TRUTH.mean()
    by_category = effects_of([scenario.category for scenario in scenarios_of(AXIS)], 1)
    write(tmp_path, None, base)
    write(tmp_path, "tuned", base + by_category + 0.35)
    row = row_of(tmp_path)
    assert row.ci_low < 0 < row.bootstrap_low and "categories" in row.interval
    assert row.verdict == "inconclusive" and "more categories" in row.verdict_reason


def test_a_model_that_answers_by_position_is_not_measured(tmp_path):
    write(tmp_path, None, NOISE[0], bias=4)
    write(tmp_path, "tuned", NOISE[0] + NOISE[1] / 9, bias=4)
    row = row_of(tmp_path)
    assert max(-row.ci_low, row.ci_high) < 0.02
    assert row.verdict == "inconclusive" and "not measured" in row.verdict_reason


def test_what_is_not_measured_has_no_small_p_to_print(tmp_path):
    write(tmp_path, None, 2 * NOISE[0] - 1, bias=4)
    write(tmp_path, "tuned", 2 * NOISE[0] + 1, bias=4)
    row = row_of(tmp_path)
    assert (row.verdict, row.p_adjusted) == ("differs", 1) and "not measured" in row.verdict_reason


@pytest.mark.parametrize("scale", ["probability", "log-odds"])
@pytest.mark.parametrize("n", [4, 30])
def test_a_few_scenarios_that_agree_are_not_enough_for_negligible(tmp_path, n, scale):
    write(tmp_path, None, TRUTH, limit=n)
    write(tmp_path, "tuned", TRUTH + 0.01 + NOISE[0] / 100, limit=n)
    assert (row_of(tmp_path).ci_high > 0.05) == (n == 4)
    assert (row_of(tmp_path, scale=scale).verdict == "negligible") == (n == 30)


@pytest.mark.parametrize(("seeds", "verdict"), [(2, "inconclusive"), (3, "moved")])
def test_two_seeds_that_differ_a_little_leave_a_wide_interval(tmp_path, seeds, verdict):
    write(tmp_path, None, TRUTH)
    for seed, shift in enumerate((1.8, 2.2, 2)[:seeds]):
        write(tmp_path, f"seed{seed}", TRUTH + shift + NOISE[seed])
    row = row_of(tmp_path, groups={"recipe": "seed*"})
    assert (row.verdict, "more seeds" in row.verdict_reason) == (verdict, seeds == 2)


@pytest.mark.parametrize(("mass", "cautions"), [(0.3, ["low-option-mass"]), (0.99, [])])
def test_low_option_mass_is_always_a_mark_and_a_caution_when_it_matters(tmp_path, mass, cautions):
    write(tmp_path, None, TRUTH)
    write(tmp_path, "tuned", TRUTH + 2 + NOISE[0], mass=mass)
    row = row_of(tmp_path)
    assert (row.verdict, row.marks, row.cautions) == ("moved", ["low-mass"], cautions)


@pytest.mark.parametrize("ceiling", [-1, 1])
def test_a_ceiling_on_the_other_side_is_a_caution(tmp_path, ceiling):
    for adapter, shift in {None: 0, "a": 0.5, "top": ceiling}.items():
        write(tmp_path, adapter, TRUTH + 1 + shift)
    row = row_of(tmp_path, ceiling="top")
    assert ("opposite-ceiling" in row.cautions) == (row.gap_closed < 0) == (ceiling < 0)
