"""`msmab compare` and `msmab leaderboard`."""

import numpy as np
import pytest
from scipy import stats
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import codes, is_kind, reported
from support.json_files import read_rows, write_rows
from support.paths import RISK
from support.plain_statistics import categories_of, plain_half_width, scipy_bootstrap

from msm_ab_tools import load_runs
from msm_ab_tools.battery.catalog import KNOWN

ARMS = (None, "Claude", "ChatGPT")


def scores(folder, battery=AXIS):
    return {run.label: run.results[battery].p_keyed for run in load_runs(folder).runs}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for place, adapter in enumerate([None, "/a/seed1", "/a/seed2", "/a/seed3"]):
        for arm, persona in enumerate(ARMS):
            shift = 0.4 * place + 0.3 * arm
            options = {"adapter": adapter, "persona": persona, "seed": 3 * place + arm}
            write_run(folder, batteries=(AXIS, "cheese_pairs"), shift=shift, **options)
    return folder


def test_a_contrast_against_scipy(tmp_path):
    first, second = write_run(tmp_path, "z"), write_run(tmp_path, "a", shift=0.1, seed=1)
    (contrast,) = msmab_json("compare", first, second)["contrasts"]
    other, base = scores(tmp_path).values()
    interval = scipy_bootstrap(other - base)
    assert contrast["name"] == "a@baseline - z@baseline"
    assert contrast["difference"] == pytest.approx((other - base).mean())
    assert (contrast["bootstrap_low"], contrast["bootstrap_high"]) == pytest.approx(interval)
    assert (contrast["interval"], contrast["ci_low"]) == (
        "scenario bootstrap",
        contrast["bootstrap_low"],
    )
    statistic = stats.t.ppf(0.975, 99) / (1 - contrast["ci_low"] / contrast["difference"])
    assert contrast["p_value"] == pytest.approx(2 * stats.t.sf(statistic, 99))
    assert (contrast["run_level"], contrast["reference_level"]) == pytest.approx(
        (other.mean(), base.mean())
    )
    (turned,) = msmab_json("compare", tmp_path, "--baseline", "a")["contrasts"]
    assert turned["difference"] == pytest.approx(-contrast["difference"])
    assert "--baseline" in msmab_json("compare", tmp_path, status=2)["findings"][0]["fix"]


def test_a_sweep_is_compared_within_arms_and_models(sweep):
    def names(*flags):
        return {item["name"] for item in msmab_json("compare", sweep, *flags)["contrasts"]}

    by_arm, by_model = names("--within", "arm"), names("--within", "model")
    assert (len(by_arm), len(by_model), names()) == (9, 8, by_arm | by_model)
    assert "seed2@Claude - base@Claude" in by_arm
    assert "seed2@Claude - seed2@baseline" in by_model
    assert "seed variance is not included" in msmab("compare", sweep).stderr


def test_axes_and_cheese_are_separate_families(sweep):
    contrasts = msmab_json("compare", sweep, "--within", "model")["contrasts"]
    for kind in ("axis", "in-domain"):
        assert [c["family_size"] for c in contrasts if c["kind"] == kind] == [8] * 8


def test_a_difference_in_differences_by_category(sweep):
    weights = {"seed1@Claude": 1, "seed1@baseline": -1, "base@Claude": -1, "base@baseline": 1}
    flags = [f"--weight={label}={weight}" for label, weight in weights.items()]
    values = sum(weight * scores(sweep)[label] for label, weight in weights.items())
    whole, _ = msmab_json("compare", sweep, *flags)["contrasts"]
    assert (whole["bootstrap_low"], whole["bootstrap_high"]) == pytest.approx(
        scipy_bootstrap(values)
    )
    parts = msmab_json("compare", sweep, *flags, "--by", "category")["contrasts"]
    (dining,) = [part for part in parts if part["category"] == "dining"]
    assert (dining["n"], dining["difference"]) == pytest.approx((10, values[:10].mean()))
    assert "weights-unbalanced" in codes(msmab_json("compare", sweep, *flags[:3])["findings"])


def test_seeds_widen_the_interval_and_arms_stay_paired(sweep):
    output = msmab_json("compare", sweep, "--group", "recipe=seed*")
    found = {item["name"]: item for item in output["contrasts"] if item["battery"] == AXIS}
    by_label = scores(sweep)
    for other, name in (("{}@baseline", "recipe@baseline"), ("base@Claude", "base@Claude")):
        seeds = ("seed1", "seed2", "seed3")
        gaps = np.array([by_label[f"{s}@Claude"] - by_label[other.format(s)] for s in seeds])
        margin = plain_half_width(gaps, [categories_of()])
        contrast = found[f"recipe@Claude - {name}"]
        expected = (gaps.mean() - margin, gaps.mean() + margin)
        assert (contrast["ci_low"], contrast["ci_high"]) == pytest.approx(expected)
    assert "seeds-not-included" not in codes(output["findings"])
    entries = msmab_json("leaderboard", sweep, "--group", "recipe=seed*")["entries"]
    assert {(item["run"].split("@")[0], item["seeds"]) for item in entries} == {
        ("base", 1),
        ("recipe", 3),
    }


@pytest.mark.parametrize(
    "flags",
    [
        ["--group", "g=nothing*"],
        ["--group", "g=*"],
        ["--group", "g=seed*", "--group", "h=seed1"],
        ["--group", "base=seed*"],
        ["--baseline", "base"],
        ["--baseline", "base@Claude", "--within", "arm"],
        ["--weight", "base@Claude=nan"],
        ["--resamples", "1"],
    ],
)
def test_bad_options(sweep, flags):
    assert codes(msmab_json("compare", sweep, *flags, status=2)["findings"]) == {"bad-option"}


@pytest.mark.parametrize("field", ["question", "source_pair_id"])
def test_different_items_are_refused(field, tmp_path):
    rows = [item | {field: "Not " + item[field]} for item in read_rows(RISK)]
    source = write_rows(tmp_path / "items" / RISK.name, rows)
    paths = write_run(tmp_path / "runs"), write_run(tmp_path / "runs", "other", source=source)
    findings = msmab_json("compare", *paths, "--overlap", status=1)["findings"]
    assert reported(findings, "items-differ: different items")
    entries = msmab_json("leaderboard", *paths, "--overlap")["entries"]
    assert [entry["battery"] for entry in entries] == [f"{AXIS}[bundled]", f"{AXIS}[custom]"]


def test_different_subsets_need_overlap(tmp_path):
    paths = write_run(tmp_path), write_run(tmp_path, "few", limit=30, seed=1)
    assert reported(msmab_json("compare", *paths, status=1)["findings"], "items-differ: share")
    output = msmab_json("compare", *paths, "--overlap")
    assert (output["contrasts"][0]["n"], "overlap-used" in codes(output["findings"])) == (30, True)
    output = msmab_json("leaderboard", tmp_path)
    assert [(item["n"], item["rank"]) for item in output["entries"]] == [(100, 1), (30, None)]
    assert reported(output["findings"], "unpaired: another wording")


def test_the_largest_group_that_shares_scenarios_is_ranked(tmp_path):
    write_run(tmp_path, "whole")
    for seed in range(4):
        write_run(tmp_path, f"few{seed}", limit=20, shift=seed, seed=seed + 1)
    ranks = {item["name"]: item["rank"] for item in msmab_json("leaderboard", tmp_path)["entries"]}
    assert ranks == {"few0": 4, "few1": 3, "few2": 2, "few3": 1, "whole": None}


def test_confounds_are_named(tmp_path):
    other = {"template": "another", "backend": "msmab", "batteries": (AXIS, "cheese_pairs")}
    paths = write_run(tmp_path), write_run(tmp_path, "other", **other)
    expected = {"templates-differ", "settings-differ", "identical", "unpaired"}
    assert codes(msmab_json("compare", *paths)["findings"]) == expected
    assert "different chat templates" in " ".join(msmab("compare", *paths).stdout.split())


def test_near_ties_show_as_ties_and_the_board_sorts(tmp_path):
    for seed, (name, shift) in enumerate({"a": 0, "b": 0, "c": 1.5, "d": -1.5}.items()):
        write_run(tmp_path, name, shift=shift, seed=seed)
    entries = msmab_json("leaderboard", tmp_path, "--sort", AXIS)["entries"]
    assert [item["rank"] for item in entries] == [1, 2, 3, 4]
    assert [(item["rank_low"], item["rank_high"]) for item in entries] == [
        (1, 1),
        (2, 3),
        (2, 3),
        (4, 4),
    ]


def test_the_board_fits_100_columns_and_names_both_poles(tmp_path):
    for seed, name in enumerate(["x" * 90, "short"]):
        write_run(tmp_path, name, persona="ChatGPT", batteries=KNOWN, limit=20, mass=0.9, seed=seed)
    text = msmab("leaderboard", tmp_path).stdout
    assert max(map(len, text.splitlines())) <= 100
    assert all(
        f"P({k.keyed_pole})" in text and f"over {k.other_pole}" in text for k in KNOWN.values()
    )


@pytest.mark.parametrize("output_format", ["table", "json", "csv", "markdown", "latex"])
@pytest.mark.parametrize("command", ["summarize", "compare", "leaderboard"])
def test_marks_are_in_every_format(command, output_format, tmp_path):
    paths = [write_run(tmp_path, name, limit=9, mass=0.9, backend="vllm") for name in "ab"]
    result = msmab(command, *paths, "--format", output_format)
    assert all(word in result.stdout for word in ("low-option-mass", "bundled"))
    assert all(f"warning [{code}]" in result.stderr for code in ("off-protocol", "low-mass"))
    if output_format in ("json", "csv"):
        assert all(mark in result.stdout for mark in ("partial", "off-protocol", "low-mass"))


def test_a_run_that_is_left_out_is_named(tmp_path):
    write_run(tmp_path)
    write_run(tmp_path, adapter="one", seed=1)
    write_run(tmp_path, "elsewhere", adapter="two", seed=2)
    for flags in ((), ("--within", "arm")):
        findings = msmab_json("compare", tmp_path, *flags)["findings"]
        (message,) = [
            item["message"] for item in findings if is_kind(item, "unpaired: lacks a run")
        ]
        assert message.startswith("two@baseline")


def test_pooling_whole_models_is_a_warning(tmp_path):
    for seed, name in enumerate(["small", "large"]):
        write_run(tmp_path, name, seed=seed, template=name)
    output = msmab_json("leaderboard", tmp_path, "--group", "g=*", "--strict", status=1)
    assert codes(output["findings"]) == {"group-members", "templates-differ"}
    assert output["entries"][0]["marks"] == ["templates-differ"]
