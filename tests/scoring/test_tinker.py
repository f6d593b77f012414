"""Tinker's exports, against models whose weights were merged by hand."""

import copy
import json
from functools import cache

import peft
import pytest
import torch
import transformers
from support import tiny_models as tiny
from support.adapter_checks import (
    applied,
    assert_same_logits,
    assert_takes_the_fast_path,
    checked,
    edit_config,
    edit_tensors,
    untouched,
)
from support.commands import harness, msmab
from support.findings import codes, refused
from support.paths import CHEESE
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.tinker_exports import ALPHA, published_qwen, save_export
from torch.nn.functional import silu

from msm_ab_tools.scoring.adapters.quantised import prevent_4_bit_repacking
from msm_ab_tools.scoring.engine import Scorer

FORMS = pytest.mark.parametrize("converted", [False, True], ids=["raw", "converted"])
FAMILIES = ["qwen3.5", "qwen3.5-moe", "qwen3", "qwen3-moe", "llama", "gpt-oss"]


@cache
def models(family, tied=False):
    """The model as it is published, and as a causal language model is loaded from it."""
    if family == "gpt-oss":
        # Its experts' matrices are square, as in the real one, so no shape betrays a transposition.
        sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 8}
        sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 1024}
        experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
        config = transformers.GptOssConfig(**sizes, **experts, initializer_range=0.15)
        torch.manual_seed(0)
        return (transformers.AutoModelForCausalLM.from_config(config).eval(),) * 2
    text = tiny.tiny_model(family, tie_word_embeddings=tied)
    if not family.startswith("qwen3.5"):
        return text, text
    published = published_qwen(family, tied=tied)
    published.model.language_model.load_state_dict(text.model.state_dict())
    published.lm_head.load_state_dict(text.lm_head.state_dict())
    return published, text


@FORMS
@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_equals_merged_weights_on_the_fast_path(family, converted, tmp_path):
    published, base = models(family)
    merged = save_export(tmp_path, published, converted=converted)
    assert checked(base, tmp_path) == []
    with untouched(base):
        model = applied(base, tmp_path)
        assert_same_logits(model, merged, unlike=base)
        scores = assert_takes_the_fast_path(model, base)
    for prompt, score in scores.items():
        expected = merged(torch.tensor([prompt])).logits[0, -1].log_softmax(-1)[3].item()
        assert score.logprobs[3] == pytest.approx(expected, abs=1e-4)
    assert {p.data_ptr() for p in base.parameters()} <= {p.data_ptr() for p in model.parameters()}


@FORMS
@pytest.mark.parametrize("family", ["qwen3.5", "llama"])
def test_on_a_tied_model_only_the_output_changes(family, converted, tmp_path):
    published, base = models(family, tied=True)
    merged = save_export(tmp_path, published, converted=converted)
    assert_same_logits(applied(base, tmp_path), merged, unlike=base)
    assert codes(checked(base, tmp_path)) == {"adapter-doubtful"}


@FORMS
@pytest.mark.parametrize("part", ["attn", "mlp", "unembed"])
@pytest.mark.parametrize("family", ["qwen3.5-moe", "gpt-oss"])
def test_an_export_that_trained_one_part(family, part, converted, tmp_path):
    published, base = models(family)
    merged = save_export(tmp_path, published, converted=converted, parts=[part])
    assert_same_logits(applied(base, tmp_path), merged, unlike=base)


@FORMS
def test_an_export_is_scored_on_the_published_layout(converted, tmp_path):
    published, tokenizer = models("qwen3.5")[0], tiny.small_tokenizer()
    base = tiny.save_model(tmp_path / "base", published, tokenizer)
    merged = save_export(tmp_path / "lora", published, converted=converted)
    flags = ("--adapter", tmp_path / "lora", "--only", "cheese_pairs", "--limit", 2)
    result = msmab("run", "--model", base, *flags, "--output", tmp_path / "out")
    is_fast = "fast-path-" not in result.stderr
    assert (result.exit_code, is_fast) == (0, True), result.stderr
    expected = plain_scores(merged, tokenizer, CHEESE, 2)
    assert_same_scores(scores_in(tmp_path / "out", run="lora@baseline"), expected)


def test_half_precision_keeps_an_update_too_small_to_merge(tmp_path):
    base = tiny.tiny_model().bfloat16()
    merged = save_export(tmp_path, copy.deepcopy(base).float(), parts=["unembed"])
    edit_config(tmp_path, lora_alpha=ALPHA / 1000)
    with torch.no_grad():
        hidden = base.model(torch.tensor([[5, 6]])).last_hidden_state[0, -1].float()
        head = torch.lerp(base.lm_head.weight.float(), merged.lm_head.weight, 0.001)
    (score,) = Scorer(applied(base, tmp_path)).score({(5, 6): range(1024)}).values()
    expected = (head @ hidden).log_softmax(-1).tolist()
    assert [score.logprobs[token] for token in range(1024)] == pytest.approx(expected, abs=1e-5)


def test_a_config_with_only_the_rank_and_alpha_is_enough(tmp_path):
    base = models("llama")[1]
    merged = save_export(tmp_path, base, parts=["attn"])
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 2, "lora_alpha": 6}))
    assert_same_logits(applied(base, tmp_path), merged, unlike=base)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@FORMS
@pytest.mark.parametrize("family", FAMILIES)
def test_plain_peft_is_allowed_only_where_it_is_exact(family, converted, tmp_path):
    published, base = models(family)
    merged = save_export(tmp_path, published, converted=converted)
    peft_knows = family in ("llama", "qwen3", "qwen3-moe")
    if converted and peft_knows:
        assert checked(base, tmp_path, map_keys=False) == []
        assert_same_logits(
            peft.PeftModel.from_pretrained(tiny.tiny_model(family), tmp_path), merged
        )
    else:
        with refused("adapter-mismatch", "--model msmab"):
            checked(base, tmp_path, map_keys=False)


def test_the_harnesss_own_back_end_refuses_a_raw_export(llama, tmp_path):
    save_export(tmp_path, llama[1])
    with refused("adapter-mismatch", "--model msmab"):
        harness({"pretrained": llama[0], "peft": str(tmp_path)}, backend="stock")


def without(part):
    return lambda tensors: {key: value for key, value in tensors.items() if part not in key}


def changed(part, change):
    return lambda tensors: {k: change(v) if part in k else v for k, v in tensors.items()}


def copied(old, new):
    return lambda tensors: tensors | {k.replace(old, new): v for k, v in tensors.items()}


@pytest.mark.parametrize(
    ("converted", "edit", "code", "saying"),
    [
        (
            False,
            without("in_proj_k"),
            "adapter-mismatch",
            "lacks for model.layers.0.linear_attn.in",
        ),
        (False, without("q_proj.lora_B"), "adapter-mismatch", "lacks for model.layers.1.self_attn"),
        (False, without("layers.1.mlp"), "adapter-mismatch", "lacks for model.layers.1.mlp"),
        (True, without("experts.1."), "adapter-mismatch", "lacks for model.layers.0.mlp.experts.1"),
        (True, without("experts.3."), "adapter-mismatch", "the model needs (4, "),
        (False, copied("layers.1.", "layers.2."), "adapter-mismatch", "match nothing"),
        (False, copied("layers.1.", "visual.1."), "adapter-mismatch", "match nothing"),
        (False, copied("unembed", "embed"), "adapter-mismatch", "two LoRAs for lm_head"),
        (False, changed("w1.lora_B", lambda b: b[:, 1:]), "adapter-mismatch", "the model needs"),
        (False, changed("w1.lora_B", lambda b: b[:1]), "adapter-mismatch", "the model needs"),
        (False, changed("w1.", lambda t: t[0]), "adapter-mismatch", "unknown shape"),
        (False, changed("v_proj.lora_A", lambda a: a[:1]), "adapter-mismatch", "not r = 2"),
    ],
)
def test_a_damaged_export_is_refused_by_its_fault(converted, edit, code, saying, tmp_path):
    published, base = models("qwen3.5-moe")
    save_export(tmp_path, published, converted=converted)
    edit_tensors(tmp_path, edit)
    with refused(code, saying):
        checked(base, tmp_path)


def test_settings_that_tinker_never_writes_are_refused(tmp_path):
    base = models("llama")[1]
    save_export(tmp_path, base)
    edit_config(tmp_path, use_rslora=True)
    with refused("adapter-mismatch", "use_rslora"):
        checked(base, tmp_path)


def test_another_family_is_refused_with_the_way_out(tmp_path):
    base = tiny.tiny_model("mistral")
    save_export(tmp_path, base)
    with refused("adapter-mismatch", "mistral") as caught:
        checked(base, tmp_path)
    assert "build_hf_model" in str(caught.value)


class SeparateExperts(torch.nn.ModuleList):
    """Linear layers for each expert, as transformers had them before version 5."""

    def __init__(self, fused):
        super().__init__()
        for gate_up, down in zip(fused.gate_up_proj, fused.down_proj, strict=True):
            self.append(expert := torch.nn.ModuleDict())
            for role, weight in zip(("gate", "up", "down"), (*gate_up.chunk(2), down), strict=True):
                expert[f"{role}_proj"] = torch.nn.Linear(*weight.T.shape, bias=False)
                expert[f"{role}_proj"].weight.data = weight.data

    def forward(self, inputs, chosen, shares):
        outputs = [e.down_proj(silu(e.gate_proj(inputs)) * e.up_proj(inputs)) for e in self]
        picked = torch.stack(outputs, dim=1)[torch.arange(len(inputs))[:, None], chosen]
        return (picked * shares[..., None]).sum(dim=1)


@FORMS
def test_experts_that_are_not_fused(converted, tmp_path):
    base = tiny.tiny_model("qwen3-moe")
    merged = save_export(tmp_path, base, converted=converted)
    for layer in base.model.layers:
        layer.mlp.experts = SeparateExperts(layer.mlp.experts)
    assert_same_logits(applied(base, tmp_path), merged, unlike=base)


class Packed:
    """Stands for the triton tensors that hold gpt-oss's MXFP4 experts."""

    def __init__(self, weight):
        self.storage = weight.data

    def __getitem__(self, expert):
        return self.storage[expert]


def test_packed_experts_are_shared_and_a_lora_on_them_is_refused(tmp_path):
    original = models("gpt-oss")[1]
    base = type(original)(transformers.GptOssConfig(**original.config.to_dict())).eval()
    base.load_state_dict(original.state_dict())
    base.config._experts_implementation = "eager"
    for layer in base.model.layers:
        experts = layer.mlp.experts
        experts.gate_up_proj = Packed(experts._parameters.pop("gate_up_proj"))
        experts.down_proj = experts._parameters.pop("down_proj").data
    merged = save_export(tmp_path / "attention", original, parts=["attn", "unembed"])
    model = applied(base, tmp_path / "attention")
    assert_same_logits(model, merged, unlike=base)
    ours, theirs = (m.model.layers[0].mlp.experts for m in (model, base))
    assert ours.gate_up_proj is theirs.gate_up_proj
    assert ours.down_proj.data_ptr() == theirs.down_proj.data_ptr()
    save_export(tmp_path / "all", original)
    with refused("adapter-mismatch", "experts are in bfloat16"):
        applied(base, tmp_path / "all")


@pytest.mark.parametrize("bits", ["load_in_4bit", "load_in_8bit"])
def test_a_stack_of_exports_on_a_quantised_model_equals_peft(bits, tmp_path):
    pytest.importorskip("bitsandbytes")

    model = tiny.tiny_model(hidden_size=64, intermediate_size=64)
    model.save_pretrained(tmp_path / "base")
    for seed in (0, 1):
        save_export(tmp_path / f"raw{seed}", model, seed=seed)
        save_export(tmp_path / f"converted{seed}", model, seed=seed, converted=True)
    settings = {"quantization_config": transformers.BitsAndBytesConfig(**{bits: True})}
    base, fresh = (type(model).from_pretrained(tmp_path / "base", **settings) for _ in range(2))
    reference = peft.PeftModel.from_pretrained(fresh, tmp_path / "converted0")
    reference.load_adapter(tmp_path / "converted1", "second")
    reference.base_model.set_adapter(["default", "second"])
    for first in ("raw0", "converted0"):
        stacked = applied(base, tmp_path / first, tmp_path / "raw1")
        with prevent_4_bit_repacking(stacked), prevent_4_bit_repacking(reference):
            assert_same_logits(stacked, reference, unlike=model)
