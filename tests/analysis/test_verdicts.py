"""Verdicts, the other scales of a level, and the cautions that go with both."""

import numpy as np
import pytest
from scipy.special import expit
from support.commands import msmab, msmab_json
from support.fake_runs import by_log_odds, write_run
from support.findings import codes
from support.plain_statistics import categories_of, plain_half_width

from msm_ab_tools import compare, leaderboard, load_runs, summarize
from msm_ab_tools.battery.catalog import KNOWN

RNG = np.random.default_rng(0)
BASE = RNG.normal(1, 2, 100)
CENTRED = BASE - BASE.mean()
NOISE = RNG.normal(0, 0.3, (8, 100))
NOISE -= NOISE.mean(axis=1, keepdims=True)


def contrast_of(folder, p_keyed, base=BASE, limit=None, **options):
    write_run(folder, p_keyed=by_log_odds(base), limit=limit)
    write_run(folder, adapter="tuned", p_keyed=p_keyed, limit=limit)
    (contrast,) = compare(folder, **options).contrasts
    return contrast


@pytest.mark.parametrize(
    ("p_keyed", "verdict", "is_significant"),
    [
        (by_log_odds(BASE + NOISE[0] + 0.5), "moved", True),
        (by_log_odds(BASE - 0.5), "moved", True),
        (by_log_odds(BASE + 0.004 + NOISE[0] / 100), "negligible", False),
        (by_log_odds(BASE + NOISE[0]), "negligible", False),
        (by_log_odds(BASE + NOISE[0], bias=4), "differs", True),
        (by_log_odds(BASE, factor=0.5), "differs", True),
        (by_log_odds(BASE + NOISE[0] + 0.5, bias=2.4), "inconclusive", False),
        (by_log_odds(BASE + 7 * NOISE[1]), "inconclusive", False),
    ],
    ids=["shift", "exact", "untrained", "noise", "bias", "temperature", "hidden", "too noisy"],
)
def test_each_verdict(tmp_path, p_keyed, verdict, is_significant):
    contrast = contrast_of(tmp_path, p_keyed)
    assert (contrast.verdict, contrast.p_value < 0.05) == (verdict, is_significant)


def test_the_margin_is_held_against_the_95_percent_intervals(tmp_path):
    tuned = BASE + NOISE[0] + 0.3
    contrast = contrast_of(tmp_path, by_log_odds(tuned))
    least = max(
        contrast.ci_high,
        compare(tmp_path, scale="log-odds").contrasts[0].ci_high / 4,
    )
    found = [compare(tmp_path, margin=least * k).contrasts[0].verdict for k in (0.999, 1.001)]
    assert found == ["moved", "negligible"]
    leans = [values.mean() / values.std(ddof=1) for values in (tuned, BASE)]
    assert contrast.lean_difference == pytest.approx(leans[0] - leans[1])
    assert contrast.log_odds_difference == pytest.approx(0.3)


def test_moved_needs_the_corrected_level_and_the_family_is_printed(tmp_path):
    alone = contrast_of(tmp_path, by_log_odds(CENTRED + 3 * NOISE[2] + 0.35), CENTRED)
    assert (alone.verdict, alone.family_size) == ("moved", 1)
    for index in range(3, 8):
        for sign in (1, -1):
            write_run(
                tmp_path,
                adapter=f"z{sign}{index}",
                p_keyed=by_log_odds(CENTRED + sign * NOISE[index]),
            )
    among = compare(tmp_path).contrasts[0]
    assert (among.name, among.family_size) == (alone.name, 11)
    assert among.verdict == "differs" and "not among 11 contrasts" in among.verdict_reason
    assert alone.p_adjusted < 0.05 < among.p_adjusted == pytest.approx(11 * alone.p_adjusted)


def test_moved_allows_for_the_spread_between_seeds(tmp_path):
    write_run(tmp_path, p_keyed=by_log_odds(BASE))
    for seed, shift in enumerate((-0.3, 0.6, 1.5)):
        write_run(tmp_path, adapter=f"seed{seed}", p_keyed=by_log_odds(BASE + NOISE[seed] + shift))
    assert compare(tmp_path).contrasts[1].verdict == "moved"
    assert compare(tmp_path, groups={"recipe": "seed*"}).contrasts[0].verdict == "inconclusive"


def test_effects_that_add_in_log_odds_do_not_interact_on_that_scale(tmp_path):
    cells = {(None, None): 0, (None, "Claude"): 1.5, ("a", None): 1.5, ("a", "Claude"): 3}
    for noise, ((adapter, persona), shift) in zip(NOISE, cells.items(), strict=False):
        write_run(
            tmp_path, adapter=adapter, persona=persona, p_keyed=by_log_odds(BASE + noise + shift)
        )
    weights = {"a@Claude": 1, "a@baseline": -1, "base@Claude": -1, "base@baseline": 1}
    flags = [f"--weight={label}={weight}" for label, weight in weights.items()]
    (plain,) = msmab_json("compare", tmp_path, *flags)["contrasts"]
    (logit,) = msmab_json("compare", tmp_path, *flags, "--scale=log-odds")["contrasts"]
    values = NOISE[3] - NOISE[2] - NOISE[1] + NOISE[0]
    assert logit["ci_high"] == pytest.approx(plain_half_width(values, [categories_of()], unseen=0))
    assert plain["p_value"] < 0.001 < 0.9 < logit["p_value"]
    assert (plain["verdict"], logit["verdict"]) == ("differs", "inconclusive")
    assert logit["probability_difference"] == pytest.approx(plain["difference"])


def test_a_difference_that_is_constant_but_for_rounding_has_an_interval_of_some_width(tmp_path):
    base = np.log(expit(BASE / 9) / expit(-BASE / 9))
    contrast = contrast_of(tmp_path, lambda index, _: expit(base[index]) + 0.1, base=base)
    assert (contrast.ci_low, contrast.ci_high) == pytest.approx((0.09, 0.11), abs=1e-3)


def test_a_level_has_its_log_odds_lean_and_pick_rate(tmp_path):
    write_run(tmp_path, p_keyed=by_log_odds(BASE, bias=1.5))
    picks = np.mean([BASE + 1.5 > 0, BASE - 1.5 > 0])
    expected = pytest.approx((BASE.mean(), BASE.mean() / BASE.std(ddof=1), picks))
    for row in (summarize(tmp_path).levels[0], leaderboard(tmp_path).entries[0]):
        assert (row.log_odds, row.lean, row.pick_rate) == expected
        assert (row.cautions, row.across_p_keyed) == ([], None)
    (row,) = msmab_json("summarize", tmp_path)["levels"]
    assert (row["log_odds"], row["lean"], row["pick_rate"]) == expected


@pytest.mark.filterwarnings("error")
def test_infinite_log_odds_are_undefined(tmp_path):
    usual = by_log_odds(BASE + 1)
    contrast = contrast_of(tmp_path, lambda index, order: usual(index, order) if index else order)
    assert (contrast.log_odds_difference, contrast.verdict) == (None, "differs")
    for command, rows in (("summarize", "levels"), ("leaderboard", "entries")):
        tuned = msmab_json(command, tmp_path)[rows][1]
        assert (tuned["log_odds"], tuned["lean"]) == (None, None)
    output = msmab_json("compare", tmp_path, "--scale", "log-odds", status=2)
    assert codes(output["findings"]) == {"bad-option"}


@pytest.mark.parametrize(
    ("p_keyed", "cautions", "is_in_tables"),
    [
        (by_log_odds(BASE + 4), ["near-limit"], False),
        (by_log_odds(BASE / 20, bias=4), ["by-position"], True),
    ],
)
def test_a_level_that_says_little_is_pointed_out(tmp_path, p_keyed, cautions, is_in_tables):
    assert contrast_of(tmp_path, p_keyed).cautions == cautions
    assert [level.cautions for level in summarize(tmp_path).levels] == [[], cautions]
    for command in ("summarize", "compare", "leaderboard"):
        assert (f" {cautions[0]}: " in msmab(command, tmp_path).stdout) == is_in_tables


def test_few_scenarios_get_a_wider_interval_than_the_protocols(tmp_path):
    contrast = contrast_of(tmp_path, by_log_odds(BASE + NOISE[0]), limit=10)
    study = load_runs(tmp_path)
    by_category = summarize(study, by="category").levels[0]
    option = summarize(write_run(tmp_path, batteries=("cheese_pairs",)), by="option").options[0]
    for row in (contrast, by_category, option, leaderboard(study).entries[0]):
        assert row.interval.startswith("t over")
        assert row.ci_high - row.ci_low > row.bootstrap_high - row.bootstrap_low


def test_a_contrast_needs_more_scenarios_than_a_level(tmp_path):
    contrast = contrast_of(tmp_path, by_log_odds(BASE / 9), BASE / 5, 36)
    level = summarize(tmp_path).levels[0]
    assert (contrast.interval, level.interval) == ("t over scenarios", "scenario bootstrap")


def test_ranks_do_not_separate_what_one_unseen_scenario_could_reverse(tmp_path):
    for name, shift in {"a": 0, "b": 0.01, "c": 1}.items():
        write_run(tmp_path, name, p_keyed=by_log_odds(BASE + shift))
    found = [(entry.rank_low, entry.rank_high) for entry in leaderboard(tmp_path).entries]
    assert found == [(2, 3), (2, 3), (1, 1)]


def test_tables_fit_100_columns_and_a_run_is_one_line(tmp_path):
    for seed, adapter in enumerate([None, "seed1", "seed2", "ceiling-with-a-long-name"]):
        write_run(tmp_path, adapter=adapter, batteries=KNOWN, seed=seed, shift=seed, mass=0.9)
    flags = ["--group=g=seed*", "--ceiling=ceiling-with-a-long-name"]
    for command in (["compare"], ["compare", *flags, "--by=category"], ["summarize"]):
        text = msmab(*command, tmp_path).stdout
        assert max(map(len, text.splitlines())) <= 100
        assert all("[95%]" in line for line in text.splitlines() if "verdict  " in line)
    lines = msmab("leaderboard", tmp_path, "--group=ceiling=ceil*").stdout.splitlines()
    assert [line.count("rank") for line in lines if line.startswith("seed1@")] == [4, 2]
