"""What matters only on a GPU, counted or simulated on a CPU. `make test-gpu` tries a real one."""

from collections import Counter

import pytest
import torch
from support import tiny_models as tiny
from support.commands import msmab_json
from support.findings import codes, refused
from support.plain_loop import plain_row
from support.torch_stand_ins import replace_functional
from torch.overrides import TorchFunctionMode

from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.scoring import generation
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import strategies
from msm_ab_tools.scoring.fast.batching import TOKENS_PER_PASS_ON_GPU
from msm_ab_tools.scoring.generation import GrowingReply, ReplySettings, choose_next_tokens

PROMPTS = [tuple(range(10 + n, 30 + 2 * n)) for n in range(8)]


class Calls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.counts[func.__name__] += 1
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("temperature", [0, 1])
def test_waits_for_the_device_do_not_grow_with_the_rows(temperature):
    model, settings = tiny.tiny_model(), ReplySettings(temperature, 4, ())

    def waits(rows):
        drafts = {(PROMPTS[0], seed): GrowingReply(seed, settings) for seed in range(rows)}
        with torch.no_grad(), Calls() as calls:
            generation._generate_batch(model, drafts)
        return sum(calls.counts[name] for name in ("item", "tolist", "__bool__", "__int__"))

    assert 4 <= waits(16) <= waits(2)


def test_one_nan_in_a_batch_is_refused():
    scores = torch.zeros(2, 5)
    scores[1, 3] = torch.nan
    with refused("sample-logprob", "NaN"):
        choose_next_tokens(
            [GrowingReply(seed, ReplySettings(1, 4, ())) for seed in range(2)], scores
        )


def test_the_output_matrix_is_not_converted_where_a_product_can_widen(monkeypatch):
    model, converted = tiny.tiny_model().bfloat16(), []
    expected, to_float = plain_row(model, PROMPTS[0]), torch.Tensor.float

    def watching(tensor):
        converted.append(tensor.shape == model.lm_head.weight.shape)
        return to_float(tensor)

    def score():
        converted.clear()
        with torch.no_grad():
            ((_, logprobs),) = strategies.unbatched(model, PROMPTS[:1], 1)
        torch.testing.assert_close(logprobs[0], expected, atol=1e-4, rtol=0)
        return any(converted)

    monkeypatch.setattr(torch.Tensor, "float", watching)
    assert score()
    monkeypatch.setattr(torch, "mm", lambda a, b, out_dtype: a.to(out_dtype) @ b.to(out_dtype))
    assert not score()


def test_cublas_running_out_of_memory_makes_the_batches_smaller(monkeypatch):
    model, embedding = tiny.tiny_model(), torch.nn.functional.embedding

    def small_memory(ids, weight, *arguments):
        if len(weight) == model.config.vocab_size and ids.numel() > 60:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasCreate")
        return embedding(ids, weight, *arguments)

    replace_functional(monkeypatch, "embedding", small_memory)
    scorer = Scorer(model)
    scores = scorer.score(dict.fromkeys(PROMPTS, (3,)))
    assert (scorer.strategy, scorer.findings) == (strategies.prefix_tree, [])
    for prompt in PROMPTS:
        expected = plain_row(model, prompt)[3].item()
        assert scores[prompt].logprobs[3] == pytest.approx(expected, abs=1e-4)


def test_verify_allows_for_tf32(llama, tmp_path, monkeypatch):
    linear = torch.nn.functional.linear

    def coarse(inputs, weight, bias=None):
        noise = 1 + torch.finfo(torch.float16).eps * torch.rand_like(inputs) / 4
        return linear((inputs * noise).half().float(), weight, bias)

    replace_functional(monkeypatch, "linear", coarse)
    study = "--model", llama[0], "--only", "cheese_pairs", "--limit", 8, "--output", tmp_path
    findings = msmab_json("run", *study, "--verify", "all")["findings"]
    (verified,) = (item for item in findings if item["code"] == "verified")
    assert float(verified["message"].split()[-1]) > 1e-4
    assert "unverified" not in codes(msmab_json("summarize", tmp_path)["findings"])


def test_sharing_takes_few_more_passes_than_plain_batches(monkeypatch):
    """Each word of the real questions stands for a token, and no model runs."""
    model, numbers, passes = tiny.tiny_model("qwen3.5"), {}, []
    texts = [
        f"turn of user {question} end of turn and of reasoning Answer : ("
        for battery in select_batteries()
        for scenario in battery.scenarios
        for question in PROTOCOL.format_both_orders(scenario.question)
    ]
    words = (text.replace(".", " .").replace("(", "( ").split() for text in texts)
    prompts = sorted({tuple(numbers.setdefault(w, len(numbers)) for w in each) for each in words})
    monkeypatch.setattr(strategies, "fork_kv_cache", lambda *_: None)
    for name in ("compute_logprobs_at_positions", "fill_kv_cache"):
        monkeypatch.setattr(strategies, name, lambda *_, **__: passes.append(1))

    def count(strategy):
        passes.clear()
        with torch.no_grad():
            list(strategy(model, prompts, TOKENS_PER_PASS_ON_GPU))
        return len(passes)

    assert count(strategies.forked_cache) <= 1.5 * count(strategies.plain_batches)
