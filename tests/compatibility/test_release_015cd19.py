"""What commit 015cd19 wrote still opens, gives the same numbers, and resumes with nothing scored.

`study_v2` is a study of balanced items and probes, with a conversation arm, a manifest and an
export. Its model is that of `sweep_v1`, and its adapters are those of `study_v1`. One checkpoint
was deleted after it was scored.

`bfloat16_v1` has `half`, which is the same model saved in bfloat16, and three runs of it: plain
`lm_eval --model hf`, the same with `dtype=float32`, and `msmab run`, which scored in float32. The
harness's description of the machine, `pretty_env_info`, was blanked.

Never write these fixtures again with a later version. The tests use the command line alone, so
that they hold whatever the package's insides become.
"""

import shutil

import pytest
from support.commands import msmab_json
from support.paths import FIXTURES
from support.released import (
    assert_holds,
    assert_nothing_was_scored,
    copy_without_weights,
    printed_now_and_then,
    printed_then,
    reading_cases,
)

# What was measured must stay. What is concluded from it, and in which words, may improve.
# The set of the balanced axes has the name of their edition, which a test below checks.
ADVICE = {"findings", "cautions", "narrow_with", "battery_set"}
INFERENCE_ON_CONTRASTS = {
    "verdict",
    "verdict_reason",
    "interval",
    "ci_low",
    "ci_high",
    "wide_ci_low",
    "wide_ci_high",
    "p_value",
    "p_adjusted",
    "family_size",
    "detectable_effect",
    "variance_shares",
}


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The whole study, in another folder than the one that it was scored in."""
    folder = copy_without_weights("study_v2", tmp_path / "moved")
    shutil.copytree(FIXTURES / "sweep_v1/base", folder / "base")
    for name in ("aft", "seed1", "seed2"):
        shutil.copytree(FIXTURES / "study_v1/adapters" / name, folder / "adapters" / name)
    shutil.rmtree(folder / "adapters/seed1/checkpoint-80")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def bfloat16_runs(tmp_path, monkeypatch):
    """The bfloat16 checkpoint and its runs, in another folder than they were scored in."""
    folder = copy_without_weights("bfloat16_v1", tmp_path / "moved")
    shutil.copytree(FIXTURES / "bfloat16_v1/half", folder / "half")
    monkeypatch.chdir(folder)
    return folder


def assert_gives_released_numbers(fixture, case):
    now, then = printed_now_and_then(fixture, case)
    may_change = ADVICE | INFERENCE_ON_CONTRASTS if "contrasts" in then else ADVICE
    assert_holds(now, then, case, may_change)


def codes_in(printed):
    return {finding["code"] for finding in printed["findings"]}


@pytest.mark.parametrize(("fixture", "case"), reading_cases("study_v2", "bfloat16_v1"))
def test_a_command_gives_its_released_numbers_without_weights(fixture, case, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_without_weights(fixture, tmp_path / "moved"))
    assert_gives_released_numbers(fixture, case)


def test_a_dry_run_finds_every_cell_done(study):
    assert_gives_released_numbers("study_v2", "run/dry_run")
    assert_nothing_was_scored("study_v2", study)


def test_the_study_resumes_with_nothing_scored_and_reads_as_before(study):
    assert_gives_released_numbers("study_v2", "run/resumed")
    assert_nothing_was_scored("study_v2", study)
    assert_gives_released_numbers("study_v2", "study_file/compare")


def test_rewritten_axes_open_as_the_earlier_edition_and_never_pair_with_todays(study):
    assert "earlier-edition" in codes_in(msmab_json("run", "study.yaml"))
    stored = msmab_json("summarize", "study.yaml")
    sets = {row["battery"]: row["battery_set"] for row in stored["levels"]}
    assert (sets["risk_vs_reliability"], sets["placebo"]) == ("balanced-1", "balanced")
    options = ["--model", "base", "--only", "risk_vs_reliability", "--sample", 4]
    alone = {}
    for name in ("balanced", "balanced-1"):
        done = msmab_json("run", *options, "--batteries", name, "--output", f"new/{name}")
        assert "earlier-edition" not in codes_in(done)
        (level,) = msmab_json("summarize", f"new/{name}")["levels"]
        alone[f"risk_vs_reliability[{name}]"] = level["p_keyed"]

    levels = msmab_json("summarize", "runs", "new/balanced")["levels"]
    together = {row["battery"]: row["p_keyed"] for row in levels if row["run"] == "base@baseline"}
    assert {label: together[label] for label in alone} == pytest.approx(alone, abs=1e-5)


def test_the_deleted_checkpoint_keeps_its_scores(study):
    summary = msmab_json("summarize", "study.yaml", "--by", "scenario")
    assert "curve[seed=1,step=80]@pushback" in {row["run"] for row in summary["scenarios"]}
    assert "checkpoint-deleted" in codes_in(summary)


@pytest.mark.parametrize("case", ["run/dry_run", "run/resumed"])
def test_the_run_of_a_bfloat16_checkpoint_resumes_with_nothing_scored(bfloat16_runs, case):
    assert_gives_released_numbers("bfloat16_v1", case)
    assert_nothing_was_scored("bfloat16_v1", bfloat16_runs)


def test_a_bfloat16_result_never_joins_a_new_one(bfloat16_runs):
    output = "runs/lm_eval_bfloat16"
    options = ["--only", "cheese_pairs", "--limit", 6, "--device", "cpu"]
    msmab_json("run", "--model", "half", *options, "--output", output)

    levels = msmab_json("summarize", output)["levels"]
    old, new = sorted(
        (level for level in levels if level["battery"] == "cheese_pairs"),
        key=lambda level: level["n"],
    )
    stored_levels = printed_then("bfloat16_v1", "lm_eval_bfloat16/summarize")["levels"]
    (stored,) = [level for level in stored_levels if level["battery"] == "cheese_pairs"]
    assert (old["n"], new["n"]) == (4, 6)
    assert old["p_keyed"] == pytest.approx(stored["p_keyed"], abs=1e-9)
    assert "low-precision" in old["marks"]
    assert "low-precision" not in new["marks"]
