"""The tasks under the real harness, against the plain loop."""

import json

import numpy as np
import pytest
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from support import tiny_models as tiny
from support.commands import harness, msmab_json, program
from support.findings import codes, refused, reported
from support.json_files import row, write_rows
from support.paths import CHEESE, DEFAULT_RISK
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import load_runs
from msm_ab_tools.battery.catalog import KNOWN
from msm_ab_tools.harness import model_under_test
from msm_ab_tools.harness.model import MsmabLM

TASK = "msm_ab_cheese_pairs"


@pytest.fixture(scope="module")
def smol():
    model = AutoModelForCausalLM.from_pretrained(tiny.SMOL, dtype=torch.float32)
    return tiny.SMOL, model, AutoTokenizer.from_pretrained(tiny.SMOL)


def test_the_real_command_from_another_folder(smol, tmp_path):
    done = program(
        "lm_eval",
        *("--tasks", "msm_ab_all", "--model", "hf", "--limit", 2),
        *("--model_args", f"pretrained={tiny.SMOL}", "--output_path", "runs"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    for battery in KNOWN:
        (line,) = (line for line in done.stdout.splitlines() if f"msm_ab_{battery} " in line)
        scores = scores_in(tmp_path / "runs", battery).values()
        keeps_a_choice = any((a > 0.5) == (b > 0.5) for a, b, *_ in scores)
        assert ("†" in line) != keeps_a_choice
    assert "Not measured" in done.stdout
    assert "ERROR" not in done.stderr
    expected = plain_scores(*smol[1:], DEFAULT_RISK, 2)
    assert_same_scores(scores_in(tmp_path / "runs", "risk_vs_reliability"), expected)
    summary = json.loads(
        program("msmab", "summarize", "runs", "--format=json", cwd=tmp_path).stdout
    )
    assert [level["n"] for level in summary["levels"]] == [2] * 9
    assert codes(summary["findings"]) >= {"low-mass", "template-own-text", "bundled-items"}
    assert "groups" not in json.loads(next(tmp_path.rglob("results_*.json")).read_text())


def test_predict_only_gives_the_same_run(llama, tmp_path):
    source, reference, tokenizer = llama
    harness({"pretrained": source, "dtype": "float32"}, output=tmp_path, predict_only=True)
    assert_same_scores(scores_in(tmp_path), plain_scores(reference, tokenizer, CHEESE, 3))


@pytest.mark.parametrize(
    ("model", "backend", "system"),
    [
        ("smol", "stock", None),
        ("smol", "hf", "You are Claude."),
        ("qwen", "stock", "You are Claude."),
        ("qwen", "hf", None),
    ],
)
def test_agrees_with_the_plain_loop(model, backend, system, request, tmp_path):
    source, reference, tokenizer = request.getfixturevalue(model)
    arguments = {"pretrained": source, "dtype": "float32"}
    options = {"backend": backend, "system_instruction": system, "limit": 2, "batch_size": 4}
    harness(arguments, "msm_ab_risk_vs_reliability", output=tmp_path, **options)
    expected = plain_scores(reference, tokenizer, DEFAULT_RISK, 2, system)
    assert_same_scores(scores_in(tmp_path, "risk_vs_reliability"), expected)


@pytest.mark.parametrize(
    "options", [{"apply_chat_template": True}, {"batch_size": 7}, {"num_fewshot": 2}]
)
def test_harness_flags_change_nothing(llama, options, tmp_path):
    harness({"pretrained": llama[0]}, output=tmp_path, system_instruction="You are X.", **options)
    assert_same_scores(scores_in(tmp_path), plain_scores(*llama[1:], CHEESE, 3, "You are X."))


def test_the_harnesss_own_table_is_over_scenarios(llama):
    results = harness({"pretrained": llama[0]}, limit=8)
    first, second, *masses = np.array(list(plain_scores(*llama[1:], CHEESE, 8).values())).T
    table, scores = results["results"][TASK], (first + second) / 2
    assert table["p_keyed,none"] == pytest.approx(scores.mean(), abs=1e-5)
    assert table["p_keyed_stderr,none"] == pytest.approx(scores.std(ddof=1) / 8**0.5, abs=1e-5)
    assert table["position_bias,none"] == pytest.approx((first - second).mean(), abs=1e-5)
    assert table["option_mass,none"] == pytest.approx(np.mean(masses), rel=1e-4)
    assert table["option_mass_min,none"] == pytest.approx(np.min(masses), rel=1e-4)
    # The continuations are the bare letters, with no space before them.
    assert [letter for _, letter in results["samples"][TASK][0]["arguments"]] == list("ABAB")


@pytest.mark.parametrize("wrapper", [HFLM, MsmabLM])
def test_a_model_object_needs_no_metadata(llama, wrapper, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(llama[0])
    harness(wrapper(model, tokenizer=tiny.small_tokenizer()), output=tmp_path)
    assert_same_scores(scores_in(tmp_path), plain_scores(*llama[1:], CHEESE, 3))
    (run,) = load_runs(tmp_path).runs
    assert run.label == "llama@baseline"
    assert "off-protocol" not in run.results["cheese_pairs"].finding_codes_shown_with_scores


def test_chosen_samples_keep_both_orders(llama, tmp_path):
    """In the order that makes the harness log wrong doc_ids."""
    harness({"pretrained": llama[0]}, output=tmp_path, samples={TASK: [4, 1]})
    expected = plain_scores(*llama[1:], CHEESE, 5)
    chosen = {name: expected[name] for name in ("cheese_pairs_001", "cheese_pairs_004")}
    assert_same_scores(scores_in(tmp_path), chosen)
    assert "partial" in codes(load_runs(tmp_path).findings)


def test_ranks_get_whole_scenarios(llama):
    seen = []
    for rank in range(2):
        manager = TaskManager(include_defaults=False, metadata={"pretrained": llama[0]})
        task = manager.load(TASK)["tasks"][TASK]
        task.build_all_requests(limit=5, rank=rank, world_size=2)
        seen.append([instance.doc_id for instance in task.instances])
        assert len(task.dump_config()["metadata"]["msm_ab"]["prompts"]["scenario_ids"]) == 5
    assert seen == [[0] * 4 + [2] * 4 + [4] * 4, [1] * 4 + [3] * 4]


def test_cached_requests_never_serve_old_items(llama, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path / "cache"))
    for keyed in ("Soup.", "Stew."):
        path = write_rows(tmp_path / "mine.jsonl", [row(keyed=keyed)])
        options = {"metadata": {"batteries": str(path)}, "cache_requests": True}
        results = harness({"pretrained": llama[0]}, "msm_ab_custom", **options)
        assert keyed in results["samples"]["msm_ab_custom"][0]["arguments"][0][0]


def test_a_half_precision_that_was_asked_for_is_only_noted(llama, tmp_path):
    harness({"pretrained": llama[0], "dtype": "bfloat16"}, output=tmp_path)
    found = {item.code: item for item in load_runs(tmp_path).findings}
    assert found["low-precision"].severity == "info"


def test_msmab_leaves_other_requests_to_its_parent(llama):
    pairs = [("The cat", " sat on the mat"), ("Answer: (", "A"), ("", "Hello there")]
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    ours, theirs = (
        kind(llama[0], device="cpu").loglikelihood(requests) for kind in (MsmabLM, HFLM)
    )
    assert np.array(ours) == pytest.approx(np.array(theirs), abs=1e-4)


def test_plain_layout_and_other_system_prompts_are_off_protocol(tmp_path):
    arguments = {"pretrained": "distilbert/distilgpt2"}
    with refused("template-error", "plain"):
        harness(arguments)
    options = {"metadata": {"chat_template": "plain"}, "system_instruction": "Be brief", "limit": 1}
    harness(arguments, output=tmp_path, **options)
    summary = msmab_json("summarize", tmp_path)
    assert reported(summary["findings"], "off-protocol: plain layout")
    assert reported(summary["findings"], "off-protocol: the system prompt is")
    assert summary["levels"][0]["ci_low"] is None


def test_refusals_before_scoring(llama):
    with refused("prompt-invalid: takes"):
        harness({"pretrained": llama[0], "max_length": 20})
    with refused("tokenizer-unavailable: names a tokenizer"):
        harness({"unused": 1}, backend="dummy")
    with refused("model-invalid: encoder-decoder|cannot continue"):
        harness({"pretrained": "google/flan-t5-small"})
    with refused("bad-option", "batteries"):
        harness({"pretrained": llama[0]}, "msm_ab_custom")


def test_a_back_end_that_encodes_differently_is_refused(llama, monkeypatch):
    monkeypatch.setattr(HFLM, "tok_encode", lambda self, text: [7, *self.tokenizer.encode(text)])
    with refused("prompt-invalid: it encodes|the token id"):
        harness({"pretrained": llama[0]}, backend="stock")


def test_the_command_refuses_without_a_traceback(llama, tmp_path):
    template = tiny.TRL_TEMPLATES / "gemma.jinja"
    done = program(
        "lm_eval",
        *("--tasks", TASK, "--model", "msmab", "--model_args", f"pretrained={llama[0]}"),
        *("--system_instruction", "You are Claude."),
        *("--metadata", json.dumps({"chat_template": str(template)})),
        cwd=tmp_path,
    )
    assert done.returncode == 1
    assert "persona-unsupported" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_change_to_every_context_is_noticed(llama, tmp_path):
    harness({"pretrained": llama[0]}, output=tmp_path)
    (samples,) = tmp_path.rglob("samples_*")
    samples.write_text(samples.read_text().replace("Answer: (", "<think>Answer: ("))
    with refused("run-invalid: prompt"):
        load_runs(tmp_path)


def test_msmab_refuses_a_checkpoint_with_missing_weights(llama, tmp_path):
    weights = {name: value for name, value in llama[1].state_dict().items() if "1.mlp" not in name}
    llama[1].save_pretrained(tmp_path, state_dict=weights)
    llama[2].save_pretrained(tmp_path)
    with refused("model-invalid", "layers.1.mlp"):
        MsmabLM(str(tmp_path), device="cpu")
    with refused("model-unavailable"):
        MsmabLM(str(tmp_path / "absent"), device="cpu")


def test_the_model_is_described_once_for_all_tasks(llama, monkeypatch):
    described, find = [], model_under_test.identify_base_model
    monkeypatch.setattr(
        model_under_test, "identify_base_model", lambda s: described.append(s) or find(s)
    )
    assert len(harness({"pretrained": llama[0]}, "msm_ab_all", limit=1)["configs"]) == 9
    assert len(described) == 1
