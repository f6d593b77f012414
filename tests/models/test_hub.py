"""Adapters from the hub, with the real hub client against a mock on loopback."""

from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download
from lm_eval.models.huggingface import HFLM
from support import mock_hub as hub_module
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import refused, reported
from support.mock_hub import commit_of, mock_hub
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.tinker_exports import published_qwen, save_export

from msm_ab_tools import load_runs, score_model
from msm_ab_tools.battery.catalog import KNOWN
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.harness.model import MsmabLM

ARMS = {"baseline": None, "Claude": "You are Claude.", "ChatGPT": "You are ChatGPT."}


def test_a_raw_tinker_adapter_from_a_subfolder_in_three_arms(tmp_path, monkeypatch):
    model, tokenizer = published_qwen(), tiny.small_tokenizer(tiny.trl_template("qwen3_5_think"))
    base = tiny.save_model(tmp_path / "qwen", model, tokenizer)
    merged = save_export(tmp_path / "repo/organisms/cheese", model)
    save_export(tmp_path / "repo/organisms/other", model, seed=1)
    study = ("--model", base, "--persona", "Claude", "--persona", "ChatGPT", "--limit", 2)
    loaded, create = [], MsmabLM._create_model
    monkeypatch.setattr(
        MsmabLM, "_create_model", lambda lm, **k: (create(lm, **k), loaded.append(lm.model))
    )
    with mock_hub({"lab/msm": {"v2": tmp_path / "repo"}}, tmp_path / "cache", monkeypatch) as hub:
        adapter = ("--adapter", "lab/msm/organisms/cheese@v2")
        done = msmab("run", *study, *adapter, "--output", tmp_path / "out")
    assert done.exit_code == 0, done.output
    assert "fast-path-fallback" not in done.output
    assert {name.rpartition("/")[0] for name in hub.downloads} == {"organisms/cheese"}
    (after,) = (score_model(shared, tokenizer, limit=2, by="scenario") for shared in loaded)
    before = load_runs(tmp_path / "out").runs[0].results.values()
    assert [row.p_keyed for row in after.scenarios] == [p for row in before for p in row.p_keyed]
    for name, reference in (("qwen", model), ("cheese", merged)):
        for arm, system in ARMS.items():
            for battery in KNOWN:
                path = select_batteries(only=[battery])[0].path
                expected = plain_scores(reference, tokenizer, path, 2, system)
                assert_same_scores(scores_in(tmp_path / "out", battery, f"{name}@{arm}"), expected)


@pytest.fixture
def hub(llama, tmp_path, monkeypatch):
    """Two revisions of a repository of adapters, and the model that each adapter gives."""
    adapted = {
        (revision, seed): tiny.save_adapter(
            tmp_path / revision / f"runs/seed{seed}", llama[1], 2 * seed + place
        )
        for place, revision in enumerate(("main", "v2"))
        for seed in (1, 2)
    }
    revisions = {revision: tmp_path / revision for revision in ("main", "v2")}
    with mock_hub({"lab/msm": revisions}, tmp_path / "cache", monkeypatch):
        yield adapted


def run(llama, output, *adapters, status=0):
    flags = [f"--adapter={adapter}" for adapter in adapters]
    study = ("--model", llama[0], "--only", "cheese_pairs", "--limit", 2, "--output", output)
    return msmab_json("run", *study, *flags, status=status)["findings"]


def test_two_revisions_of_one_adapter_are_two_runs(llama, hub, tmp_path):
    for adapter in ("lab/msm/runs/seed1", "lab/msm/runs/seed1@v2"):
        run(llama, tmp_path / "out", adapter)
    study = load_runs(tmp_path / "out")
    commits = {item.name: item.record.model.adapters[0].commit for item in study.runs[1:]}
    assert commits == {"seed1": commit_of("main"), "seed1:v2": commit_of("v2")}
    expected = plain_scores(hub["v2", 1], llama[2], CHEESE, 2)
    assert_same_scores(scores_in(study, run="seed1:v2@baseline"), expected)


def test_a_pattern_on_the_hub_and_the_back_end_under_lm_eval(llama, hub, tmp_path):
    run(llama, tmp_path / "out", "lab/msm/runs/seed{seed}@v2")
    assert [item.tags for item in load_runs(tmp_path / "out").runs] == [
        {},
        {"seed": 1},
        {"seed": 2},
    ]
    arguments = {"pretrained": llama[0], "peft": "lab/msm/runs/seed2", "adapter_revision": "v2"}
    harness(arguments, backend="msmab", output=tmp_path / "own", limit=2)
    assert_same_scores(scores_in(tmp_path / "own"), plain_scores(hub["v2", 2], llama[2], CHEESE, 2))


def test_offline_a_cache_without_the_template_is_a_warning(llama, hub, tmp_path, monkeypatch):
    run(llama, tmp_path / "online", "lab/msm/runs/seed2")
    for name in ("adapter_config.json", "adapter_model.safetensors"):  # all that peft fetches
        hf_hub_download("lab/msm", f"runs/seed1/{name}")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert reported(
        run(llama, tmp_path / "a", "lab/msm/runs/seed1"), "not-checked: cache cannot tell"
    )
    assert not reported(
        run(llama, tmp_path / "b", "lab/msm/runs/seed2"), "not-checked: cache cannot tell"
    )


def test_a_slip_in_a_relative_path_is_called_a_missing_folder(llama, hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (item,) = run(llama, tmp_path / "out", "main/runs/seed9", status=2)
    assert (item["code"], item["message"]) == ("adapter-unavailable", "there is no such folder")


@pytest.fixture
def server(llama, tmp_path, monkeypatch):
    """A hub with a model, and with an adapter that has a template of its own."""
    tiny.save_adapter(tmp_path / "repo/seed1", llama[1])
    (tmp_path / "repo/seed1/chat_template.jinja").write_text("Own words\n" + tiny.CHATML)
    repositories = {"lab/base": {"main": Path(llama[0])}, "lab/msm": {"main": tmp_path / "repo"}}
    with mock_hub(repositories, tmp_path / "cache", monkeypatch) as running:
        yield running


ANSWERS = {
    "too many requests": ((429,), "in a few minutes"),
    "private or does not exist": ((401, "RepoNotFound"), "hf auth login"),
    "gated": ((403, "GatedRepo"), "Ask for access"),
}


@pytest.mark.parametrize("reason", ANSWERS)
@pytest.mark.parametrize(
    ("adapter", "part"),
    [
        ("lab/msm/seed1", "lab/msm"),
        ("lab/msm/seed1", "chat_template.jinja"),
        ("lab/msm/seed1", "adapter_model"),
        ("lab/msm/seed{seed}", "lab/msm"),
    ],
)
def test_why_the_hub_turns_an_adapter_down_is_named(llama, server, reason, adapter, part, tmp_path):
    answer, fix = ANSWERS[reason]
    server.turn_down = lambda path, _: answer if part in path else None
    (item,) = run(llama, tmp_path / "out", adapter, status=2)
    assert item["code"] == "adapter-unavailable"
    assert (reason in item["message"], fix in item["fix"]) == (True, True), item


@pytest.mark.parametrize("reason", ["too many requests", "gated"])
@pytest.mark.parametrize("part", ["lab/base", "model.safetensors"])
def test_why_the_hub_turns_a_model_down_is_named(server, reason, part):
    server.turn_down = lambda path, _: ANSWERS[reason][0] if part in path else None
    with refused("model-unavailable", reason):
        MsmabLM("lab/base", device="cpu", tokenizer=tiny.small_tokenizer())


def test_a_template_that_the_hub_turns_down_is_not_taken_for_none(server, tmp_path):
    server.turn_down = lambda path, _: (429,) if "chat_template.jinja" in path else None
    (item,) = run(["lab/base"], tmp_path / "out", status=2)
    assert (item["code"], "too many requests" in item["message"]) == ("tokenizer-unavailable", True)


def test_a_private_model_loads_with_the_token_that_was_given(server):
    server.turn_down = lambda _, given: None if given == "Bearer made-up" else (401, "RepoNotFound")
    lm = MsmabLM("lab/base", device="cpu", token="made-up", tokenizer=tiny.small_tokenizer())
    assert lm.config.model_type == "llama"


@pytest.mark.parametrize("backend", ["stock", "hf"])
def test_the_commit_that_was_loaded_is_recorded(server, backend, tmp_path, monkeypatch):
    create = HFLM._create_model

    def load_and_then_move_the_branch(lm, **arguments):
        create(lm, **arguments)
        revisions = server.repositories["lab/base"]
        revisions[commit_of("main")] = revisions["main"]  # The hub keeps the earlier commit.
        monkeypatch.setattr(hub_module, "commit_of", lambda name: name.replace("main", "f" * 40))

    monkeypatch.setattr(HFLM, "_create_model", load_and_then_move_the_branch)
    harness({"pretrained": "lab/base"}, backend=backend, output=tmp_path / "out", limit=1)
    assert load_runs(tmp_path / "out").runs[0].record.model.base_id == commit_of("main")
