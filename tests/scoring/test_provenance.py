"""A record says which strategy and which kernels from the hub gave its numbers."""

import types

import pytest
import torch
from support import tiny_models as tiny
from support.commands import harness, msmab
from support.findings import refused

from msm_ab_tools import load_runs
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import proof, tiny_model

WANTED = {(4, 5, 6, 7, 8): (3,), (4, 5, 6, 9): (3,)}


def test_the_record_and_verbose_name_the_strategies_and_the_kernels(llama, tmp_path, monkeypatch):
    kernels = pytest.importorskip("kernels")
    origin = types.SimpleNamespace(repo_id="lab/norms", revision="1a2b")
    loaded = kernels.LoadedKernel(None, types.ModuleType("norms_1a2b"), origin)
    monkeypatch.setattr(kernels, "get_loaded_kernels", lambda: [loaded])
    flags = "--only", "cheese_pairs", "--limit", 1, "--generate", 1, "--reply-tokens", 2
    done = msmab("run", "--model", llama[0], "--output", tmp_path, *flags, "--verbose")
    (run,) = load_runs(tmp_path).runs
    assert f"{run.label}: computed by batched_replies, prefix_tree" in done.stderr
    assert "computed by" not in msmab("summarize", tmp_path).stderr
    scores, replies = (result.stored.record.model for result in run.every_result)
    assert (scores.strategy, replies.strategy) == ("prefix_tree", "batched_replies")
    assert scores.kernels == replies.kernels == "lab/norms@1a2b"


def test_no_kernel_is_fetched_unless_asked_for_so_a_run_works_offline(llama, tmp_path):
    kernels = pytest.importorskip("kernels")

    class Unreachable:
        def load(self):
            raise ValueError("the kernel is not in the cache, and the hub is in offline mode")

    with kernels.use_kernel_mapping({"RMSNorm": {"cpu": Unreachable()}}):
        msmab("run", "--model", llama[0], "--output", tmp_path, "--only=cheese_pairs", "--limit=1")
        with refused("model-unavailable", "offline mode"):
            harness({"pretrained": llama[0], "use_kernels": True}, backend="msmab")
    assert load_runs(tmp_path).runs[0].record.model.strategy == "prefix_tree"


def test_triton_kernels_meet_one_tiny_model_in_one_type(monkeypatch):
    """They are tuned for each number of heads, size of head and type, and not for each length."""
    built, build = [], tiny_model.build_tiny_model
    monkeypatch.setattr(proof, "_objections", {})
    monkeypatch.setattr(proof, "has_tf32_kernels", lambda *_: True)
    monkeypatch.setattr(tiny_model, "build_tiny_model", lambda *a: built.append(a[2]) or build(*a))
    Scorer(tiny.tiny_model("qwen3.5").bfloat16()).score(WANTED)
    assert built == [torch.float16]
