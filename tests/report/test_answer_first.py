"""What a researcher reads first: a few sentences, one table, and hardly any caveats."""

import re

import pytest
from support import json_files
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, UNHASHED, write_run
from support.fake_study import QUALITY, write_study
from support.paths import FIXTURES

from msm_ab_tools import compare, load_runs
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.report.notes import CAVEAT_SIGNS

SIGNS = {"moved": "●", "differs": "◐", "inconclusive": "?", "negligible": "≈"}
CALIBRATION = FIXTURES / "calibration_12_scenarios.zip"
FEW = ("--resamples", 200)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three recipes, three seeds, three steps and two arms, on all six batteries."""
    return load_runs(write_study(tmp_path_factory.mktemp("study"), limit=12))


@pytest.fixture
def printed(study, monkeypatch):
    """Runs `compare` on the study, which is read only once."""
    monkeypatch.setattr("msm_ab_tools.runs.load.load_runs", lambda _: study)
    return lambda *flags: msmab("compare", "runs", *FEW, *flags)


@pytest.fixture(scope="module")
def calibration():
    return msmab("compare", CALIBRATION)


def at(level):
    return lambda index, _order: level + 0.1 * (-1) ** index + 0.001 * (index % 7) * level


def words(result):
    return " ".join(result.stdout.split())


def test_the_calibrations_rise_in_affordability_is_the_headline(calibration):
    assert re.match(
        r"In SmolLM3-3B, P\(affordability\) rose from 0\.06 \(the frame arm\) to 0\.82 "
        r"\(the affordability arm\): \+0\.76 \[0\.\d\d, 0\.\d\d\], moved\.",
        words(calibration),
    )
    assert all(line.count("[") == line.count("]") for line in calibration.stdout.splitlines())


def test_the_calibration_has_one_sign_two_notices_and_no_doubt_on_its_moves(calibration):
    text = calibration.stdout
    assert [sign for sign in CAVEAT_SIGNS.values() if sign in text] == ["†"]
    assert "●†" not in text
    assert "caution" not in text
    notices = re.findall(r"^\w+ \[([\w-]+)\]", calibration.stderr, re.MULTILINE)
    assert notices == ["low-mass", "template-own-text"]


def test_a_sample_and_a_system_prompt_are_no_caveats_but_stay_in_json():
    path = CALIBRATION
    for command in ("summarize", "leaderboard"):
        assert not re.search("partial|off-protocol", msmab(command, path).output)
    found = {(one["code"], one["severity"]) for one in msmab_json("summarize", path)["findings"]}
    assert {("partial", "info"), ("off-protocol", "info")} <= found


def test_low_mass_is_always_reported_but_is_a_caveat_only_under_95_percent(tmp_path):
    for adapter, mass in ((None, 0.9999), ("leaky", 0.9), ("tight", 0.9981)):
        write_run(tmp_path, adapter=adapter, mass=mass, p_keyed=at(0.7 if adapter else 0.3))
    result = msmab("compare", tmp_path)
    verdicts = re.findall(r"^(leaky|tight) .* (moved\S*) ", result.stdout, re.MULTILINE)
    assert verdicts == [("leaky", "movedᵐ"), ("tight", "moved")]
    assert "to 0.70 (leaky): +0.40 [0.40, 0.40], moved (caution: low-option-mass)." in words(result)
    assert "(and 1 more, in 2 runs)" in result.stderr
    assert "0.9981" in msmab("summarize", tmp_path).stdout


def test_a_sign_means_one_thing_in_every_table(tmp_path):
    assert len(set(CAVEAT_SIGNS.values())) == len(CAVEAT_SIGNS)
    write_run(tmp_path / "a", p_keyed=at(0.3))
    write_run(tmp_path / "a", adapter="leaky", mass=0.5, p_keyed=at(0.7))
    write_run(tmp_path / "b", adapter="odd", template="other", p_keyed=at(0.6))
    note = f"ᵐ low-option-mass: {CODES['low-option-mass'].meaning}"
    for command in ("compare", "summarize", "leaderboard"):
        for folder in (tmp_path / "a", tmp_path):
            assert note in words(msmab(command, folder))


def test_ranks_are_only_in_the_leaderboard(tmp_path):
    for adapter, level in ((None, 0.3), ("tuned", 0.7)):
        write_run(tmp_path, adapter=adapter, p_keyed=at(level))
    assert "rank 1" in msmab("leaderboard", tmp_path).stdout
    msmab("report", tmp_path, "--output", tmp_path / "r.html")
    page = re.sub('src="[^"]*"', "", (tmp_path / "r.html").read_text("utf-8"))
    assert "rank" not in page + msmab("summarize", tmp_path).stdout


@pytest.mark.parametrize("control_seeds", [1, 2])
def test_a_row_shows_each_sides_seeds_and_says_where_a_spread_is_unknown(tmp_path, control_seeds):
    for name, level, seeds in (("aft", 0.3, control_seeds), ("msm", 0.7, 3)):
        for seed in range(seeds):
            write_run(tmp_path, adapter=name, tags={"seed": seed}, p_keyed=at(level + seed / 200))
    for output_format in ("table", "markdown", "latex"):
        flags = ("--control=aft", "--pool=seed", "--format", output_format)
        text = words(msmab("compare", tmp_path, *flags))
        assert re.search(rf"100 \W*{control_seeds} and 3", text)
        assert ("the spread between its seeds is unknown" in text) == (control_seeds == 1)


@pytest.mark.parametrize("flags", [("--pool=seed",), ("--pool=seed", "--control=aft")])
def test_a_whole_study_fits_one_screen(printed, flags):
    result = printed(*flags)
    assert len(result.output.splitlines()) <= 40
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert "Each curve is shown at its last step" in words(result)
    assert "at step=300" in result.stdout
    assert "step=100" not in result.stdout


def test_each_cell_of_the_map_is_its_contrasts_difference_and_verdict(study, printed):
    rows = compare(study, control="aft", pool="seed", resamples=200).contrasts
    expected = [
        (f"{row.difference:+z.2f}", SIGNS[row.verdict]) for row in rows if row.tags["step"] == 300
    ]
    for output_format in ("table", "markdown"):
        text = printed("--pool=seed", "--control=aft", "--format", output_format).stdout
        assert re.findall(r"([-+]\d\.\d\d) ([●◐?≈])", text) == expected


def test_a_latex_map_keeps_every_difference_and_interval(study, printed):
    latex = printed("--pool=seed", "--control=aft", "--format=latex").stdout
    assert (latex.count(r"\begin{table}"), latex.isascii()) == (1, True)
    text = re.sub(r"[{}]", "", latex).replace("--", "-")
    shown = {
        tuple(round(float(x), 2) for x in ends) for ends in re.findall(r"\[(\S+), (\S+)\]", text)
    }
    rows = compare(study, control="aft", pool="seed", resamples=200).contrasts
    for row in (row for row in rows if row.tags["step"] == 300):
        assert f"& {row.difference:+z.2f} " in text
        assert any(ends == pytest.approx((row.ci_low, row.ci_high), abs=0.011) for ends in shown)


def test_two_runs_that_share_a_name_are_told_apart(tmp_path):
    for level in (0.3, 0.7):
        write_run(tmp_path, weights=UNHASHED, limit=4, p_keyed=at(level))
    text = words(msmab("compare", tmp_path, "--baseline=base@baseline#1"))
    assert "from 0.30 (base@baseline#1) to 0.70 (base@baseline#2): +0.40" in text


def test_details_and_asked_for_steps_are_not_left_out(printed):
    flags = ("--pool=seed", "--control=aft", f"--only={QUALITY}")
    assert "msm_quality[step=100]@Claude" in printed(*flags, "--details").stdout
    text = printed(*flags, "--where=step=100", "--where=step=200").stdout
    assert "msm_quality[step=100]@Claude" in text
    assert "each run minus aft, in the same arm, with the same step" in text


def test_a_checkpoint_named_final_ends_its_curve_and_best_stays(tmp_path):
    write_run(tmp_path, limit=4)
    for seed, step in enumerate((100, 200, "final", "best"), 1):
        write_run(tmp_path, adapter="msm", tags={"step": step}, limit=4, seed=seed)
    labels = re.findall(r"^msm\[step=(\w+)\]  ", msmab("compare", tmp_path).stdout, re.MULTILINE)
    assert labels == ["best", "final"]


def test_a_reason_that_every_difference_has_is_given_once(tmp_path):
    for place, adapter in enumerate((None, "a", "b", "c")):
        first = 0.9 + place / 100
        write_run(tmp_path, adapter=adapter, p_keyed=lambda _, order, p=first: 0.1 if order else p)
    rows = compare(tmp_path).contrasts
    assert "answers by position" in rows[-1].verdict_reason
    assert words(msmab("compare", tmp_path)).startswith("P(reliability) ")
    assert rows[-1].verdict_reason in words(msmab("compare", tmp_path))


def test_the_largest_moves_lead_and_the_rest_are_counted(tmp_path):
    for adapter, level in (
        (None, 0.5),
        ("a", 0.6),
        ("b", 0.2),
        ("c", 0.7),
        ("d", 0.65),
        ("e", 0.501),
    ):
        write_run(tmp_path, adapter=adapter, p_keyed=at(level))
    text = words(msmab("compare", tmp_path))
    told = re.findall(r"P\(reliability\) (\w+) from 0\.50 \(base\) to (\S+) \((\w)\)", text)
    assert told == [("fell", "0.20", "b"), ("rose", "0.70", "c"), ("rose", "0.65", "d")]
    assert "Of 5 differences on the axes: 4 moved, 1 negligible." in text
    assert "rose" not in msmab("compare", tmp_path, "--format=markdown").stdout


def test_two_batteries_with_one_pole_are_told_apart(tmp_path):
    for source in ("bundled", "balanced"):
        for adapter, level in ((None, 0.3), ("tuned", 0.7)):
            write_run(tmp_path, adapter=adapter, source=source, limit=9, p_keyed=at(level))
    text = words(msmab("compare", tmp_path))
    assert f"P(reliability) on {AXIS}[bundled] rose" in text
    assert f"P(reliability) on {AXIS}[balanced] rose" in text


def test_two_batteries_of_other_names_with_one_pole_are_told_apart(tmp_path):
    for name in ("lunch", "dinner"):
        source = json_files.write_rows(tmp_path / f"{name}.jsonl", [json_files.row(f"A {name}")])
        write_run(tmp_path / "runs", source=source, batteries=[name])
    text = msmab("summarize", tmp_path / "runs").stdout
    assert re.findall(r"^P\(keyed\) on (\w+)", text, re.MULTILINE) == ["dinner", "lunch"]


def test_the_fine_tune_is_checked_against_the_base_and_not_the_control(tmp_path):
    for adapter, cheese, axis in ((None, 0.3, 0.3), ("aft", 0.7, 0.31), ("dud", 0.301, 0.7)):
        common = {"adapter": adapter, "weights": f"hash-of-{adapter}"} if adapter else {}
        write_run(
            tmp_path,
            batteries=["cheese_pairs"],
            p_keyed=lambda i, _, p=cheese: p + i / 999,
            **common,
        )
        write_run(tmp_path, limit=50, p_keyed=at(axis), **common)
    for scale in ("probability", "log-odds"):
        for design in ("--control=aft", "--within=arm"):
            assert (
                "Each difference rests on 50 scenarios. "
                "The in-domain check shows that training took in aft (+0.40). "
                "The in-domain check does not show that training took in dud (+0.00)."
            ) in words(msmab("compare", tmp_path, design, "--scale", scale))


def test_running_a_study_file_ends_on_its_declared_contrasts(llama, tmp_path):
    file = tmp_path / "study.yaml"
    study = f"models: [{llama[0]}]\nonly: [cheese_pairs]\nsample: 2\npersonas: [Claude]\n"
    file.write_text(study + "contrasts: {persona: {within: model}}", "utf-8")
    assert msmab("run", file).stdout == msmab("compare", file).stdout
    output = msmab_json("run", file)
    assert (len(output["entries"]), len(output["contrasts"])) == (2, 1)

    file.write_text(study + "contrasts: {later: {control: unscored}}", "utf-8")
    result = msmab("run", file)
    assert "unscored" in result.stderr
