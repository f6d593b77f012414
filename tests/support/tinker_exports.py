"""Adapters as Tinker exports them, each with a model whose weights were merged by hand.

This shares no code with the product, and does not use peft.
"""

import copy
import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from support import tiny_models as tiny

RANK, ALPHA = 2, 6
_LINEAR = ("_proj", "in_proj_z")
_ROLES = {"w1": "gate_proj", "w2": "down_proj", "w3": "up_proj"}


def published_qwen(architecture="qwen3.5", vocab_size=1024, tied=False):
    """A tiny Qwen3.5 in the multimodal class, as the real ones are published."""
    text = tiny.tiny_model(architecture, vocab_size, tie_word_embeddings=tied).config.to_dict()
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    kind = transformers.Qwen3_5MoeConfig if "moe" in architecture else transformers.Qwen3_5Config
    config = kind(
        text_config=text, vision_config=vision | {"out_hidden_size": 32}, tie_word_embeddings=tied
    )
    return transformers.AutoModelForImageTextToText.from_config(config).eval()


def save_export(folder, model, *, converted=False, seed=0, parts=("attn", "mlp", "unembed")):
    """Saves a random export for the model, and returns a copy of the model with it merged in."""
    torch.manual_seed(seed)
    merged = copy.deepcopy(model).requires_grad_(False)
    is_tied = merged.lm_head.weight is merged.get_input_embeddings().weight
    merged.lm_head.weight = torch.nn.Parameter(merged.lm_head.weight.clone(), requires_grad=False)
    loras = {}
    for name, weight in _trained_weights(merged, parts):
        # The experts share whichever factor faces the residual stream.
        experts = weight.shape[:-2]
        shared = (1,) * len(experts)
        a = 0.1 * torch.randn(*(experts if name.endswith("w2") else shared), RANK, weight.shape[-1])
        b = 0.1 * torch.randn(*(shared if name.endswith("w2") else experts), weight.shape[-2], RANK)
        weight += ALPHA / RANK * b @ a
        loras[name] = a, b
    settings = {"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA, "task_type": "CAUSAL_LM"}
    settings |= {"target_modules": "all-linear", "base_model_name_or_path": None}
    if converted:
        loras = dict(_converted(loras, hasattr(model.model, "language_model"), is_tied))
        settings["target_modules"] = sorted({name.rpartition(".")[2] for name in loras})
    tensors = {
        f"base_model.model.{name}.lora_{side}.weight": factor.clone()
        for name, pair in loras.items()
        for side, factor in zip("AB", pair, strict=True)
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    save_file(tensors, Path(folder, "adapter_model.safetensors"))
    Path(folder, "adapter_config.json").write_text(json.dumps(settings))
    return merged


def _trained_weights(model, parts):
    """Tinker's name for each matrix that it trains, and a view of it as (outputs, inputs)."""
    config = model.config.get_text_config()
    is_gpt_oss = config.model_type == "gpt_oss"
    if "unembed" in parts:
        yield "model.unembed_tokens", model.lm_head.weight
    for key, weight in model.named_parameters():
        name = key.replace("language_model.", "").removesuffix(".weight")
        block, _, leaf = name.rpartition(".")
        part = "mlp" if ".mlp" in name else "attn"
        if not name.startswith("model.layers.") or part not in parts:
            continue
        if leaf == "in_proj_qkv":
            keys = config.linear_num_key_heads * config.linear_key_head_dim
            yield f"{block}.in_proj_q", weight[:keys]
            yield f"{block}.in_proj_k", weight[keys : 2 * keys]
            yield f"{block}.in_proj_v", weight[2 * keys :]
        elif leaf == "gate_up_proj" and is_gpt_oss:
            yield f"{block}.w1", weight[:, :, 0::2].transpose(1, 2)
            yield f"{block}.w3", weight[:, :, 1::2].transpose(1, 2)
        elif leaf == "gate_up_proj":
            yield f"{block}.w1", weight[:, : config.moe_intermediate_size]
            yield f"{block}.w3", weight[:, config.moe_intermediate_size :]
        elif name.endswith(".experts.down_proj"):
            yield f"{block}.w2", weight.transpose(1, 2) if is_gpt_oss else weight
        elif leaf.endswith(_LINEAR) and ".experts." not in name:
            yield name.replace(".self_attn.", ".attn.") if is_gpt_oss else name, weight


def _converted(loras, is_multimodal, is_tied):
    """The names that tinker-cookbook's `build_lora_adapter` gives them."""
    for name, (a, b) in loras.items():
        if name == "model.unembed_tokens":
            name = "model.embed_tokens" if is_tied and is_multimodal else "lm_head"
        name = name.replace(".attn.", ".self_attn.")
        name = name.replace("model.", "model.language_model.") if is_multimodal else name
        block, _, leaf = name.rpartition(".")
        if leaf not in _ROLES:
            yield name, (a, b)
            continue
        for n in range(max(len(a), len(b))):
            yield f"{block}.{n}.{_ROLES[leaf]}", (a[n % len(a)], b[n % len(b)])
