"""A dozen of the classes that benchmarks/architectures.py tries, and what the proof must reach."""

import pytest
import torch
import transformers
from support import tiny_models as tiny
from support.every_architecture import outcome_of, small_model
from support.findings import codes

from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.fast import proof, strategies, tiny_model
from msm_ab_tools.scoring.generation import ReplySettings, generate_reply_tokens

TREE, FORK, PLAIN = "prefix_tree", "forked_cache", "plain_batches"
EXPECTED = {
    **{name: [TREE] * 3 for name in ("smollm3", "olmo2", "deepseek_v3")},
    **{name: [TREE, FORK, FORK] for name in ("olmo3", "gpt_oss", "gemma4_text")},
    **{name: [FORK] * 3 for name in ("lfm2_moe", "qwen3_next", "gpt_neo", "llama4_text")},
    "deepseek_v32": [FORK] * 3,
    "openai-gpt": [PLAIN] * 3,
}


@pytest.fixture(autouse=True)
def nothing_proven(monkeypatch):
    monkeypatch.setattr(proof, "_objections", {})


@pytest.mark.parametrize("model_type", EXPECTED)
def test_an_unlisted_class_is_exact_on_both_sides_of_its_limits(model_type):
    outcome = outcome_of(small_model(model_type))
    assert outcome.difference < 1e-4
    assert outcome.strategies == EXPECTED[model_type]
    # Llama 4 scales attention by a token's place in its row, which padding on the left moves.
    assert outcome.replies_are_batched == (model_type not in ("openai-gpt", "llama4_text"))


def objection_to_the_tree(model, root, ending, prompts=2):
    wanted = [(*range(root), 200, 201, 202, *range(n, n + ending)) for n in range(prompts)]
    run = proof.TinyModelCheck(model, [*wanted, (*range(root), 300)], 640, is_half_precision=False)
    return run.find_why_unsafe(strategies.prefix_tree)


def test_a_trait_of_the_last_of_many_layers_shows():
    kinds = ["full_attention"] * 23 + ["sliding_attention"]
    model = tiny.tiny_model("gemma3-window", num_hidden_layers=24, layer_types=kinds)
    assert "standard deviations off" in objection_to_the_tree(model, 10, 10)


def test_an_unknown_limit_that_the_run_passes_by_one_token_shows(monkeypatch):
    monkeypatch.setattr(tiny_model, "_WINDOW", 1000)  # as if the proof did not know of the window
    model = tiny.tiny_model("mistral", sliding_window=1000, max_position_embeddings=4096)
    assert objection_to_the_tree(model, 200, 20) is None
    assert "standard deviations off" in objection_to_the_tree(model, 10, 988)


def test_a_limit_that_only_a_wide_row_reaches_shows():
    """GPT-Neo's window counts places in a row, and not positions in a prompt."""
    config = transformers.GPTNeoConfig(
        hidden_size=32, num_heads=2, num_layers=2, attention_types=[[["global", "local"], 1]]
    )
    config.window_size, config.vocab_size = 400, 1024
    model = transformers.GPTNeoForCausalLM(config).eval()
    assert objection_to_the_tree(model, 200, 20) is None
    assert "standard deviations off" in objection_to_the_tree(model, 10, 40, prompts=12)


def test_replies_that_a_batch_would_change_are_written_alone(monkeypatch):
    model, prompts = tiny.tiny_model(), [tuple(range(10, 14)), tuple(range(20, 60))]
    options = {"do_sample": False, "max_new_tokens": 4, "eos_token_id": 1023, "pad_token_id": 1}
    expected = [model.generate(torch.tensor([p]), **options)[0, len(p) :].tolist() for p in prompts]
    monkeypatch.setattr(transformers.DynamicCache, "reorder_cache", lambda *_: None)
    scorer = Scorer(model)
    with torch.no_grad():
        drafts = generate_reply_tokens(
            model, scorer, [(p, 0) for p in prompts], ReplySettings(0, 4, {1023})
        )
    assert [drafts[prompt, 0].tokens for prompt in prompts] == expected
    assert (codes(scorer.findings), scorer.last_replied_by) == ({"slow-path"}, "generate")
