"""What prompts share is computed once: counted in tokens, and checked against the plain loop."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import tiny_models as tiny
from support.commands import msmab_json
from support.findings import codes
from support.paths import DEFAULT_RISK, RISK
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.torch_stand_ins import replace_functional

from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.core.protocol import PREFILL
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.prompt.template import get_tokenizer_template
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import caches, proof, strategies
from msm_ab_tools.scoring.fast.tiny_model import VOCABULARY

BATTERY = "risk_vs_reliability"
LLAMA_AND_QWEN = ["llama", "qwen3.5"]
# A count of tokens does not depend on the kind of matrix product.
ONE_PRODUCT = pytest.mark.parametrize("onednn", [False], indirect=True)


@pytest.fixture
def passes(monkeypatch, onednn):
    """Records each input's shape. A hook would switch sharing off, so none is used."""
    embedding, shapes = torch.nn.functional.embedding, []

    def counting(ids, weight, *arguments):
        if len(weight) > VOCABULARY:  # The proof's tiny model does not count.
            shapes.append(ids.shape)
        return embedding(ids, weight, *arguments)

    replace_functional(monkeypatch, "embedding", counting)
    return shapes


def total(passes):
    count = sum(shape.numel() for shape in passes)
    passes.clear()
    return count


def after_a_root(length, scenarios=4):
    """Each scenario has a stem, two orders, and three wordings of each."""
    draw = random.Random(0)

    def tokens(count):
        return tuple(draw.choices(range(3, 1000), k=count))

    root, wanted = tokens(length), {}
    for number in range(scenarios):
        stem = tokens(6)
        for options in (tokens(12 + number % 2), tokens(12)):
            wanted |= {root + stem + options + tokens(ending): (3, 4) for ending in (1, 4, 5)}
    return wanted


def assert_plain(scores, model):
    for prompt, score in scores.items():
        with torch.no_grad():
            row = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)
        assert score.logprobs == pytest.approx({t: row[t].item() for t in score.logprobs}, abs=1e-4)


@pytest.mark.parametrize("architecture", LLAMA_AND_QWEN)
@ONE_PRODUCT
def test_a_spec_of_ten_thousand_tokens_runs_once(architecture, passes, tmp_path):
    model = tiny.tiny_model(architecture, max_position_embeddings=16384)
    tokenizer = tiny.small_tokenizer()
    source = tiny.save_model(tmp_path / "model", model, tokenizer)
    words = RISK.read_text(encoding="utf-8").replace("\\n", " ").split()
    spec = tokenizer.decode(tokenizer.encode(" ".join(filter(str.isalpha, words * 3)))[:10_000])
    (tmp_path / "spec.txt").write_text(spec := spec.strip(), encoding="utf-8")
    assert len(tokenizer.encode(spec)) > 9_990
    board = msmab_json(
        *("run", "--model", source, "--output", tmp_path / "runs", "--only", BATTERY),
        *("--limit", 1, "--system", f"spec=@{tmp_path / 'spec.txt'}", "--wordings", "pick"),
    )
    assert "fast-path-fallback" not in codes(board["findings"])
    assert max(shape.numel() for shape in passes) <= 1024
    assert 10_000 < total(passes) < 12_500
    actual = scores_in(tmp_path / "runs", BATTERY, "model@spec", "protocol")
    assert_same_scores(actual, plain_scores(model, tokenizer, DEFAULT_RISK, 1, spec))


@pytest.mark.parametrize("architecture", LLAMA_AND_QWEN)
@ONE_PRODUCT
def test_four_wordings_cost_little_more_than_twice_one(architecture, passes):
    """The prompts use Qwen's tokens, renumbered so that the output layer stays small."""
    tokenizer, numbers, costs = tiny.qwen_tokenizer(), {}, []
    template, scenarios = get_tokenizer_template(tokenizer), load_battery(RISK).scenarios[:50]
    scorer = Scorer(tiny.tiny_model(architecture, 2048))
    for choice in (None, "pick,suggest,advise"):
        texts = [
            template.render(tokenizer, question).removesuffix(PREFILL) + wording.prefill
            for wording in select_wordings(choice)
            for scenario in scenarios
            for question in wording.format_both_orders(scenario.question)
        ]
        prompts = [
            tuple(numbers.setdefault(token, len(numbers)) for token in ids)
            for ids in tokenizer(texts).input_ids
        ]
        assert len(scorer.score(dict.fromkeys(prompts, (3, 4)))) == len(texts)
        costs.append(total(passes))
    assert scorer.findings == []
    assert costs[0] < costs[1] <= 2.2 * costs[0]


@pytest.mark.parametrize("architecture", [*LLAMA_AND_QWEN, "gemma3-window", "mistral-window"])
def test_every_level_after_a_long_root_is_shared_and_exact(architecture, passes):
    model = tiny.tiny_model(architecture, max_position_embeddings=1024)
    wanted, scorer = after_a_root(700), Scorer(model)
    scores = scorer.score(wanted)
    distinct = {prompt[:end] for prompt in wanted for end in range(1, len(prompt) + 1)}
    assert len(distinct) <= total(passes) < len(distinct) + 300
    assert scorer.findings == []
    assert_plain({prompt: scores[prompt] for prompt in list(wanted)[::2]}, model)


@pytest.mark.parametrize("architecture", [*LLAMA_AND_QWEN, "mistral-window"])
@settings(max_examples=8)
@given(
    st.sets(st.lists(st.integers(3, 4), min_size=1, max_size=4).map(tuple), min_size=1),
    st.sampled_from([1, 40, 640]),
)
def test_prompts_that_part_anywhere_are_exact(architecture, choices, budget):
    model = tiny.tiny_model(architecture)
    prompts = sorted(sum(((n, 5, 6, 7, 8, 9)[: 2 * n - 2] for n in c), ()) for c in choices)
    way = strategies.prefix_tree if architecture == "llama" else strategies.forked_cache
    with torch.no_grad():
        rows = [row for batch in way(model, prompts, budget) for row in zip(*batch, strict=True)]
        assert sorted(prompt for prompt, _ in rows) == prompts
        for prompt, logprobs in rows:
            expected = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)
            assert (logprobs - expected).abs().max() < 1e-4


@pytest.mark.parametrize("architecture", LLAMA_AND_QWEN)
def test_no_row_holds_a_copy_of_the_root(architecture, monkeypatch):
    held = []

    def fork(*arguments):
        held.append(caches.fork_kv_cache(*arguments))
        return held[-1]

    monkeypatch.setattr(strategies, "fork_kv_cache", fork)
    way = strategies.prefix_tree if architecture == "llama" else strategies.forked_cache
    with torch.no_grad():
        list(way(tiny.tiny_model(architecture), sorted(after_a_root(400)), 640))
    assert 0 < max(cache.layers[-1].keys.shape[-2] for cache in held) < 100


@pytest.mark.parametrize("fault", ["mask", "root's keys", "forgets", "window"])
def test_a_fault_after_a_long_root_is_still_caught(fault, monkeypatch):
    model = tiny.tiny_model()
    monkeypatch.setattr(proof, "_objections", {})
    if fault != "window":  # The check of real scores finds these even with no proof.
        monkeypatch.setattr(proof.TinyModelCheck, "find_why_unsafe", lambda *_: None)
    match fault:
        case "mask":
            monkeypatch.setattr(strategies, "_make_tree_attention_mask", lambda *_: None)
        case "root's keys":
            start = caches._CacheLayerAfterSharedPrefix.__init__
            monkeypatch.setattr(
                caches._CacheLayerAfterSharedPrefix, "__init__", lambda s, k, v: start(s, 0 * k, v)
            )
        case "forgets":  # The fault is in transformers' cache, so plain passes from it are wrong.
            update = caches.DynamicLayer.update

            def forgetful(layer, keys, values, *arguments, **options):
                result = update(layer, keys, values, *arguments, **options)
                layer.values = layer.values * 0.9
                return result

            monkeypatch.setattr(caches.DynamicLayer, "update", forgetful)
        case "window":  # wrong only past the window, which a shortened root does not reach
            from transformers.cache_utils import DynamicSlidingWindowLayer as Layer

            model, update = tiny.tiny_model("mistral", sliding_window=200), Layer.update

            def slipping(layer, keys, values, *arguments, **options):
                result = update(layer, keys, values, *arguments, **options)
                if layer.cumulative_length > layer.sliding_window:
                    layer.values = layer.values.roll(1, -2)
                return result

            monkeypatch.setattr(Layer, "update", slipping)
    scorer = Scorer(model)
    scores = scorer.score(after_a_root(300, scenarios=1))
    assert codes(scorer.findings) == {"slow-path" if fault == "window" else "fast-path-fallback"}
    assert_plain(scores, model)


def test_the_plain_pass_of_a_long_prompt_has_logits_at_its_end_only(tmp_path):
    model, positions = tiny.save_adapter(tmp_path, tiny.tiny_model()), []
    head = model.get_output_embeddings()
    with head.register_forward_hook(lambda *call: positions.append(call[-1].shape[1])):
        scores = Scorer(model).score_with_plain_passes(after_a_root(300, scenarios=1))
    assert positions == [1] * 6
    assert_plain(scores, model)


@pytest.mark.usefixtures("onednn")
def test_the_last_block_runs_only_where_a_score_is_read(monkeypatch):
    model, silu, widths = tiny.tiny_model(), torch.nn.functional.silu, []
    replace_functional(monkeypatch, "silu", lambda x, **_: widths.append(x.shape[1]) or silu(x))
    with torch.no_grad():
        list(strategies.prefix_tree(model, [(4, 5, 6, 7, 8), (4, 5, 6, 7, 9)], 640))
    assert widths == [4, 1, 1, 2]
