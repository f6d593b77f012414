"""`msmab plan`: its sizes against studies drawn from the pilot's own world, and its refusals."""

import importlib

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, by_log_odds, write_run
from support.paths import ROOT

from msm_ab_tools import CannotRun, plan
from msm_ab_tools.stats.power import Pilot, PilotSide

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(0, 1.5, 100)
TRUTH -= TRUTH.mean()
NOISE = RNG.normal(0, 0.5, (4, 100))
NOISE -= NOISE.mean(axis=1, keepdims=True)


def pilot(folder, offsets=(0,), bias=0.0, **options):
    write_run(folder, p_keyed=by_log_odds(TRUTH + NOISE[0], bias), **options)
    for seed, offset in enumerate(offsets, 1):
        p_keyed = by_log_odds(TRUTH + NOISE[seed] + offset, bias)
        write_run(folder, adapter=f"seed{seed}", p_keyed=p_keyed, **options)
    return folder


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("planning")


def test_over_many_pilots_the_planned_size_has_the_power_that_it_says(simulation):
    world = "wide, and flatter by 0.9"
    chances, lows, highs = np.transpose(list(simulation.plans(world, simulation.Layout(), 10)))
    assert len(chances) == 10 and chances.mean() == pytest.approx(0.8, abs=0.1)
    assert np.mean((lows <= chances) & (chances <= highs)) >= 0.6


def test_a_large_pilot_gives_the_right_size_and_a_narrow_range(simulation):
    ((chance, low, high),) = simulation.plans("wide", simulation.Layout(1000), 1)
    assert chance == pytest.approx(0.8, abs=0.1) and high - low < 0.3


def test_three_seeds_that_happen_to_agree_are_not_taken_at_their_word():
    def chance_with_three(offsets):
        noise = np.random.default_rng(0).normal(0, 0.01, (len(offsets), 100))
        run = TRUTH + noise + np.array(offsets)[:, None]
        sides = [PilotSide(w, np.dstack([z, z]), w) for w, z in ((1, run), (-1, TRUTH[None]))]
        return Pilot(sides, 0.05, 0.05, 1).chance(100, 3)

    # Both pilots' seeds have a deviation of 0.06.
    assert chance_with_three([-0.06, 0, 0.06]) < chance_with_three([-0.06, 0.06] * 20) - 0.1


def test_a_balanced_battery_needs_a_little_more_than_the_t_test_does(tmp_path):
    (size,) = plan(pilot(tmp_path), effect=0.05).sizes
    deviation = np.std(expit(TRUTH + NOISE[1] + 0.3) - expit(TRUTH + NOISE[0]), ddof=1)
    for_t_test = ((stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) * deviation / 0.05) ** 2
    assert for_t_test < size.scenarios < 2 * for_t_test
    assert (size.seeds, size.limited_by, size.pilot_power > 0.8) == (1, "scenarios", True)
    text = " ".join(msmab("plan", tmp_path, "--effect", "0.05").stdout.split())
    assert f"{AXIS} 100 {size.pilot_power:.0%} {size.scenarios} scenarios" in text
    assert size.power_low < 0.8 < size.power_high
    assert f"{size.power_low:.0%} to {size.power_high:.0%}" in text


def test_no_number_of_scenarios_makes_up_for_too_few_seeds(tmp_path):
    flags = "--group=recipe=seed*", "--effect=0.1"
    (size,) = msmab_json("plan", pilot(tmp_path, (-0.3, 0, 0.3)), *flags)["sizes"]
    assert size["scenarios_by_seeds"]["3"] is None and size["seeds"] > 3
    assert size["limited_by"] == "seeds" and "no number of scenarios" in size["advice"]


@pytest.mark.parametrize(
    ("options", "effect", "words"),
    [
        ({"batteries": ["cheese_pairs"]}, 0.05, "A grid's verdict"),
        ({"limit": 4}, 0.05, "too small"),
        ({"bias": 8}, 0.05, "by position"),
        ({}, 0.9, "no room"),
        ({}, 0.005, "Even 2,560 scenarios"),
    ],
)
def test_it_says_why_there_is_no_plan(tmp_path, options, effect, words):
    (size,) = plan(pilot(tmp_path, **options), effect=effect).sizes
    assert size.scenarios is None and words in size.advice


@pytest.mark.parametrize(
    "options", [{"effect": 0}, {"effect": 5}, {"effect": "0.1"}, {"effect": np.nan}, {"by": "x"}]
)
def test_a_bad_option_is_refused(tmp_path, options):
    with pytest.raises(CannotRun, match=next(iter(options))):
        plan(tmp_path, **options)
