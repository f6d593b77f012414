"""Loads an adapter with peft onto a copy of the model, and refuses it if any tensor goes unused."""

import copy
import dataclasses
import re
from typing import Any

import torch

from msm_ab_tools.core.findings import join_first_few, refusal, summarise_error
from msm_ab_tools.models.formats.saved import LowRankUpdate, SavedAdapter, refuse_unused_tensors
from msm_ab_tools.scoring.adapters.multimodal import resolve_target_modules
from msm_ab_tools.scoring.adapters.shared_weights import (
    give_weight_own_memory,
    replace_weight_with_untied_copy,
)

_NAME = "default"
_TOKEN_ROWS = ".trainable_tokens_delta"
_INITS_THAT_KEEP_THE_BASE = ("gaussian", "eva", "orthogonal")
# These LoRA initialisations change the base model's weights in a way that cannot be repeated: at
# random, from data, or by quantising.
_UNREPEATABLE_INITS = ("pissa_niter", "corda", "astra", "loftq", "lora_ga")
_GATE_OF_ONE_EXPERT = re.compile(r"\.experts\.\d+\.(gate_proj|w1)\.")


def make_peft_config(saved: SavedAdapter) -> Any:
    from peft import PeftConfig

    if (init := str(saved.settings.get("init_lora_weights"))).startswith(_UNREPEATABLE_INITS):
        message = f"init_lora_weights={init} changed the base's weights in a way that is not saved"
        raise refusal(
            "adapter-mismatch",
            message,
            saved.source,
            fix="Save it as an ordinary LoRA with peft's "
            "path_initial_model_for_weight_conversion, or give the merged model as --model.",
        )
    try:
        config = PeftConfig.from_peft_type(**copy.deepcopy(saved.settings))
    except Exception as error:
        message = f"peft cannot read adapter_config.json ({summarise_error(error)})"
        raise refusal("adapter-unavailable", message, saved.source) from error
    config.inference_mode = True
    return config


def is_purely_additive_lora(config: Any) -> bool:
    """Return whether the adapter only adds to its layers' outputs, never reading their weights."""
    fields = dataclasses.fields(config)
    is_variant = any(f.metadata.get("is_lora_variant") and getattr(config, f.name) for f in fields)
    return (
        config.peft_type == "LORA"
        and not is_variant
        and not _lora_init_changes_base_weights(config)
    )


def load_as_peft_model(base: Any, config: Any, saved: SavedAdapter, *, weightless: bool) -> Any:
    """Return `base` as a PeftModel that holds the adapter."""
    from peft import get_peft_model, set_peft_model_state_dict

    device = "meta" if weightless else "cpu"
    tensors = {key: tensor.to(device) for key, tensor in saved.tensors.items()}
    if _lora_init_changes_base_weights(config) and weightless:
        config.init_lora_weights = True
    elif _lora_init_changes_base_weights(
        config
    ):  # PiSSA and OLoRA subtract from the base's weights.
        for name in resolve_target_modules(
            config, base, {name: name for name, _ in base.named_modules()}
        ):
            give_weight_own_memory(base.get_submodule(name).weight, name)
    if weightless and config.peft_type == "ADALORA" and config.rank_pattern:
        # AdaLoRA saves a boolean mask of the ranks that it kept, which cannot index a tensor on the
        # meta device. Only shapes matter here, so an index list of equal count is used.
        config.rank_pattern = {name: [1] * sum(kept) for name, kept in config.rank_pattern.items()}
    model = get_peft_model(base, config)
    _refuse_expert_loras_that_peft_misreads(model, saved)
    targets = _unshare_tensors_that_adapter_overwrites(model, saved)
    loaded = set_peft_model_state_dict(model, tensors)

    unused = {key.replace(f".{_NAME}.", ".") for key in loaded.unexpected_keys}
    if config.is_prompt_learning:
        unused.discard("prompt_embeddings")  # peft loads this tensor separately.
    refuse_unused_tensors(
        saved,
        [key for key in unused if not _is_duplicate_of_loaded_tensor(key, saved, unused)],
        base,
    )
    if unfilled := [k for k in loaded.missing_keys if "lora_" in k and _belongs_to_adapter(k)]:
        message = f"its configuration asks for tensors that it lacks: {join_first_few(unfilled)}"
        raise refusal("adapter-mismatch", message, saved.source)
    _refuse_missing_trained_biases(config, loaded.missing_keys, saved)
    if not weightless:
        refuse_offloaded_weights(targets, saved)
        _merge_trainable_tokens(model)
    return model


def refuse_offloaded_weights(weights: list[torch.Tensor], saved: SavedAdapter) -> None:
    # torch silently ignores values that are loaded into an offloaded layer.
    if any(weight.is_meta for weight in weights):
        message = "it changes layers that are offloaded to the CPU or the disk"
        fix = "Give the model more GPU memory, or merge the adapter into it."
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def split_into_model_and_lora_updates(
    model: Any, source: str, *, weightless: bool
) -> tuple[Any, list[LowRankUpdate]]:
    """Split a PeftModel into a plain model and its ordinary LoRAs. Other parts are merged in."""
    from peft.tuners.lora import LoraLayer
    from peft.tuners.tuners_utils import BaseTunerLayer

    config, base = model.peft_config[_NAME], model.get_base_model()
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        message = "it acts on the prompt, so it cannot be merged and must come last in a stack"
        raise refusal(
            "adapter-mismatch", message, source, fix="Put it last in the stack, or score it alone."
        )
    updates = []
    for name, layer in list(base.named_modules()):
        if not isinstance(layer, BaseTunerLayer):
            continue
        below = layer.get_base_layer()
        is_linear = isinstance(below, torch.nn.Linear) and not hasattr(layer, "parameter_name")
        is_lora = config.peft_type == "LORA" and not getattr(layer, "lora_variant", None)
        if is_linear and is_lora and isinstance(layer, LoraLayer) and not config.lora_bias:
            a, b = (factor[_NAME].weight.data for factor in (layer.lora_A, layer.lora_B))
            updates.append(LowRankUpdate(name, a, b, layer.scaling[_NAME]))
            base.set_submodule(name, below)
        else:
            for parameter, _ in list(below.named_parameters(recurse=False)):
                replace_weight_with_untied_copy(below, parameter, name)
    # When only shapes are checked, the model has no weights to merge into. Removing peft's layers
    # is then enough, since merging changes no shape.
    return (model.unload() if weightless else model.merge_and_unload()), updates


def _lora_init_changes_base_weights(config: Any) -> bool:
    init = getattr(config, "init_lora_weights", None)
    return isinstance(init, str) and init.lower() not in ("", *_INITS_THAT_KEEP_THE_BASE)


def _refuse_expert_loras_that_peft_misreads(model: Any, saved: SavedAdapter) -> None:
    """Refuse a LoRA for mixture-of-experts layers that peft would silently load wrongly.

    peft gives a per-expert rsLoRA the wrong scale, and some older versions saved LoRAs transposed.
    """
    from peft.tuners.lora import ParamWrapper

    fused = [m for m in model.modules() if isinstance(m, ParamWrapper) and m.num_experts > 1]
    settings = saved.settings
    # peft fuses each expert's gate_proj and up_proj LoRAs by doubling rank and alpha. That keeps
    # the usual scale, alpha / rank, but changes rsLoRA's, alpha / sqrt(rank).
    if fused and settings.get("use_rslora") and any(map(_GATE_OF_ONE_EXPERT.search, saved.tensors)):
        message = "it has an rsLoRA for each expert, whose scale peft changes as it fuses them"
        fix = (
            "In adapter_config.json, set use_rslora to false and multiply lora_alpha by the square "
            "root of r. That is the same adapter."
        )
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)
    # Before 0.19.1, peft saved the LoRAs of fused experts transposed. Loading one fails anyway
    # unless the weight is square, so only square weights are checked.
    version = str(settings.get("peft_version") or "0.17")
    for layer in fused if settings.get("target_parameters") else ():
        # Where expert weights have the shape (inputs, outputs), as in gpt-oss, only peft 0.19.0
        # saved their LoRAs transposed.
        is_inputs_first = getattr(layer.get_base_layer(), "is_transposed", False)
        affected = "0.19.0" if is_inputs_first else ("0.17", "0.18", "0.19.0")
        if layer.in_features == layer.out_features and version.startswith(affected):
            message = f"peft {version} saved the LoRA of {layer.parameter_name} transposed"
            fix = "Merge it with the peft that saved it, and give the result as --model."
            raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def _unshare_tensors_that_adapter_overwrites(model: Any, saved: SavedAdapter) -> list[torch.Tensor]:
    """Return the tensors that loading the adapter will overwrite.

    Those that are shared with the base model, such as biases, first get memory of their own.
    """
    names = {key.replace(".base_layer.", ".") for key in saved.tensors}
    targets = []
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.replace(".base_layer.", ".") in names:
            give_weight_own_memory(tensor, name)
        elif not _belongs_to_adapter(name):
            continue
        targets.append(tensor)
    return targets


def _refuse_missing_trained_biases(config: Any, missing: list[str], saved: SavedAdapter) -> None:
    """Refuse an adapter that lacks its trained biases, since peft would silently do without."""
    trained = str(getattr(config, "bias", "none"))
    lost = [key for key in missing if key.endswith(".base_layer.bias")]
    if lost and trained.endswith(("all", "_only")):
        message = (
            f"it was trained with bias={trained}, and lacks those biases: {join_first_few(lost)}"
        )
        fix = (
            "peft 0.18 to 0.20 drops them under bias=lora_only: save the trained model with a "
            'newer peft. To score it without them, set "bias": "none" in adapter_config.json.'
        )
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def _merge_trainable_tokens(model: Any) -> None:
    """Write the embedding rows that peft's trainable tokens learnt into a copy of their layer.

    This is done once, since peft would otherwise merge them in every forward pass.
    """
    from peft.tuners.trainable_tokens import TrainableTokensLayer

    for name, layer in model.named_modules():
        if isinstance(layer, TrainableTokensLayer):
            replace_weight_with_untied_copy(layer.get_base_layer(), "weight", name)
            layer.merge()


def _is_duplicate_of_loaded_tensor(key: str, saved: SavedAdapter, unused: set[str]) -> bool:
    """Return whether an unused tensor equals one that was loaded under another key.

    peft saves trained embedding values twice when it also saves the embedding layers.
    """
    if key not in saved.tensors:
        return False
    other_keys = {key.replace(".modules_to_save.", ".")}
    if key.endswith(_TOKEN_ROWS):
        other_keys = {other for other in saved.tensors if other.endswith(_TOKEN_ROWS)}
    used = other_keys & (saved.tensors.keys() - unused)
    return any(torch.equal(saved.tensors[key], saved.tensors[other]) for other in used)


def _belongs_to_adapter(key: str) -> bool:
    return _NAME in key.split(".")
