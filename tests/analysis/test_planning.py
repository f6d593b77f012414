"""`msmab plan`: its sizes against studies drawn from the pilot's own world, and its refusals."""

import importlib

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, by_log_odds, write_run
from support.paths import ROOT

from msm_ab_tools import CannotRun, plan
from msm_ab_tools.stats.power import FACTOR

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


def test_over_many_pilots_the_planned_size_has_about_the_power_that_it_says(simulation):
    chances = list(simulation.chances_of_plans("tight", simulation.Layout(), 20))
    assert len(chances) > 15 and np.mean(chances) == pytest.approx(0.8, abs=0.1)


def test_a_size_is_the_manuals_formula_and_is_called_rough(tmp_path):
    (size,) = plan(pilot(tmp_path), effect=0.05).sizes
    run, base = TRUTH + NOISE[1], TRUTH + NOISE[0]
    shift = optimize.brentq(lambda shift: np.mean(expit(base + shift) - expit(base)) - 0.05, 0, 1)
    for_t_test = stats.t.ppf([0.975, 0.8], 9).sum() ** 2 * np.var(run - base, ddof=1) / shift**2
    assert size.scenarios == pytest.approx(FACTOR * for_t_test, rel=0.05)
    assert (size.seeds, size.limited_by) == (1, "scenarios")
    text = " ".join(msmab("plan", tmp_path, "--effect", "0.05").stdout.split())
    assert f"{AXIS} 100 {size.scenarios} scenarios" in text and "rough" in text


def test_nearly_equal_pilots_get_nearly_equal_plans(tmp_path):
    sizes = [plan(pilot(tmp_path / str(n), limit=n)).sizes[0].scenarios for n in (95, 100)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.2)


def test_no_number_of_scenarios_makes_up_for_too_few_seeds(tmp_path):
    flags = "--group=recipe=seed*", "--effect=0.1"
    (size,) = msmab_json("plan", pilot(tmp_path, (-0.3, 0, 0.3)), *flags)["sizes"]
    assert size["seeds"] > 3 and size["limited_by"] == "seeds"


@pytest.mark.parametrize(
    ("options", "effect", "words"),
    [
        ({"batteries": ["cheese_pairs"]}, 0.05, "A grid's verdict"),
        ({"limit": 4}, 0.05, "too small"),
        ({"bias": 8}, 0.05, "by position"),
        ({}, 0.9, "no room"),
        ({}, 0.005, "counts as negligible"),
        ({"offsets": [8]}, 0.05, "change of confidence"),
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
