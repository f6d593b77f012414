"""Rotary embeddings that change past a length, with prompts on both sides of it."""

import copy

import pytest
import torch
from support import tiny_models as tiny
from support.commands import harness
from support.findings import is_kind, refused
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import load_runs
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.generation import ReplySettings, generate_reply_tokens

LIMIT = 100
PROMPTS = [(*range(10, 100), *range(n, 2 * n)) for n in (3, 9, 10, 11, 12, 30, 31)]


def changing_model(kind, limit=LIMIT):
    if kind == "dynamic":
        rope = {"rope_type": "dynamic", "factor": 4.0}
        return tiny.tiny_model(rope_scaling=rope, max_position_embeddings=limit)
    rope = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
    rope["original_max_position_embeddings"] = limit
    return tiny.tiny_model("phi3", rope_scaling=rope, original_max_position_embeddings=limit)


@pytest.mark.parametrize("method", ["score", "score_with_plain_passes"])
@pytest.mark.parametrize("kind", ["longrope", "dynamic"])
def test_scores_equal_one_prompt_a_pass_of_a_fresh_model(kind, method):
    model = changing_model(kind)
    with torch.no_grad():
        rows = [copy.deepcopy(model)(torch.tensor([prompt])).logits[0, -1] for prompt in PROMPTS]
    scorer = Scorer(model)
    # This longer prompt must leave nothing behind for the others.
    scorer.score({(1,) * 150: (3,)})
    scores = getattr(scorer, method)(dict.fromkeys(PROMPTS, (3,)))
    expected = [row.log_softmax(-1)[3].item() for row in rows]
    assert [scores[prompt].logprobs[3] for prompt in PROMPTS] == pytest.approx(expected, abs=1e-4)
    (note,) = scorer.findings
    assert is_kind(note, "slow-path: run alone")
    assert method == "score_with_plain_passes" or scorer.strategy.__name__ == "prefix_tree"


@pytest.mark.parametrize("kind", ["longrope", "dynamic"])
@torch.no_grad()
def test_replies_equal_plain_generate_where_some_grow_past_the_limit(kind):
    model, prompts = changing_model(kind), [PROMPTS[0][:80], *PROMPTS]
    options = {"do_sample": False, "max_new_tokens": 4, "eos_token_id": 1023, "pad_token_id": 1}
    expected = [
        copy.deepcopy(model).generate(torch.tensor([p]), **options)[0, len(p) :].tolist()
        for p in prompts
    ]
    scorer = Scorer(model)
    drafts = generate_reply_tokens(
        model, scorer, [(p, 0) for p in prompts], ReplySettings(0, 4, {1023})
    )
    assert [drafts[prompt, 0].tokens for prompt in prompts] == expected
    (note,) = scorer.findings
    assert is_kind(note, "slow-path: run alone")


def test_the_harness_is_refused_in_batches_and_exact_otherwise(tmp_path):
    tokenizer = tiny.small_tokenizer()
    plain = tiny.save_model(tmp_path / "plain", tiny.tiny_model(), tokenizer)
    samples = harness({"pretrained": plain}, limit=6)["samples"]
    contexts = [each["arguments"][0][0] for each in samples["msm_ab_cheese_pairs"]]
    shortest = min(len(tokenizer.encode(context)) for context in contexts)
    model = changing_model("longrope", limit=shortest)
    arguments = {"pretrained": tiny.save_model(tmp_path / "model", model, tokenizer)}
    for batch_size in (4, "auto"):
        with refused("backend-cannot-score", f"past {shortest}"):
            harness(arguments, backend="stock", limit=6, batch_size=batch_size)
    for backend, batch_size in (("stock", 1), ("hf", 4)):
        output = tmp_path / backend
        harness(arguments, backend=backend, output=output, limit=6, batch_size=batch_size)
        assert_same_scores(
            scores_in(output, "cheese_pairs"), plain_scores(model, tokenizer, CHEESE, 6)
        )
    assert load_runs(output).runs[0].record.model.strategy == "prefix_tree, unbatched"
