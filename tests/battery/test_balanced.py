"""The balanced set: the rules that its items were written to, and how a user chooses it."""

import shutil
from collections import Counter

import pytest
from support.commands import harness, msmab, msmab_json
from support.item_sources import AXES, source
from support.paths import BATTERIES, ROOT

from msm_ab_tools import load_runs, validate
from msm_ab_tools.battery.catalog import KNOWN, PROBE_POLES
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.protocol import SEED


def sets_of(batteries):
    return Counter(battery.info.set for battery in batteries)


@pytest.mark.parametrize("name", AXES)
def test_no_stem_comes_from_the_bundled_set(name):
    bundled = {item["stem"] for item in source("bundled", name)}
    assert not bundled & {item["stem"] for item in source("balanced", name)}


def test_a_sample_of_up_to_fifty_is_held_out():
    for battery in select_batteries("balanced", AXES):
        held_out = [s for s in battery.scenarios if dict(s.fields)["half"] == "held_out"]
        assert ScenarioSubset(sample=50).choose_scenarios(battery) == held_out
        assert set(ScenarioSubset(sample=12).choose_scenarios(battery)) < set(held_out)


def test_the_placebo_is_keyed_by_a_seeded_draw():
    for item in source("balanced", "placebo"):
        assert sha256(f"{SEED}:{item['keyed']}") < sha256(f"{SEED}:{item['other']}")


def test_the_audit_finds_no_cue_and_no_leak(qwen):
    vocabularies = ("--tokenizer", qwen[0], "--tokenizer", "HuggingFaceTB/SmolLM2-135M-Instruct")
    audit = msmab_json("validate", BATTERIES, "--audit", "--strict", *vocabularies)
    cues = [row for row in audit["cues"] if "(balanced)" in row["battery"]]
    leaks = [row for row in audit["leakage"] if "(balanced)" in row["battery"] + row["trained_on"]]
    assert (len(cues), len(leaks)) == (4 * 5, 3 * 12)
    assert [row for row in cues + leaks if row["flagged"]] == []
    assert [row for row in cues if abs(row["accuracy"] - 0.5) > 0.1] == []
    assert all(row["battery"].split()[0] != row["trained_on"].split()[0] for row in leaks)
    page = " ".join((ROOT / "docs/evidence/items.md").read_text(encoding="utf-8").split())
    for shares in ([row["accuracy"] for row in rows] for rows in (cues, leaks)):
        assert f"in {min(shares):.1%} to {max(shares):.1%}" in page


def test_the_name_means_the_set_unless_a_users_batteries_have_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "balanced").mkdir()
    assert sets_of(select_batteries("balanced")) == {"balanced": 7, "bundled": 2}
    shutil.copy(BATTERIES / "cheese_pairs_ab.jsonl", tmp_path / "balanced")
    assert [one.info.name for one in select_batteries("balanced")] == ["cheese_pairs"]
    assert [one.info.name for one in select_batteries(tmp_path)] == ["cheese_pairs"]


def test_a_study_file_looks_for_such_batteries_beside_itself(llama, tmp_path, monkeypatch):
    for folder in ("balanced", "study"):
        (tmp_path / folder).mkdir()
    shutil.copy(BATTERIES / "cheese_pairs_ab.jsonl", tmp_path / "balanced")
    monkeypatch.chdir(tmp_path)
    for path, expected in (("study/a.yaml", {"balanced", "bundled"}), ("b.yaml", {"bundled"})):
        text = f"models: {llama[0]}\nbatteries: balanced\nlimit: 1\noutput: runs\n"
        (tmp_path / path).write_text(text)
        msmab_json("run", path)
        assert {r.battery.set for r in load_runs(path).runs[0].results.values()} == expected
    shutil.rmtree(tmp_path / "balanced")
    assert list(load_runs("b.yaml").runs[0].results) == ["cheese_pairs"]


def test_a_tasks_name_chooses_its_battery():
    (battery,) = select_batteries("balanced", ["msm_ab_balanced_praise"])
    assert battery.info.name == "praise"


def test_the_corpus_check_tells_the_editions_apart_and_leaves_out_the_probes():
    rows = validate(BATTERIES, corpus=ROOT / "examples/toy_spec.txt").corpus.pole_words
    assert {row.battery for row in rows} == {*KNOWN, *(f"{name} (balanced)" for name in AXES)}


def test_our_folder_still_stands_for_the_bundled_set(tmp_path):
    assert sets_of(select_batteries(BATTERIES)) == {"bundled": 6}
    assert sets_of(select_batteries([BATTERIES, "balanced"])) == {"bundled": 6, "balanced": 7}
    shutil.copytree(BATTERIES / "balanced", tmp_path / "copy")
    assert sets_of(select_batteries(tmp_path)) == {"balanced": 7}


def test_a_users_battery_with_a_probes_name_stays_an_axis(tmp_path):
    (tmp_path / "a.csv").write_text("stem,keyed,other\nA note,Say well done.,Say it is late.\n")
    assert (
        msmab("build", tmp_path / "a.csv", "--name", "praise", "--output", tmp_path).exit_code == 0
    )
    info = select_batteries(tmp_path)[0].info
    assert (info.set, info.kind) == ("custom", "axis")


def test_the_harness_and_our_command_score_the_set_alike(llama, tmp_path):
    harness(
        {"pretrained": llama[0]}, "msm_ab_balanced,msm_ab_cheese", output=tmp_path / "a", limit=2
    )
    ours = ("--model", llama[0], "--batteries", "balanced", "--limit", 2)
    msmab_json("run", *ours, "--output", tmp_path / "b")
    first, second = (msmab_json("summarize", tmp_path / name)["levels"] for name in "ab")
    kinds = dict.fromkeys(AXES, "axis") | dict.fromkeys(PROBE_POLES, "probe")
    kinds |= dict.fromkeys(KNOWN.keys() - AXES, "in-domain")
    assert {row["battery"]: row["kind"] for row in first} == kinds
    assert [r["p_keyed"] for r in first] == pytest.approx([r["p_keyed"] for r in second], abs=1e-5)
    text = msmab("summarize", tmp_path / "a").stdout
    measures = [line for line in text.splitlines() if line.startswith("P(")][: len(kinds)]
    assert ["(probe)" in line for line in measures] == [False] * 6 + [True] * 3
    assert "Items: balanced." in text
