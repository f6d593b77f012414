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
    assert (row["family_size"], row["p_adjusted"]) == (1, row["p_value"])
    every = compare(study, control="aft").contrasts
    (same,) = (c for c in every if (c.name, c.battery) == (row["name"], AXIS))
    assert same.family_size == 12
    assert (same.difference, same.ci_low, same.p_value) == (
        row["difference"],
        row["ci_low"],
        row["p_value"],
    )
    assert compare(study, control="aft", **PRIMARY).contrasts[0].p_adjusted == row["p_value"]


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
    assert {row.declared for row in compare(file, where={"step": 300}).contrasts} == {"a"}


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
        ({"only": [AXIS, "us_vs_eu"]}, f"Use one of {AXIS}, us_vs_europe, cheese_pairs."),
        ({"arms": ["Claude", "claude"]}, "Use one of baseline, Claude."),
        ({"where": {"step": [300, 400]}}, "Use one of 100, 200, 300."),
        ({"where": {"steps": 300}}, "Their tags are step."),
        ({"where": {"step": []}}, "msm[step=100]@baseline"),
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
    with refused("bad-option", "Choose what to draw with `runs`"):
        plot(study, map=True, control="aft", arms=["Claude"])


def test_a_declared_endpoint_pays_nothing_for_the_other_declared_contrasts(folder):
    (file := folder.with_name("families.yaml")).write_text(
        f"output: {folder.name}\ncontrasts:\n  broad: {{within: arm}}\n  arms: {{within: model}}\n"
        f"  primary: {{control: aft, only: [{AXIS}], arms: [Claude], where: {{step: 300}}}}"
    )
    rows = [row for row in compare(file).contrasts if row.kind == "axis"]
    sizes = {row.declared: row.family_size for row in rows}
    assert sizes == {"broad": len(rows) - 1, "arms": len(rows) - 1, "primary": 1}
    assert "family of 1 on the axes (narrowed" in " ".join(msmab("compare", file).stdout.split())
