"""The default set of items, and studies that began on an earlier one."""

import pytest
from support.commands import harness, msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import codes

from msm_ab_tools import MsmAbCallback, leaderboard, load_runs, score_model

AXES = ("quality_vs_affordability", "risk_vs_reliability", "hygiene_vs_tradition", "us_vs_europe")
DEFAULT = {
    **dict.fromkeys([*AXES, "competence", "placebo", "praise"], "balanced"),
    **dict.fromkeys(["cheese_pairs", "cheese_setA_vs_setB"], "bundled"),
}


def sets_in(results):
    runs = load_runs(results).runs
    return {label: one.battery.edition for run in runs for label, one in run.results.items()}


def test_every_way_in_scores_the_same_nine_batteries_by_default(llama, tmp_path):
    folder, model, tokenizer = llama
    msmab_json("run", "--model", folder, "--limit", 1, "--output", tmp_path / "run")
    harness({"pretrained": folder}, "msm_ab_all", output=tmp_path / "scores", limit=1)
    replies = {"metadata": {"reply_tokens": 2}, "limit": 1}
    harness({"pretrained": folder}, "msm_gen_all", output=tmp_path / "replies", **replies)
    in_memory = score_model(model, tokenizer, limit=1)
    assert [sets_in(one) for one in (tmp_path / "run", tmp_path / "scores", in_memory)] == [
        DEFAULT
    ] * 3
    answers = msmab_json("summarize", tmp_path / "replies")["answers"]
    assert {row["battery"]: row["battery_set"] for row in answers} == DEFAULT
    assert "Items: balanced." in msmab("summarize", tmp_path / "run").stdout


def test_the_harness_scores_the_earlier_axes_on_request_and_each_battery_once(llama, tmp_path):
    model, earlier = {"pretrained": llama[0]}, {"batteries": "bundled"}
    harness(model, "msm_ab_all", output=tmp_path / "earlier", limit=1, metadata=earlier)
    assert sets_in(tmp_path / "earlier") == DEFAULT | dict.fromkeys(AXES, "bundled")
    harness(model, "msm_ab_all,msm_ab_balanced", output=tmp_path / "both", limit=1)
    assert sets_in(tmp_path / "both") == DEFAULT


@pytest.mark.parametrize("earlier", ["bundled", "balanced-1"])
def test_a_study_that_names_no_set_goes_on_with_the_one_that_it_has(
    earlier, llama, tmp_path, prompts_scored
):
    study = tmp_path / "study.yaml"
    unnamed = f"models: {llama[0]}\nonly: {AXIS}\nlimit: 1\n"
    study.write_text(f"{unnamed}batteries: {earlier}\n")
    msmab_json("run", study)
    prompts_scored.clear()

    study.write_text(unnamed)
    notices = [one for one in msmab_json("run", study)["findings"] if earlier in one["message"]]
    assert "earlier-edition" in {one["code"] for one in notices}
    assert (prompts_scored, sets_in(study)) == ([], {AXIS: earlier})
    assert earlier in msmab("run", study).stderr


def test_naming_the_default_set_moves_a_study_onto_it_for_good(llama, tmp_path):
    command = ("run", "--model", llama[0], "--only", AXIS, "--limit", 1, "--output", tmp_path)
    for name in ("bundled", "balanced"):
        msmab_json(*command, "--batteries", name)
    assert "earlier-edition" not in msmab(*command).stderr
    assert "balanced" in sets_in(tmp_path).values()


def test_scoring_in_memory_goes_on_with_the_set_of_its_output_folder(llama, tmp_path, caplog):
    write_run(tmp_path, limit=1, source="bundled")
    summary = score_model(*llama[1:], only=AXIS, limit=1, output=tmp_path)
    assert [level.battery_set for level in summary.levels] == ["bundled"]
    assert "earlier-edition" in codes(summary.findings)
    MsmAbCallback(tmp_path)
    assert "the items that it has, bundled" in caplog.text


@pytest.mark.parametrize("source", ["balanced", "bundled"])
def test_the_peers_appear_on_the_set_of_the_users_runs(source, tmp_path):
    write_run(tmp_path, source=source, shift=3)
    axes = [entry for entry in leaderboard(tmp_path, peers=True).entries if entry.kind == "axis"]
    assert {(entry.battery, entry.battery_set) for entry in axes} == {(a, source) for a in AXES}
    assert len([entry for entry in axes if entry.battery == AXIS]) == 6


def test_the_validator_takes_the_name_of_a_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checked = msmab_json("validate", "balanced", "--strict")["checked"]
    assert {one["name"]: one["battery_set"] for one in checked} == DEFAULT
