"""A reply ends where the chat template ends a turn, whatever the checkpoint's settings say."""

import re
from pathlib import Path

import pytest
import torch
from support import tiny_models as tiny
from support.commands import harness, msmab
from support.json_files import read_rows

from msm_ab_tools.prompt.end_of_turn import find_end_of_turn_token
from msm_ab_tools.prompt.template import PLAIN_TEMPLATE, ChatTemplate

TASK = "msm_gen_cheese_pairs"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qwen3", "<|im_end|>"),
        ("llama3_1", "<|eot_id|>"),
        ("gemma3", "<end_of_turn>"),
        ("phi3", "<|end|>"),
        ("gptoss", "<|return|>"),
        ("glm4moe", None),
    ],
)
def test_the_end_of_turn_of_real_templates(name, expected):
    text, tokenizer = tiny.trl_template(name), tiny.small_tokenizer()
    tokenizer.add_tokens([*re.findall(r"<\|?\w+\|?>", text), "\n"])
    found = find_end_of_turn_token(ChatTemplate(text, name), tokenizer)
    assert found == (expected and tokenizer.convert_tokens_to_ids(expected))
    assert find_end_of_turn_token(PLAIN_TEMPLATE, tokenizer) is None


def test_a_token_that_also_ends_reasoning_does_not_end_the_reply():
    text = "{% for m in messages %}{{ m.thinking }}<s>{{ m.content }}<s><|im_end|>{% endfor %}"
    tokenizer = tiny.small_tokenizer()
    assert (
        tokenizer.decode([find_end_of_turn_token(ChatTemplate(text, ""), tokenizer)])
        == "<|im_end|>"
    )


def test_a_base_model_stops_at_the_end_of_turn_of_its_adapters_template(tmp_path):
    tokenizer, model = tiny.small_tokenizer(template=None), tiny.tiny_model(eos_token_id=0)
    tokenizer.eos_token = "<s>"
    # The next token follows from the last alone: a line end, B, the end of turn, A, A, ...
    chain = tokenizer.convert_tokens_to_ids(["Ċ", "B", "<|im_end|>", "A", "A"])
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.fill_(float("norm" in name))
        for place, token in enumerate(chain[:-1]):
            model.model.embed_tokens.weight[token, place] = 1
            model.lm_head.weight[chain[place + 1], place] = 1
    base, adapter = tiny.save_model(tmp_path / "base", model, tokenizer), tmp_path / "chat"
    tiny.save_adapter(adapter, model)
    Path(adapter, "chat_template.jinja").write_text(tiny.CHATML)

    for backend in ("hf", "stock"):
        arguments, options = {"pretrained": base, "peft": str(adapter)}, {"reply_tokens": 4}
        results = harness(arguments, TASK, backend=backend, limit=1, metadata=options)
        assert results["samples"][TASK][0]["resps"] == [["B"], ["B"]]
    flags = "--only", "cheese_pairs", "--limit", 1, "--generate", 1, "--reply-tokens", 4
    models = (
        "--model",
        base,
        "--adapter",
        adapter,
        "--chat-template",
        adapter / "chat_template.jinja",
    )
    msmab("run", *models, *flags, "--output", tmp_path / "runs")
    (samples,) = tmp_path.glob("runs/chat*/**/samples_msm_gen*")
    (row,) = read_rows(samples)
    assert (row["resps"], row["doc"]["cut_off"]) == ([["B"], ["B"]], [False, False])
