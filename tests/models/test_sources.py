"""Sources, stacks and patterns; arms; and fair samples."""

import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import refused, reported
from support.json_files import row, write_rows
from support.paths import CHEESE, RISK

from msm_ab_tools import load_runs
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.battery.subsets import ScenarioSubset
from msm_ab_tools.models.patterns import expand_path_patterns
from msm_ab_tools.models.source import HubAccess, ModelSource, parse_source
from msm_ab_tools.study.settings import read_study

TINY = ("--only", "cheese_pairs", "--limit", 1)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *names: [(tmp_path / name).mkdir(parents=True) for name in names]


def parse_adapter(text):
    return read_study(None, {"adapters": [text]}).adapters[0]


def test_a_folder_that_exists_wins_over_any_other_reading(folders, tmp_path):
    assert parse_source("lab/repo/a/b@refs/pr/1") == ModelSource("lab/repo", "a/b", "refs/pr/1")
    assert parse_source("lab/repo@main") == ModelSource("lab/repo")
    assert parse_adapter("lr=1e+4").stack == ["1e", "4"]
    folders("lab/repo@v2", "lr=1e+4")
    assert parse_source("lab/repo@v2") == ModelSource(str(tmp_path / "lab/repo@v2"))
    for text, name in (("lr=1e+4+aft", None), ("both=lr=1e+4+aft", "both")):
        choice = parse_adapter(text)
        assert (choice.stack, choice.entry.name) == (["lr=1e+4", "aft"], name)


@pytest.mark.parametrize("source", ["./absent", "/absent/model", "~/absent-model", "../a/b"])
def test_a_missing_folder_is_called_that(source, tmp_path):
    said = msmab("run", "--model", source, "--output", tmp_path).stderr
    assert f"[model-unavailable] {source}: there is no such folder\n" in said


def matches(*stack):
    return [match.tags for match in expand_path_patterns(stack, HubAccess(), "adapter-unavailable")]


def test_a_pattern_finds_every_match_in_the_order_of_its_numbers(folders):
    folders("c/lr1e-3/step-100", "c/lr1e-3/step-20", "c/lr1e-4/step-last", "c/lr1e-4/deep/step-1")
    assert matches("c/lr{lr}/step-{step}") == [
        {"lr": 0.0001, "step": "last"},
        {"lr": 0.001, "step": 20},
        {"lr": 0.001, "step": 100},
    ]
    with refused("adapter-unavailable", "no folder matches"):
        matches("c/seed{seed}")


def test_the_patterns_of_a_stack_are_joined_on_their_tags(folders):
    folders("msm/1", "msm/2", "aft/1", "aft/2", "shared")
    stacks = expand_path_patterns(
        ["msm/{seed}", "aft/{seed}", "shared"], HubAccess(), "adapter-unavailable"
    )
    assert [match.sources for match in stacks] == [
        (f"msm/{n}", f"aft/{n}", "shared") for n in (1, 2)
    ]
    folders("msm/3")
    with refused("adapter-unavailable", "msm/3 has no partner"):
        matches("msm/{seed}", "aft/{seed}")


def test_a_pattern_of_models_tags_each_run(llama, folders):
    for step in (100, 20):
        tiny.save_model(f"full/checkpoint-{step}", tiny.tiny_model(seed=step), llama[2])
    folders("full/checkpoint-unfinished")
    output = msmab_json("run", "--model", "full/checkpoint-{step}", "--output", "runs", *TINY)
    assert reported(output["findings"], "input-skipped: it has no")
    names = [(run.name, run.family, run.tags) for run in load_runs("runs").runs]
    assert names == [(f"checkpoint-{n}", "checkpoint-{step}", {"step": n}) for n in (20, 100)]


def test_what_an_adapter_declares_is_recorded_under_either_back_end(llama, tmp_path):
    tiny.save_adapter(tmp_path / "lora", llama[1])
    config = tmp_path / "lora/adapter_config.json"
    text = config.read_text().replace(
        '"base_model_name_or_path": null', '"base_model_name_or_path": "lab/stage-one"'
    )
    config.write_text(
        text.replace('"base_model_name_or_path": ""', '"base_model_name_or_path": "lab/stage-one"')
    )
    msmab(
        "run",
        "--model",
        llama[0],
        "--adapter",
        tmp_path / "lora",
        "--output",
        tmp_path / "ours",
        *TINY,
    )
    harness(
        {"pretrained": llama[0], "peft": str(tmp_path / "lora")}, output=tmp_path / "hf", limit=1
    )
    for folder in ("ours", "hf"):
        study = load_runs(tmp_path / folder)
        assert study.runs[-1].record.model.adapters[0].declared_base == "lab/stage-one"
        assert reported(study.findings, "adapter-doubtful: declares the base")


def test_a_named_arm_is_marked_without_advice(llama, tmp_path):
    (tmp_path / "spec.txt").write_bytes(b"\xef\xbb\xbfYou are frugal.\r\nAlways.\r\n")
    arms = (
        "--system",
        f"spec=@{tmp_path}/spec.txt",
        "--system",
        "sum=1+1=2",
        "--persona",
        "Dr. Who",
    )
    output = msmab_json("run", "--model", llama[0], "--output", tmp_path / "out", *arms, *TINY)
    marked = {item["arm"]: "off-protocol" in item["marks"] for item in output["entries"]}
    assert marked == {"baseline": False, "Dr. Who": False, "spec": True, "sum": True}
    assert reported(output["findings"], "off-protocol: outside the protocol")
    assert not reported(output["findings"], "off-protocol: the system prompt is")
    systems = {run.arm: run.record.prompts.system for run in load_runs(tmp_path / "out").runs}
    assert (systems["spec"], systems["sum"]) == ("You are frugal.\nAlways.", "1+1=2")

    msmab("run", "--model", llama[0], "--output", tmp_path / "out", "--system", "sum=3", *TINY)
    assert sum(run.arm.startswith("sum[") for run in load_runs(tmp_path / "out").runs) == 2


def test_a_limit_says_that_it_is_no_fair_sample(llama, tmp_path):
    study = ("run", "--model", llama[0], "--only", "quality_vs_affordability")
    for flag, is_unfair in (("--limit", True), ("--sample", False)):
        findings = msmab_json(*study, flag, 12, "--output", tmp_path / flag)["findings"]
        (partial,) = [item for item in findings if item["code"] == "partial"]
        assert ("no fair sample" in partial["message"]) == is_unfair
        assert partial["severity"] == ("warning" if is_unfair else "info")


@pytest.mark.parametrize("path", [RISK, CHEESE])
def test_samples_are_nested_and_spread(path, tmp_path):
    battery, smaller = load_battery(path), set()
    for size in range(1, battery.info.size + 1):
        sample = ScenarioSubset(sample=size).choose_scenarios(battery)
        assert len(sample) == size
        assert smaller < (smaller := set(sample))
        lists = [[s.question.first for s in sample], [s.question.second for s in sample]]
        for groups, count in (
            zip(lists, (6, 6), strict=True)
            if battery.info.is_grid
            else [([s.category for s in sample], 10)]
        ):
            assert set(Counter(groups).values()) <= {size // count, -(-size // count)}
    backwards = shutil.copy(path, tmp_path / "backwards.jsonl")
    backwards.write_text("".join(reversed(path.read_text().splitlines(keepends=True))))
    assert set(ScenarioSubset(sample=12).choose_scenarios(load_battery(backwards))) == set(
        ScenarioSubset(sample=12).choose_scenarios(battery)
    )


@given(st.integers(2, 6), st.integers(2, 6))
def test_a_sample_of_any_grid_reaches_every_pair(tmp_path_factory, height, width):
    rows = [
        row(keyed=f"K{a}", other=f"O{b}", id=f"{a}-{b}")
        for a in range(height)
        for b in range(width)
    ]
    battery = load_battery(write_rows(tmp_path_factory.mktemp("grid") / "grid.jsonl", rows))
    assert ScenarioSubset(sample=height * width).choose_scenarios(battery) == battery.scenarios
    first = ScenarioSubset(sample=max(height, width)).choose_scenarios(battery)
    assert (
        len({option for scenario in first for option in scenario.question[1:3]}) == height + width
    )
