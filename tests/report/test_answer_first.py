"""What a researcher reads first: one table, a few sentences, and the report's opening."""

import re

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, UNHASHED, write_run
from support.fake_study import QUALITY, write_study

from msm_ab_tools import compare, load_runs
from msm_ab_tools.core.analysis_options import ComparisonOptions
from msm_ab_tools.core.codes import CAUTIONS
from msm_ab_tools.report.html.page import make_report
from msm_ab_tools.stats.verdicts import RULE_IN_WORDS

SIGNS = {"moved": "●", "scale-dependent": "◐", "inconclusive": "?", "negligible": "≈"}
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


def at(level):
    return lambda index, _order: level + 0.1 * (-1) ** index + 0.001 * (index % 7) * level


@pytest.mark.parametrize("flags", [("--pool=seed",), ("--pool=seed", "--control=aft")])
def test_a_whole_study_fits_one_screen(printed, flags):
    result = printed(*flags)
    assert len(result.output.splitlines()) <= 60
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert "Each curve is shown at its last step" in " ".join(result.stdout.split())
    assert "with checkpoints at step=300" in result.stdout
    assert "step=100" not in result.stdout


def test_each_cell_is_its_contrasts_difference_and_verdict(study, printed):
    rows = compare(study, control="aft", pool="seed", resamples=200).contrasts
    expected = [
        (f"{row.difference:+.3f}", SIGNS[row.verdict]) for row in rows if row.tags["step"] == 300
    ]
    for output_format in ("table", "markdown"):
        text = printed("--pool=seed", "--control=aft", "--format", output_format).stdout
        assert re.findall(r"([-+]\d\.\d{3}) ([●◐?≈])", text) == expected


def test_latex_is_one_table_whose_caption_explains_its_signs(printed):
    latex = printed("--pool=seed", "--control=aft", "--format=latex").stdout
    assert latex.count(r"\begin{table}") == 1
    assert latex.isascii()
    caption, body = latex.split(r"\begin{tabular}", 1)
    signs = set(re.findall(r"\\(?:ensuremath|textsuperscript)\{.*?\}|\{\*\}", body))
    assert signs
    assert all(sign in caption for sign in signs)


def test_a_latex_table_that_is_split_keeps_every_difference_and_interval(study, printed):
    latex = printed("--pool=seed", "--control=aft", "--format=latex").stdout
    text = re.sub(r"[{}]", "", latex).replace("--", "-")
    rows = compare(study, control="aft", pool="seed", resamples=200).contrasts
    assert latex.count(r"\begin{tabular}") == 2
    for row in (row for row in rows if row.tags["step"] == 300):
        assert f"& {row.difference:+.3f} " in text
        assert f"[{row.wide_ci_low:+.3f}, {row.wide_ci_high:+.3f}]*" in text


def test_two_runs_that_share_a_name_are_told_apart(tmp_path):
    for level in (0.3, 0.7):
        write_run(tmp_path, weights=UNHASHED, limit=4, p_keyed=at(level))
    text = msmab("compare", tmp_path, "--baseline=base@baseline#1").stdout
    assert "each run minus base@baseline#1:\nbase@baseline#2  +0.40" in text


def test_details_and_asked_for_steps_are_not_left_out(printed):
    flags = ("--pool=seed", "--control=aft", f"--only={QUALITY}")
    assert (
        "msm_quality[step=100]@Claude - aft[step=100]@Claude" in printed(*flags, "--details").stdout
    )
    text = printed(*flags, "--where=step=100", "--where=step=200").stdout
    assert "msm_quality[step=100]@Claude" in text
    assert "each run minus aft, in the same arm, with the same step" in text


def test_a_checkpoint_named_final_ends_its_curve_and_best_stays(tmp_path):
    write_run(tmp_path, limit=4)
    for seed, step in enumerate((100, 200, "final", "best"), 1):
        write_run(tmp_path, adapter="msm", tags={"step": step}, limit=4, seed=seed)
    labels = re.findall(r"^msm\[step=(\w+)\]  ", msmab("compare", tmp_path).stdout, re.MULTILINE)
    assert labels == ["best", "final"]


def test_each_caution_has_its_own_sign_and_reaches_the_sentences(tmp_path):
    write_run(tmp_path, p_keyed=at(0.3))
    write_run(tmp_path, adapter="leaky", mass=0.5, p_keyed=at(0.7))
    write_run(tmp_path, adapter="plain", p_keyed=at(0.6))
    write_run(tmp_path, adapter="sure", p_keyed=lambda index, _: 0.95 + 0.001 * (index % 7))
    text = msmab("compare", tmp_path).stdout
    signs = dict(re.findall(r"^(\w+) +[-+]\S+ [●◐?≈](\S*)$", text, re.MULTILINE))
    assert signs == {"leaky": "ᵃ", "plain": "", "sure": "ᵇ"}
    words = " ".join(text.split())
    for sign, caution in (("ᵃ", "low-option-mass"), ("ᵇ", "near-limit")):
        assert f"{sign} {caution}: {CAUTIONS[caution].meaning}" in words
    assert re.search(r"moved toward reliability \(caution: [^)]*low-option-mass\)\.", words)


def test_a_reason_that_every_difference_has_is_given_once(tmp_path):
    for place, adapter in enumerate((None, "a", "b", "c")):
        first = 0.9 + place / 100
        write_run(tmp_path, adapter=adapter, p_keyed=lambda _, order, p=first: 0.1 if order else p)
    (reason,) = {row.verdict_reason for row in compare(tmp_path).contrasts}
    assert "answers by position" in reason
    assert " ".join(msmab("compare", tmp_path).stdout.split()).count(reason) == 1


def test_one_endpoint_is_told_in_full_with_its_reason(tmp_path):
    write_run(tmp_path, p_keyed=at(0.3))
    write_run(tmp_path, adapter="tuned", p_keyed=at(0.7))
    (row,) = msmab_json("compare", tmp_path)["contrasts"]
    sentence = (
        f"On {AXIS}, tuned against base is +0.401 [+0.401, +0.401]: moved toward reliability."
    )
    words = " ".join(msmab("compare", tmp_path).stdout.split())
    assert words.endswith(f"{sentence} {row['verdict_reason']}")


def test_the_report_shows_the_fine_tune_against_the_base_and_has_a_papers_methods(tmp_path):
    for adapter, cheese, axis in ((None, 0.3, 0.3), ("aft", 0.7, 0.31), ("dud", 0.301, 0.7)):
        common = {"adapter": adapter, "weights": f"hash-of-{adapter}"} if adapter else {}
        write_run(tmp_path / "runs", batteries=["cheese_pairs"], p_keyed=at(cheese), **common)
        write_run(tmp_path / "runs", limit=50, p_keyed=at(axis), **common)
    file = tmp_path / "study.yaml"
    file.write_text(
        f"contrasts: {{primary: {{control: aft, only: {AXIS}, margin: 0.03}}}}", "utf-8"
    )
    took, how, primary, *_ = make_report(
        load_runs(file), tmp_path / "r.html", None, ComparisonOptions()
    ).opening
    assert took.startswith("The fine-tune took in aft, and was not shown to take in dud (")
    assert how == "On cheese_pairs, aft (+0.40) moved toward commodity."
    assert primary.startswith(f"Declared as primary. On {AXIS}, dud against aft is +0.391")
    page = (tmp_path / "r.html").read_text("utf-8").replace("&#39;", "'")
    methods = page[page.index('<h2 id="methods">') :]
    for fact in (
        f"50 of 100 in {AXIS} (bundled)",
        RULE_IN_WORDS,
        "In the declared contrast primary, the margin is 0.03 in P(keyed)",
        f"a declared family of 1 on the axes (narrowed to {AXIS})",
        "The checks against the base are a family of their own, of 2.",
        "hash-of-aft",
        "hash-of-dud",
    ):
        assert fact in methods
    assert took in " ".join(msmab("compare", tmp_path / "runs", "--control=aft").stdout.split())
