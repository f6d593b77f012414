"""Replies from local models, against plain `generate` on one prompt at a time."""

import copy
import math
from collections import Counter
from pathlib import Path

import pytest
import torch
import transformers
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import refused, reported
from support.json_files import editing_json, read_rows
from support.paths import CHEESE

from msm_ab_tools import load_runs
from msm_ab_tools.core.decoding import Reply
from msm_ab_tools.core.protocol import parse_question
from msm_ab_tools.core.study_config import GenerationOptions
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.harness.model import MsmabLM
from msm_ab_tools.runs.storage.audit import load_samples
from msm_ab_tools.scoring import generation
from msm_ab_tools.scoring.engine import Scorer
from msm_ab_tools.scoring.generation import (
    GrowingReply,
    ReplySettings,
    choose_next_tokens,
    generate_reply_tokens,
)

TASK = "msm_gen_cheese_pairs"
QUESTIONS = [parse_question(row["question"]) for row in read_rows(CHEESE)]
PROMPTS = [tuple(range(10 + n, 30 + 4 * n)) for n in range(4)]


def plain_reply(model, tokenizer, question, tokens, reasoning=False):
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}],
        add_generation_prompt=True,
        enable_thinking=reasoning,
        return_tensors="pt",
        return_dict=True,
    )
    ids, end = inputs["input_ids"], tokenizer.eos_token_id
    output = model.generate(input_ids=ids, do_sample=False, max_new_tokens=tokens, eos_token_id=end)
    written = output[0, ids.shape[1] :].tolist()
    return Reply(tokenizer.decode([token for token in written if token != end]), end not in written)


def plain_replies(model, tokenizer, scenarios, tokens, **options):
    texts = (
        text for question in QUESTIONS[:scenarios] for text in PROTOCOL.format_both_orders(question)
    )
    return [plain_reply(model, tokenizer, text, tokens, **options) for text in texts]


def stored_replies(folder, place=0):
    (result,) = load_runs(folder).runs[place].answers.values()
    return [r for sample in load_samples(result.stored) for order in sample.replies for r in order]


def sweep(model, output, *flags, limit=2, tokens=6):
    basics = "--only", "cheese_pairs", "--limit", limit, "--reply-tokens", tokens
    return msmab_json("run", "--model", model, "--output", output, *basics, *flags)


def test_greedy_replies_on_smollm2_equal_plain_generate(tmp_path):
    harness(
        {"pretrained": tiny.SMOL},
        TASK,
        backend="msmab",
        output=tmp_path,
        limit=2,
        gen_kwargs={"max_gen_toks": 8},
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny.SMOL, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.SMOL)
    assert stored_replies(tmp_path) == plain_replies(model, tokenizer, 2, 8)


def test_greedy_replies_on_qwen_with_an_adapter_equal_plain_generate(qwen, tmp_path):
    folder, model, tokenizer = qwen
    adapted = tiny.save_adapter(tmp_path / "lora", model, target_modules="all-linear")
    sweep(folder, tmp_path / "runs", "--adapter", tmp_path / "lora", "--generate", 1)
    base, tuned = (stored_replies(tmp_path / "runs", place) for place in (0, 1))
    assert base == plain_replies(model, tokenizer, 2, 6) != tuned
    assert tuned == plain_replies(adapted, tokenizer, 2, 6)

    options = {"metadata": {"reasoning": True, "reply_tokens": 6}, "limit": 1}
    lm = MsmabLM(model, tokenizer=tokenizer, device="cpu")
    harness(lm, TASK, output=tmp_path / "thinking", **options)
    replies = stored_replies(tmp_path / "thinking")
    assert replies == plain_replies(model, tokenizer, 1, 6, reasoning=True) != base[:2]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_batches_equal_plain_generate_on_every_architecture(architecture):
    model = tiny.tiny_model(architecture)
    scorer = Scorer(model)

    def plain(prompt, **options):
        ids = torch.tensor([prompt])
        output = model.generate(ids, do_sample=False, max_new_tokens=6, pad_token_id=1, **options)
        return output[0, len(prompt) :].tolist()

    end = plain(PROMPTS[1])[2]  # so that one row leaves early
    with torch.no_grad():
        drafts = generate_reply_tokens(
            model, scorer, [(p, 0) for p in PROMPTS], ReplySettings(0, 6, {end})
        )
    assert scorer.findings == []
    for prompt in PROMPTS:
        draft = drafts[prompt, 0]
        assert draft.tokens + [end] * draft.has_ended == plain(prompt, eos_token_id=end)


@pytest.mark.parametrize("architecture", ["llama", "qwen3.5"])
def test_a_sampled_reply_does_not_depend_on_its_batch(architecture, monkeypatch):
    model, requests = tiny.tiny_model(architecture), [(p, s) for p in PROMPTS for s in (1, 2)]

    @torch.no_grad()
    def written(**options):
        drafts = generate_reply_tokens(
            model, Scorer(model, **options), requests, ReplySettings(1, 5, range(100))
        )
        return [tuple(drafts[request].tokens) for request in requests]

    together, batch = written(), generation._generate_batch
    assert len(set(together)) > 4 and written(max_prompts=1) == together

    def small_memory(model, drafts):
        if len(drafts) > 3:
            raise torch.OutOfMemoryError
        batch(model, drafts)

    monkeypatch.setattr(generation, "_generate_batch", small_memory)
    assert written() == together
    # A hook of the user's sends every prompt through the model's own generate.
    model.generation_config.repetition_penalty = 50.0
    model.model.norm.register_forward_hook(lambda *_: None)
    assert written() == together


def test_samples_follow_the_softmax_at_the_temperature():
    from scipy.stats import chisquare

    logits, settings = torch.tensor([2.0, 1.0, 0.0, -1.0]), ReplySettings(2, 1, ())
    drafts = [GrowingReply(seed, settings) for seed in range(3000)]
    counts = Counter(choose_next_tokens(drafts, logits.expand(3000, -1)))
    expected = 3000 * torch.softmax(logits.double() / 2, 0)
    assert chisquare([counts[token] for token in range(4)], expected).pvalue > 0.01


def test_a_checkpoints_own_settings_change_nothing_unseen(llama, tmp_path):
    _, model, tokenizer = llama
    folder = tiny.save_model(tmp_path / "m", copy.deepcopy(model), tokenizer)
    with editing_json(Path(folder, "generation_config.json")) as settings:
        settings |= {"do_sample": True, "top_k": 2, "repetition_penalty": 0.2, "num_beams": 2}
        settings |= {"suppress_tokens": [1], "_from_model_config": False}
    expected = [reply.text for reply in plain_replies(model, tokenizer, 3, 6)]
    for backend, label in (("hf", ""), ("stock", ", suppress_tokens")):
        output, options = tmp_path / backend, {"gen_kwargs": {"max_gen_toks": 6}}
        harness({"pretrained": folder}, TASK, backend=backend, output=output, **options)
        assert [reply.text for reply in stored_replies(output)] == expected
        decoding = msmab_json("summarize", output)["answers"][0]["decoding"]
        assert decoding.partition("=")[0] == f"greedy, 6 tokens{label}"


def test_a_sweep_resumes_and_keeps_other_decoding_settings_beside_it(llama, tmp_path):
    whole, grown = tmp_path / "whole", tmp_path / "grown"
    sweep(llama[0], whole, "--generate", 3, limit=3)
    sweep(llama[0], grown, "--generate", 3, limit=1)
    cells = sweep(llama[0], grown, "--generate", 3, "--dry-run", limit=3)["cells"]
    assert [cell["prompts_to_score"] for cell in cells] == [4, 4]
    sweep(llama[0], grown, "--generate", 3, limit=3)
    assert stored_replies(grown) == stored_replies(whole) and len(set(stored_replies(whole))) == 18
    options = {"metadata": {"generate": 3, "reply_tokens": 6}, "output": tmp_path / "harness"}
    harness({"pretrained": llama[0]}, TASK, backend="msmab", **options)
    assert stored_replies(tmp_path / "harness") == stored_replies(whole)

    files = set(grown.rglob("*.json"))
    sweep(llama[0], grown, "--generate", 3, limit=3)
    assert set(grown.rglob("*.json")) == files
    result = sweep(llama[0], grown, "--generate", 1, "--temperature", 0, "--reasoning", limit=3)
    assert reported(result["findings"], "template-note: no switch")
    (run,) = load_runs(grown).runs
    assert (list(run.results), set(run.answers)) == (
        ["cheese_pairs"],
        {"cheese_pairs[T=1, 3 replies, 6 tokens]", "cheese_pairs[greedy, 6 tokens, reasoning]"},
    )


def test_the_five_likeliest_tokens_are_stored_shown_and_named_in_the_warning(llama, tmp_path):
    folder, model, tokenizer = llama
    harness({"pretrained": folder}, backend="msmab", output=tmp_path, limit=1)
    (shown,) = msmab_json("show", tmp_path)["scenarios"]
    shares = Counter()
    for prompt, question in zip(
        shown["prompts"], PROTOCOL.format_both_orders(QUESTIONS[0]), strict=True
    ):
        context = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\nAnswer: ("
        assert prompt["prompt"] == context
        logits = model(
            **tokenizer(context, return_tensors="pt", return_token_type_ids=False)
        ).logits
        values, ids = logits[0, -1].log_softmax(-1).topk(5)
        texts, logprobs = zip(*prompt["likeliest"], strict=True)
        assert list(texts) == [tokenizer.decode([token]) for token in ids]
        assert logprobs == pytest.approx(values.tolist(), abs=1e-4)
        shares.update({text: math.exp(value) / 2 for text, value in prompt["likeliest"]})
    ((text, share),) = shares.most_common(1)
    assert f"the rest goes to {text!r} ({share:.2g})" in msmab("summarize", tmp_path).stderr
    assert (
        f"likeliest tokens: {texts[0]!r} {math.exp(logprobs[0]):.4f}"
        in msmab("show", tmp_path).stdout
    )


def test_settings_that_cannot_be_meant_are_refused(llama):
    for given in ((0,), ("3",), (2, 0), (1, -1), (1, math.nan), (1, 0, 0), (1, 0, 9, "yes")):
        with refused("bad-option"):
            GenerationOptions.from_arguments(
                dict(zip(GenerationOptions.model_fields, given, strict=False))
            ).make_decoding()
    with refused("prompt-invalid", "a reply up to 500 more"):
        harness({"pretrained": llama[0]}, TASK, gen_kwargs={"max_gen_toks": 500})


def test_a_setting_that_only_the_harness_knows_is_left_to_it(llama, tmp_path):
    settings = {"top_k": 1, "temperature": 1.0, "max_gen_toks": 6}
    harness({"pretrained": llama[0]}, TASK, gen_kwargs=settings, output=tmp_path)
    greedy = [reply.text for reply in plain_replies(*llama[1:], 3, 6)]
    assert [reply.text for reply in stored_replies(tmp_path)] == greedy
    assert "top_k=1" in msmab_json("summarize", tmp_path)["answers"][0]["decoding"]
