"""Adapters whose settings peft misreads, and ordinary ones that look damaged."""

import copy

import peft
import pytest
import torch
from safetensors.torch import save_file
from support import tiny_models as tiny
from support.adapter_checks import applied, assert_same_logits, checked, edit_config, edit_tensors
from support.adapter_stages import lora, stage, train
from support.commands import msmab_json
from support.findings import refused, reported
from support.tinker_exports import published_qwen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft", "ignore::RuntimeWarning:peft")
LOADERS = pytest.mark.parametrize("map_keys", [True, False], ids=["ours", "plain peft"])


def assert_peft_misreads(base, folder, trained):
    ids = torch.tensor([[5, 6, 7, 300]])
    loaded = peft.PeftModel.from_pretrained(copy.deepcopy(base), folder)
    assert (loaded(ids).logits - trained(ids).logits).abs().max() > 0.01


@LOADERS
@pytest.mark.parametrize("kind", ["lora", "tinker"])
def test_a_setting_that_peft_does_not_know(kind, map_keys, tmp_path):
    base = tiny.tiny_model()
    trained = stage(kind, tmp_path, base, 0)
    edit_config(tmp_path, use_newer_scaling=False, newer_config=None, merge_weights=True)
    edit_config(tmp_path, unsloth_training_method="qlora")
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)
    edit_config(tmp_path, use_newer_scaling=True)
    with refused("adapter-mismatch", "sets use_newer_scaling, which"):
        checked(base, tmp_path, map_keys=map_keys)


def test_an_alpha_for_a_layer_that_has_another_name_here(tmp_path):
    base = tiny.tiny_model()
    trained = train(tmp_path, base, lora(alpha_pattern={"q_proj": 64}))
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)
    edit_config(tmp_path, alpha_pattern={"query": 64})
    assert_peft_misreads(base, tmp_path, trained)
    with refused("adapter-mismatch", "ignored: ['query']"):
        checked(base, tmp_path)


@LOADERS
def test_an_rslora_for_each_expert_as_transformers_4_had_them(map_keys, tmp_path):
    base, tensors = tiny.tiny_model("qwen3-moe"), {}
    trained, (rank, alpha) = copy.deepcopy(base), (4, 8)
    for layer in range(2):
        fused = trained.model.layers[layer].mlp.experts.gate_up_proj.data
        for expert, weights in enumerate(fused):
            for name, weight in zip(("gate_proj", "up_proj"), weights.chunk(2), strict=True):
                a, b = 0.1 * torch.randn(rank, 32), 0.1 * torch.randn(16, rank)
                weight += alpha / rank**0.5 * b @ a
                key = f"base_model.model.model.layers.{layer}.mlp.experts.{expert}.{name}"
                tensors |= {f"{key}.lora_A.weight": a, f"{key}.lora_B.weight": b}
    targets = ["gate_proj", "up_proj"]
    lora(target_modules=targets, lora_alpha=alpha, use_rslora=True).save_pretrained(tmp_path)
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    assert_peft_misreads(base, tmp_path, trained)
    with refused("adapter-mismatch", "multiply lora_alpha by the square root of r"):
        checked(base, tmp_path, map_keys=map_keys)
    edit_config(tmp_path, use_rslora=False, lora_alpha=alpha * rank**0.5)
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)


@LOADERS
def test_square_experts_as_peft_0_18_saved_them(map_keys, tmp_path):
    base = tiny.tiny_model("qwen3-moe")  # Its gate_up_proj is 32 by 32.
    config = lora(target_modules=[], target_parameters=["experts.gate_up_proj"])
    trained = train(tmp_path, base, config)
    assert_same_logits(applied(base, tmp_path), trained, unlike=base)

    def as_before(tensors):
        """The same update, with inputs and outputs exchanged."""
        old = {}
        for key in [key for key in tensors if "lora_A" in key]:
            partner = key.replace("lora_A", "lora_B")
            a, b = tensors[key].view(4, 4, 32), tensors[partner].view(32, 4, 4)
            old |= {key: b.permute(2, 1, 0).flatten(0, 1), partner: a.permute(2, 1, 0).flatten(1)}
        return old

    edit_tensors(tmp_path, as_before)
    edit_config(tmp_path, peft_version="0.18.1")
    assert_peft_misreads(base, tmp_path, trained)
    with refused("adapter-mismatch", "peft 0.18.1 saved the LoRA of gate_up_proj transposed"):
        checked(base, tmp_path, map_keys=map_keys)


@pytest.mark.parametrize("architecture", ["qwen3.5", "qwen3.5-moe"])
def test_a_lora_on_every_linear_layer_and_so_on_the_vision_tower(architecture, tmp_path):
    whole, text = published_qwen(architecture), tiny.tiny_model(architecture)
    text.model.load_state_dict(whole.model.language_model.state_dict())
    text.lm_head.load_state_dict(whole.lm_head.state_dict())
    trained = train(tmp_path, whole, lora(target_modules="all-linear"))
    assert any("visual" in name and "lora_A" in name for name, _ in trained.named_parameters())
    assert checked(text, tmp_path) == []
    assert_same_logits(applied(text, tmp_path), trained, unlike=text)
    edit_tensors(tmp_path, lambda tensors: {k: v for k, v in tensors.items() if "visual" in k})
    with refused("adapter-mismatch"):
        checked(text, tmp_path)


def test_adalora_with_layers_pruned_to_rank_0(tmp_path):
    base, ids = tiny.tiny_model(), torch.arange(3, 20)[None]
    schedule = {"init_r": 4, "target_r": 1, "tinit": 1, "tfinal": 1, "deltaT": 1, "total_step": 6}
    config = peft.AdaLoraConfig(target_modules="all-linear", task_type="CAUSAL_LM", **schedule)
    trained = peft.get_peft_model(copy.deepcopy(base), config)
    optimizer = torch.optim.Adam([p for p in trained.parameters() if p.requires_grad], lr=0.05)
    for step in range(6):
        trained(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        trained.base_model.update_and_allocate(step)
        optimizer.zero_grad()
    trained.eval().save_pretrained(tmp_path / "ada")
    assert not all(map(any, trained.peft_config["default"].rank_pattern.values()))
    assert checked(base, tmp_path / "ada") == checked(base, tmp_path / "ada", map_keys=False) == []
    assert_same_logits(applied(base, tmp_path / "ada"), trained, unlike=base)
    second = train(tmp_path / "second", trained.merge_and_unload(), lora())
    assert_same_logits(applied(base, tmp_path / "ada", tmp_path / "second"), second)


def test_an_alpha_of_0_is_named_as_the_cause_of_equal_scores(llama, tmp_path):
    trained = train(tmp_path / "lora", llama[1], lora(lora_alpha=0))
    assert_same_logits(trained, llama[1])
    study = "--model", llama[0], "--adapter", tmp_path / "lora", "--only", "cheese_pairs"
    findings = msmab_json("run", *study, "--limit", 2, "--output", tmp_path / "out")["findings"]
    assert reported(findings, "adapter-doubtful: lora_alpha is 0")
    assert not any("cache" in str(item["fix"]) for item in findings)
