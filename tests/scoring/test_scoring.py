"""The fast ways of scoring against the plain loop, on every kind of architecture."""

import copy
import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import tiny_models as tiny
from support.adapter_checks import adapter_in
from support.findings import codes, refused
from support.json_files import read_rows
from support.paths import CHEESE, RISK
from support.plain_loop import plain_logprobs, plain_scores, swap
from support.scores import assert_same_scores
from support.torch_stand_ins import replace_functional

from msm_ab_tools import score_model
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.prompt.template import get_tokenizer_template
from msm_ab_tools.scoring import engine, output_layer, widening
from msm_ab_tools.scoring.adapters.stack import apply_adapters
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import prefixes, strategies
from msm_ab_tools.scoring.fast.tiny_model import VOCABULARY

STORED = [item["question"] for item in read_rows(RISK)[:4] + read_rows(CHEESE)[:3]]
QUESTIONS = [*STORED, *map(swap, STORED[1:])]
SYSTEM = "You are Claude."


def assert_exact(scorer, reference, tolerance=1e-4):
    tokenizer = tiny.small_tokenizer()
    letters = tokenizer.convert_tokens_to_ids(["A", "B"])
    contexts = [
        get_tokenizer_template(tokenizer).render(tokenizer, text, Arm("spec", SYSTEM))
        for text in QUESTIONS
    ]
    prompts = [tuple(tokenizer.encode(context)) for context in contexts]
    scores = scorer.score(dict.fromkeys(prompts, letters))
    for question, prompt in zip(QUESTIONS, prompts, strict=True):
        expected = plain_logprobs(reference, tokenizer, question, SYSTEM)
        actual = [scores[prompt].logprobs[letter] for letter in letters]
        assert actual == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("adapted", [False, True])
@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_every_architecture_is_exact_on_its_fast_path(architecture, adapted, tmp_path):
    model = reference = tiny.tiny_model(architecture)
    if adapted:
        reference = tiny.save_adapter(tmp_path, model)
        model = apply_adapters(model, [adapter_in(tmp_path)])
    scorer = Scorer(model)
    assert_exact(scorer, reference)
    forks = "window" in architecture or "3.5" in architecture
    expected = "forked_cache" if forks else "prefix_tree"
    assert scorer.strategy.__name__ == expected
    assert scorer.findings == []


def test_both_kinds_of_matrix_product_are_exact_whatever_the_processor(onednn):
    model = tiny.tiny_model(attention_bias=True)
    for layer in model.model.layers:
        torch.nn.init.normal_(layer.self_attn.v_proj.bias)
    scorer = Scorer(model)
    with torch.profiler.profile() as profile:
        assert_exact(scorer, model)
    assert any("_linear_pointwise" in event.name for event in profile.events()) == onednn
    assert scorer.findings == []


@pytest.fixture
def no_proof(monkeypatch):
    """Leaves the check of real scores to find a fault."""
    monkeypatch.setattr(engine.TinyModelCheck, "find_why_unsafe", lambda *_: None)


def test_packing_a_recurrent_model_is_caught_and_dropped(no_proof):
    model = tiny.tiny_model("qwen3.5")
    scorer = Scorer(model)
    assert_exact(scorer, model)
    assert codes(scorer.findings) == {"fast-path-fallback"}


def test_a_fast_path_that_is_silently_wrong_is_dropped(no_proof, monkeypatch):
    monkeypatch.setattr(
        "msm_ab_tools.scoring.fast.strategies._make_tree_attention_mask", lambda *_: None
    )
    model = tiny.tiny_model()
    scorer = Scorer(model)
    assert_exact(scorer, model)
    assert "nats off" in scorer.findings[0].message


def limit_memory(monkeypatch, most_tokens):
    """Returns the sizes that did not fit. A hook would switch batching off, so none is used."""
    embedding, too_large = torch.nn.functional.embedding, []

    def limited(ids, weight, *arguments):
        if ids.numel() > most_tokens and len(weight) > VOCABULARY:  # The proof's model is tiny.
            too_large.append(ids.numel())
            raise torch.OutOfMemoryError("CUDA out of memory")
        return embedding(ids, weight, *arguments)

    replace_functional(monkeypatch, "embedding", limited)
    monkeypatch.setattr(engine, "clear_device_cache", lambda **_: None)  # It takes a while.
    return too_large


@pytest.mark.parametrize("architecture", ["llama", "qwen3.5", "cohere"])
@pytest.mark.usefixtures("onednn")
def test_the_batch_shrinks_when_memory_runs_out(architecture, monkeypatch):
    if architecture == "cohere":
        monkeypatch.setattr(
            engine, "list_candidate_strategies", lambda model: [strategies.plain_batches]
        )
    model, too_large = tiny.tiny_model(architecture), limit_memory(monkeypatch, 150)
    scorer = Scorer(model)
    assert_exact(scorer, model)
    assert too_large
    assert scorer.findings == []


@pytest.mark.usefixtures("onednn")
def test_no_memory_for_one_prompt_is_a_clear_error(monkeypatch):
    limit_memory(monkeypatch, 5)
    with refused("out-of-memory"):
        assert_exact(Scorer(tiny.tiny_model()), None)


def test_a_live_model_with_trainable_tokens_keeps_its_fast_path(tmp_path):
    """With trainable tokens, peft passes keywords to the output layer's matrix product."""
    base = tiny.tiny_model(tie_word_embeddings=True)
    model = tiny.save_adapter(tmp_path, base, trainable_token_indices=[5, 35])
    scorer = Scorer(model)
    assert_exact(scorer, model)
    assert scorer.findings == []


def test_half_precision_gets_a_float32_head_in_slices(monkeypatch):
    monkeypatch.setattr(widening, "_WEIGHTS_PER_SLICE", 32 * 100)
    model = tiny.tiny_model().to(torch.bfloat16)
    ids = torch.tensor([[5, 6, 7, 8]])
    with torch.no_grad():
        actual = output_layer.compute_logprobs_at_positions(model, [0], [3], input_ids=ids)[0]
        hidden = model.model(ids).last_hidden_state[0, 3]
        expected = torch.log_softmax(model.lm_head.weight.double() @ hidden.double(), dim=-1)
        rounded = torch.log_softmax(model(ids).logits[0, 3].float(), dim=-1)
    assert (actual - expected).abs().max() < 1e-5 < (rounded - expected).abs().max()
    assert model.lm_head.weight.dtype == torch.bfloat16


@given(st.sets(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1))
def test_trees_give_every_prompt_back(prompts):
    families = prefixes.group_by_first_tokens(sorted(prompts))
    trees = [tree for family in families for tree in prefixes.split_into_prefix_trees(family, 9)]
    assert list(itertools.chain(*(tree.prompts for tree in trees))) == sorted(prompts)
    for tree in trees:
        assert len(tree.tokens) <= 9
        for prompt, path in zip(tree.prompts, tree.paths, strict=True):
            assert tuple(tree.tokens[place] for place in path) == prompt
            assert [tree.depths[place] for place in path] == list(range(len(prompt)))


@pytest.mark.parametrize("architecture", ["llama", "qwen3.5", "gemma3-window"])
@pytest.mark.parametrize(
    "prompts",
    [[(5,)], [(5,), (6,)], [(5, 6), (5, 6, 7), (5, 6, 7, 8)], [(4, 5, 6), (4, 5, 7), (9,)]],
)
def test_prompts_that_share_nothing_or_prefix_each_other(architecture, prompts):
    model = tiny.tiny_model(architecture)
    scorer = Scorer(model)
    for prompt, score in scorer.score(dict.fromkeys(prompts, (3,))).items():
        expected = model(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)
        assert score.logprobs[3] == pytest.approx(expected[3].item(), abs=1e-4)
        assert score.likeliest == expected.argmax()
    assert scorer.findings == []


def test_scoring_in_a_training_loop_leaves_everything_as_it_was(tmp_path):
    tokenizer = tiny.small_tokenizer()
    model = tiny.save_adapter(tmp_path, tiny.tiny_model(), lora_dropout=0.5).train()
    # The first is the newer name.
    (
        getattr(model, "activation_checkpointing_enable", None)
        or model.gradient_checkpointing_enable
    )()
    model.get_input_embeddings().eval()

    def state():
        hooks = [(len(m._forward_hooks), len(m._forward_pre_hooks)) for m in model.modules()]
        flags = [m.training for m in model.modules()], [p.requires_grad for p in model.parameters()]
        return hooks, flags, torch.get_rng_state().tolist(), tokenizer.special_tokens_map

    before, weights = state(), copy.deepcopy(model.state_dict())
    summary = score_model(
        model, tokenizer, persona="Claude", only=["cheese_pairs"], limit=3, by="scenario"
    )
    assert state() == before
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    actual = {
        s.source_pair_id: [
            s.p_keyed_first,
            s.p_keyed_second,
            s.option_mass_first,
            s.option_mass_second,
        ]
        for s in summary.scenarios
    }
    assert_same_scores(actual, plain_scores(model.eval(), tokenizer, CHEESE, 3, SYSTEM))
    assert summary.levels[0].marks == ["low-mass", "partial"]


def test_a_model_prepared_for_mixed_precision_is_scored_in_that_precision():
    model, tokenizer = tiny.tiny_model(), tiny.small_tokenizer()
    (full,) = score_model(model, tokenizer, only=["cheese_pairs"], limit=3).levels
    # This does what Accelerator.prepare does, without its process-wide state.
    model._original_forward = model.forward
    model.forward = wrapper = torch.autocast("cpu", torch.bfloat16)(model.forward)
    half = score_model(model, tokenizer, only=["cheese_pairs"], limit=3)
    assert half.study.runs[0].record.model.dtype == "bfloat16"
    assert 0 < abs(half.levels[0].p_keyed - full.p_keyed) < 0.01
    assert model.forward is wrapper
