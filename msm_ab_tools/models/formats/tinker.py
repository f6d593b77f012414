"""Tinker's LoRA exports: raw, or converted by tinker-cookbook's `build_lora_adapter`.

Both look like peft's files, but name layers that transformers' models fuse or call otherwise.
"""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch

from msm_ab_tools.core.findings import MsmAbError, join_first_few, refusal
from msm_ab_tools.models.formats.saved import (
    PREFIX,
    LowRankUpdate,
    SavedAdapter,
    refuse_empty_tensors,
    refuse_unused_tensors,
)

_SUPPORTED_MODEL_TYPES = (
    "gpt_oss",
    "llama",
    "qwen3",
    "qwen3_moe",
    "qwen3_5_text",
    "qwen3_5_moe_text",
)
_FACTOR = re.compile(r"(.+)\.lora_([AB])\.weight")
_TINKER_LAYER_NAME = re.compile(
    r"\.(unembed_tokens|embed_tokens|in_proj_[qkv]|experts\.w[123])\.lora_[AB]\."
)
_ONE_EXPERT = re.compile(r"(.+\.experts)\.(\d+)\.(gate_proj|up_proj|down_proj)")
_RENAMES = {
    r"^model\.language_model\.": "model.",
    # With tied embeddings, tinker-cookbook saves the output layer's LoRA under the embedding's
    # name.
    r"^model\.(un)?embed_tokens$": "lm_head",
    r"\.attn\.": ".self_attn.",
    r"\.experts\.w1$": ".experts.gate_proj",
    r"\.experts\.w2$": ".experts.down_proj",
    r"\.experts\.w3$": ".experts.up_proj",
}
# Tinker never sets these options of peft, so an adapter that does is no plain Tinker export. Each
# changes what a LoRA computes or which layers get it.
_OPTIONS_TINKER_NEVER_SETS = (
    "alora_invocation_tokens",
    "alpha_pattern",
    "exclude_modules",
    "fan_in_fan_out",
    "layer_replication",
    "layers_to_transform",
    "modules_to_save",
    "rank_pattern",
    "target_parameters",
    "use_dora",
    "use_rslora",
)

LoraFactors = tuple[torch.Tensor, torch.Tensor]


def is_export_that_peft_cannot_load(saved: SavedAdapter, model: Any) -> bool:
    """Return whether the adapter comes from Tinker and has a layout that peft cannot load.

    peft can load some exports that tinker-cookbook has converted, and for those this is False.
    """
    if any(_TINKER_LAYER_NAME.search(key) for key in saved.tensors):
        return True
    has_router = any(".mlp.gate." in key for key in saved.tensors)  # Tinker never trains a router.
    if (
        _get_model_type(model) not in _SUPPORTED_MODEL_TYPES
        or _list_features_beyond_plain_lora(saved)
        or has_router
    ):
        return False
    # peft replaces target_modules="all-linear" by a list of layers when it saves, so a config that
    # still says "all-linear" is taken to be Tinker's.
    targets = saved.settings.get("target_modules") or "all-linear"
    in_every_layer = isinstance(targets, list) and not any("." in name for name in targets)
    by_expert = any(_ONE_EXPERT.search(key) for key in saved.tensors)
    return targets == "all-linear" or (by_expert and in_every_layer)


def convert_to_low_rank_updates(saved: SavedAdapter, model: Any) -> list[LowRankUpdate]:
    """Return the LoRA updates that a Tinker export makes. Refuse it if a tensor would go unused."""
    if _get_model_type(model) not in _SUPPORTED_MODEL_TYPES:
        raise _make_unsupported_layout_error(
            saved, f"its layout for {_get_model_type(model)} models is not supported"
        )
    if extras := _list_features_beyond_plain_lora(saved):
        raise _make_unsupported_layout_error(
            saved, f"it has Tinker's layer names, and also {join_first_few(extras)}"
        )
    refuse_empty_tensors(saved)
    factors_by_layer, scale = _pair_lora_factors_by_layer(saved), _compute_lora_scale(saved)
    _stack_per_expert_loras(factors_by_layer, saved)
    modules = dict(model.named_modules())
    _refuse_lora_missing_from_some_layers(factors_by_layer, saved, modules)
    _fuse_qkv_loras(factors_by_layer, saved)
    placed = [
        update
        for name, (a, b) in factors_by_layer.items()
        for update in _map_update_to_expert_weights(
            LowRankUpdate(name, a, b, scale), modules, _get_model_type(model) == "gpt_oss"
        )
    ]
    refuse_unused_tensors(saved, [u.module for u in placed if u.module not in modules], model)
    return placed


def _get_model_type(model: Any) -> str:
    return str(model.config.get_text_config().model_type)


def _make_unsupported_layout_error(saved: SavedAdapter, problem: str) -> MsmAbError:
    return refusal(
        "adapter-mismatch",
        f"this is a Tinker export, and {problem}",
        saved.source,
        fix="Merge it with tinker-cookbook's build_hf_model, and give the result as --model.",
    )


def _list_features_beyond_plain_lora(saved: SavedAdapter) -> list[str]:
    settings = saved.settings
    extras = [
        name
        for name in _OPTIONS_TINKER_NEVER_SETS
        if settings.get(name) not in (None, False, [], {})
    ]
    if settings.get("peft_type", "LORA") != "LORA":
        extras.append("another peft_type")
    if settings.get("init_lora_weights") not in (None, True, False, "gaussian"):
        extras.append("init_lora_weights")
    return extras + [key for key in saved.tensors if not _FACTOR.fullmatch(key)]


def _compute_lora_scale(saved: SavedAdapter) -> float:
    alpha, rank = saved.settings.get("lora_alpha"), saved.settings.get("r")
    if not isinstance(alpha, int | float) or not isinstance(rank, int) or rank < 1:
        message = "adapter_config.json needs the numbers lora_alpha and r"
        raise refusal("adapter-unavailable", message, saved.source)
    if other := [k for k, t in saved.tensors.items() if ".lora_A." in k and t.shape[-2] != rank]:
        raise _make_unsupported_layout_error(
            saved,
            f"some ranks are not r = {rank}, so their scale is unknown: {join_first_few(other)}",
        )
    return alpha / rank


def _pair_lora_factors_by_layer(saved: SavedAdapter) -> dict[str, LoraFactors]:
    """Return each LoRA's factors A and B, by the name that transformers gives its layer."""
    factors: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in saved.tensors.items():
        name, factor, _ = key.removeprefix(PREFIX).rsplit(".", 2)
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        if factor in factors[name]:
            raise _make_unsupported_layout_error(saved, f"it holds two LoRAs for {name}")
        if tensor.ndim != (3 if name.split(".")[-2:-1] == ["experts"] else 2):
            raise _make_unsupported_layout_error(
                saved, f"{key} has the unknown shape {tuple(tensor.shape)}"
            )
        factors[name][factor] = tensor
    _refuse_missing_tensors([name for name, pair in factors.items() if len(pair) < 2], saved)
    return {name: (pair["lora_A"], pair["lora_B"]) for name, pair in factors.items()}


def _refuse_missing_tensors(names: list[str], saved: SavedAdapter) -> None:
    if names:
        message = f"it is incomplete: there are tensors that it lacks for {join_first_few(names)}"
        fix = "Download the adapter again, and use the base model that it was trained on."
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def _stack_per_expert_loras(factors_by_layer: dict[str, LoraFactors], saved: SavedAdapter) -> None:
    """Stack the per-expert LoRAs that tinker-cookbook writes into one tensor for all experts."""
    groups: dict[tuple[str, str], dict[int, LoraFactors]] = defaultdict(dict)
    for name in list(factors_by_layer):
        if match := _ONE_EXPERT.fullmatch(name):
            groups[match[1], match[3]][int(match[2])] = factors_by_layer.pop(name)
    for (experts, role), group in groups.items():
        absent = [n for n in range(len(group)) if n not in group]
        _refuse_missing_tensors([f"{experts}.{n}.{role}" for n in absent], saved)
        if f"{experts}.{role}" in factors_by_layer or len(group) == 1:
            raise _make_unsupported_layout_error(
                saved, f"{experts}.{role} does not have one LoRA for each expert"
            )
        a, b = zip(*(group[n] for n in sorted(group)), strict=True)
        factors_by_layer[f"{experts}.{role}"] = torch.stack(a), torch.stack(b)


def _refuse_lora_missing_from_some_layers(
    factors_by_layer: dict[str, LoraFactors], saved: SavedAdapter, modules: dict[str, Any]
) -> None:
    """Refuse an export in which a projection has a LoRA in some layers only.

    Tinker trains a projection in every layer or in none, so such a file is incomplete.
    """
    trained: dict[str, set[str]] = defaultdict(set)
    for name in factors_by_layer:
        block, _, projection = name.rpartition(".")
        trained[re.sub(r"\d+", "", block)].add(projection)
    expected = (
        f"{block}.{projection}"
        for block in modules
        if block
        for projection in sorted(trained[re.sub(r"\d+", "", block)])
    )
    # Missing LoRAs are reported only if every saved one fits a layer of the model. Otherwise the
    # caller reports those that do not fit, which is the clearer error.
    if all(name.rpartition(".")[0] in modules for name in factors_by_layer):
        _refuse_missing_tensors([name for name in expected if name not in factors_by_layer], saved)


def _fuse_qkv_loras(factors_by_layer: dict[str, LoraFactors], saved: SavedAdapter) -> None:
    """Join the q, k and v LoRAs into one, by stacking the As and making B block-diagonal."""
    for stem in sorted(
        {name[:-1] for name in factors_by_layer if re.search(r"\.in_proj_[qkv]$", name)}
    ):
        _refuse_missing_tensors(
            [stem + part for part in "qkv" if stem + part not in factors_by_layer], saved
        )
        if stem + "qkv" in factors_by_layer:
            raise _make_unsupported_layout_error(saved, f"it holds two LoRAs for {stem}qkv")
        a, b = zip(*(factors_by_layer.pop(stem + part) for part in "qkv"), strict=True)
        factors_by_layer[stem + "qkv"] = torch.cat(a), torch.block_diag(*b)  # type: ignore[no-untyped-call]


def _map_update_to_expert_weights(
    update: LowRankUpdate, modules: dict[str, Any], is_gpt_oss: bool
) -> list[LowRankUpdate]:
    """Match a LoRA for a mixture-of-experts layer to the way this model stores its experts.

    They may be separate modules or fused tensors. Any other LoRA is returned unchanged.
    """
    if update.a.ndim == 2:
        return [update]
    experts, _, role = update.module.rpartition(".")
    # Some models with remote code, and some quantised ones, have a separate module for each expert,
    # so the LoRA is split into one for each.
    if isinstance(separate := modules.get(experts), torch.nn.ModuleList):
        a, b = (factor.expand(len(separate), -1, -1) for factor in (update.a, update.b))
        return [
            LowRankUpdate(f"{experts}.{n}.{role}", a[n], b[n], update.scale) for n in range(len(a))
        ]
    update = replace(update, module=experts, parameter=role, transposed=is_gpt_oss)
    if role not in ("gate_proj", "up_proj"):
        return [update]
    # In the fused weight, gpt-oss interleaves the gate and up outputs. Qwen has all gate outputs
    # first.
    width = update.b.shape[1]
    gate, up = ((0, None, 2), (1, None, 2)) if is_gpt_oss else ((0, -width, 1), (width, None, 1))
    return [replace(update, parameter="gate_up_proj", outputs=gate if role == "gate_proj" else up)]
