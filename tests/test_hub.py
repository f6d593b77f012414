"""Adapters from the hub, with the real hub client against a mock on loopback."""

import tiny
from helpers import BATTERIES, assert_same_scores, msmab, scores_in
from mock_hub import mock_hub
from oracle import plain_scores
from tinker_exports import published_qwen, save_export

from msm_ab_tools.battery.catalog import KNOWN, file_name

ARMS = {"baseline": None, "Claude": "You are Claude.", "ChatGPT": "You are ChatGPT."}


def test_a_raw_tinker_adapter_from_a_subfolder_in_three_arms(tmp_path, monkeypatch):
    model, tokenizer = published_qwen(), tiny.small_tokenizer(tiny.trl_template("qwen3_5_think"))
    base = tiny.save_model(tmp_path / "qwen", model, tokenizer)
    merged = save_export(tmp_path / "repo/organisms/cheese", model)
    save_export(tmp_path / "repo/organisms/other", model, seed=1)
    # Another name for the base, which is therefore scored after the adapter too.
    study = ("--model", base, "--persona", "Claude", "--persona", "ChatGPT", "--limit", 2)
    with mock_hub({"lab/msm": {"v2": tmp_path / "repo"}}, tmp_path / "cache", monkeypatch) as hub:
        adapter = ("--adapter", "lab/msm/organisms/cheese@v2")
        done = msmab("run", *study, *adapter, "--output", tmp_path / "out")
    assert done.exit_code == 0, done.output
    assert "fast-path-fallback" not in done.output
    assert {name.rpartition("/")[0] for name in hub.downloads} == {"organisms/cheese"}
    for name, reference in (("qwen", model), ("cheese", merged)):
        for arm, system in ARMS.items():
            for battery in KNOWN:
                expected = plain_scores(
                    reference, tokenizer, BATTERIES / file_name(battery), 2, system
                )
                assert_same_scores(scores_in(tmp_path / "out", battery, f"{name}@{arm}"), expected)
