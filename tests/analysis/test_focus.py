"""A primary endpoint: --only, --arm and --where narrow the rows and their family."""

from itertools import product

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import refused, reported

from msm_ab_tools import compare, load_runs, plot, write_report

BATTERIES = (AXIS, "us_vs_europe", "cheese_pairs")
PRIMARY = {"only": AXIS, "arms": ["Claude"], "where": {"step": 300}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("focus")
    subjects = [(None, {}), ("aft", {}), *(("msm", {"step": step}) for step in (100, 200, 300))]
    for seed, ((adapter, tags), persona) in enumerate(product(subjects, (None, "Claude"))):
        options = {"batteries": BATTERIES, "limit": 20, "seed": seed, "shift": seed / 20}
        write_run(folder / "runs", adapter=adapter, tags=tags, persona=persona, **options)
    return folder


@pytest.fixture(scope="module")
def study(folder):
    return load_runs(folder / "runs")


def declaring(folder, *contrasts):
    (folder / "study.yaml").write_text("\n  ".join(["contrasts:", *contrasts]), "utf-8")
    return folder / "study.yaml"


def test_one_endpoint_is_a_family_of_one_with_the_same_numbers(folder, study):
    flags = ("--control", "aft", "--only", AXIS, "--arm", "Claude", "--where", "step=300")
    (row,) = msmab_json("compare", folder / "runs", *flags)["contrasts"]
    assert (row["name"], row["battery"]) == ("msm[step=300]@Claude - aft@Claude", AXIS)
    assert (row["family_size"], row["declared"]) == (1, None)
    every = compare(study, control="aft").contrasts
    (same,) = (c for c in every if (c.name, c.battery) == (row["name"], AXIS))
    assert same.family_size == 12
    assert (same.difference, same.ci_low, same.p_value) == (
        row["difference"],
        row["ci_low"],
        row["p_value"],
    )
    assert compare(study, control="aft", **PRIMARY).contrasts[0].p_adjusted == row["p_adjusted"]


def test_a_repeated_filter_keeps_either_value(folder):
    flags = ("--control=aft", "--where=step=100", "--where=step=3e2", f"--only={AXIS}_ab.jsonl")
    rows = msmab_json("compare", folder / "runs", *flags, "--only=us_vs_europe")["contrasts"]
    assert {row["tags"]["step"] for row in rows} == {100, 300}
    assert {row["family_size"] for row in rows} == {len(rows)} == {8}


def test_an_arm_is_the_runs_and_not_its_references(study):
    rows = compare(study, within="model", arms="Claude", only=AXIS, where={"step": 100}).contrasts
    assert [row.name for row in rows] == ["msm[step=100]@Claude - msm[step=100]@baseline"]


def test_a_study_file_declares_the_endpoint_and_a_flag_overrides_one_key(folder):
    file = declaring(
        folder, f"a: {{control: aft, only: {AXIS}, arms: Claude, where: {{step: 300}}}}"
    )
    (row,) = compare(file).contrasts
    assert (row.run, row.battery, row.family_size) == ("msm[step=300]@Claude", AXIS, 1)
    (row,) = compare(file, where={"step": 100}).contrasts
    assert (row.run, row.battery) == ("msm[step=100]@Claude", AXIS)


def test_a_flag_need_not_match_every_declared_contrast(folder):
    file = declaring(folder, "a: {control: aft}", "b: {weights: {aft@Claude: 1, base@Claude: -1}}")
    rows = compare(file, where={"step": 300}).contrasts
    assert {row.name.partition(":")[0] for row in rows} == {"a (changed)"}


def test_a_run_that_was_not_asked_for_is_not_missed(tmp_path):
    for seed, (adapter, persona) in enumerate([(None, None), ("a", None), ("a", "Claude")]):
        write_run(tmp_path, adapter=adapter, persona=persona, limit=5, seed=seed)
    assert reported(compare(tmp_path, within="arm").findings, "unpaired: lacks a run")
    assert not reported(
        compare(tmp_path, within="arm", arms="baseline").findings, "unpaired: lacks a run"
    )


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"only": [AXIS, "us_vs_eu"]}, f"The batteries are {AXIS}, us_vs_europe, cheese_pairs."),
        ({"arms": ["Claude", "claude"]}, "The arms are Claude, baseline."),
        ({"where": {"step": [300, 400]}}, "The tags are step=100, step=200, step=300."),
        ({"where": {"steps": 300}}, "The tags are step=100"),
        ({"where": {"step": []}}, "The tags are step=100"),
        ({"where": "step=300"}, "should be keys with values"),
        ({"arms": 3}, "should be text"),
    ],
)
def test_a_filter_that_matches_nothing_is_refused_with_what_exists(study, options, saying):
    with refused("bad-option", saying):
        compare(study, control="aft", **options)


def test_a_declared_filter_that_matches_nothing_names_its_contrast(folder, tmp_path):
    file = declaring(folder, "a: {control: aft}", "b: {control: aft, where: {step: 30}}")
    with refused("bad-option", "the contrast b: no contrast has step=30"):
        write_report(file, tmp_path / "r.html")


def test_a_figure_takes_no_filter_that_would_change_its_verdicts(study):
    with refused("bad-option", "choose what to draw with --only and --run"):
        plot(study, map=True, control="aft", arms=["Claude"])


def test_declared_hypotheses_are_one_family_however_each_is_narrowed(folder):
    specs = (
        f"h{step}: {{control: aft, only: {AXIS}, arms: Claude, where: {{step: {step}}}}}"
        for step in (100, 200, 300)
    )
    rows = compare(declaring(folder, *specs)).contrasts
    assert [(row.declared, row.family_size) for row in rows] == [
        ("h100", 3),
        ("h200", 3),
        ("h300", 3),
    ]


@pytest.mark.parametrize(
    "flags",
    [[f"--only={AXIS}", "--arm=Claude"], ["--margin=0.2"], ["--scale=log-odds"], ["--by=category"]],
)
def test_a_flag_that_changes_a_declared_contrast_makes_it_undeclared_in_every_format(folder, flags):
    file = declaring(folder, "primary: {control: aft}")
    assert {row["declared"] for row in msmab_json("compare", file, *flags)["contrasts"]} == {None}
    for output_format in ("table", "markdown", "latex"):
        assert "declared" in msmab("compare", file, f"--format={output_format}").stdout.lower()
        text = msmab("compare", file, *flags, f"--format={output_format}").stdout.lower()
        assert "declared" not in text.replace("undeclared", "").replace("not declared", "")


def test_one_hypothesis_cannot_be_picked_from_its_declared_family(folder):
    file = declaring(
        folder, *(f"{arm}: {{control: aft, arms: {arm}}}" for arm in ("Claude", "baseline"))
    )
    assert {row.declared for row in compare(file, arms="Claude").contrasts} == {None}


@pytest.mark.parametrize(
    "options", [{"only": AXIS}, {"ceiling": "base@Claude"}, {"resamples": 500}]
)
def test_a_flag_that_changes_no_hypothesis_leaves_it_declared(folder, options):
    file = declaring(folder, f"primary: {{control: aft, only: {AXIS}}}")
    assert {row.declared for row in compare(file, **options).contrasts} == {"primary"}
