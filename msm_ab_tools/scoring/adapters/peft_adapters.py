"""Loads an adapter with peft, onto a model from `shallow_copy`, and uses every tensor."""

import copy
import dataclasses
from typing import Any

import torch

from msm_ab_tools.core.findings import cause, listing, refusal
from msm_ab_tools.models.formats.saved import SavedAdapter, Update, refuse_unused
from msm_ab_tools.scoring.adapters.multimodal import target_modules
from msm_ab_tools.scoring.adapters.shared_weights import unshare, unshare_and_untie

_NAME = "default"
_TOKEN_ROWS = ".trainable_tokens_delta"
_INITS_THAT_KEEP_THE_BASE = ("gaussian", "eva", "orthogonal")
# These change the base's weights at random, from data or by quantising, and do not save how.
_UNREPEATABLE_INITS = ("pissa_niter", "corda", "astra", "loftq", "lora_ga")


def config_of(saved: SavedAdapter) -> Any:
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
        message = f"peft cannot read adapter_config.json ({cause(error)})"
        raise refusal("adapter-unavailable", message, saved.source) from error
    config.inference_mode = True
    return config


def only_adds(config: Any) -> bool:
    """Whether the adapter adds to its layers' outputs without regard to their weights."""
    variants = [f.name for f in dataclasses.fields(config) if f.metadata.get("is_lora_variant")]
    is_variant = any(getattr(config, name, None) for name in ("use_dora", *variants))
    return config.peft_type == "LORA" and not is_variant and not _init_changes_base(config)


def load(base: Any, config: Any, saved: SavedAdapter, *, weightless: bool) -> Any:
    """Return `base` as a PeftModel that holds the adapter."""
    from peft import get_peft_model, set_peft_model_state_dict

    device = "meta" if weightless else "cpu"
    tensors = {key: tensor.to(device) for key, tensor in saved.tensors.items()}
    if _init_changes_base(config) and weightless:
        config.init_lora_weights = True
    elif _init_changes_base(config):  # PiSSA and OLoRA subtract their initial values from it.
        for name in target_modules(config, base, {name: name for name, _ in base.named_modules()}):
            unshare(base.get_submodule(name).weight, name)
    model = get_peft_model(base, config)
    targets = _unshare_targets(model, saved)
    loaded = set_peft_model_state_dict(model, tensors)

    unused = {key.replace(f".{_NAME}.", ".") for key in loaded.unexpected_keys}
    if config.is_prompt_learning:
        unused.discard("prompt_embeddings")  # peft loads this tensor separately.
    refuse_unused(saved, [key for key in unused if not _is_repeat(key, saved, unused)], base)
    if unfilled := [k for k in loaded.missing_keys if "lora_" in k and _belongs_to_adapter(k)]:
        message = f"its configuration asks for tensors that it lacks: {listing(unfilled)}"
        raise refusal("adapter-mismatch", message, saved.source)
    _refuse_lost_biases(config, loaded.missing_keys, saved)
    if not weightless:
        refuse_offloaded(targets, saved)
        _write_token_rows(model)
    return model


def refuse_offloaded(weights: list[torch.Tensor], saved: SavedAdapter) -> None:
    # Loading into an offloaded layer does nothing, and raises nothing.
    if any(weight.is_meta for weight in weights):
        message = "it changes layers that are offloaded to the CPU or the disk"
        fix = "Give the model more GPU memory, or merge the adapter into it."
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def unwrap(model: Any, source: str, *, weightless: bool) -> tuple[Any, list[Update]]:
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
        is_lora = isinstance(layer, LoraLayer) and not getattr(layer, "lora_variant", None)
        if is_linear and is_lora and not config.lora_bias:
            a, b = (factor[_NAME].weight.data for factor in (layer.lora_A, layer.lora_B))
            updates.append(Update(name, a, b, layer.scaling[_NAME]))
            base.set_submodule(name, below)
        else:
            for parameter, _ in list(below.named_parameters(recurse=False)):
                unshare_and_untie(below, parameter, name)
    # A model without weights cannot be merged, and need not be, since merging changes no shape.
    return (model.unload() if weightless else model.merge_and_unload()), updates


def _init_changes_base(config: Any) -> bool:
    init = getattr(config, "init_lora_weights", None)
    return isinstance(init, str) and init.lower() not in ("", *_INITS_THAT_KEEP_THE_BASE)


def _unshare_targets(model: Any, saved: SavedAdapter) -> list[torch.Tensor]:
    """Return the tensors that loading will write, and unshare the base's, such as its biases."""
    names = {key.replace(".base_layer.", ".") for key in saved.tensors}
    targets = []
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.replace(".base_layer.", ".") in names:
            unshare(tensor, name)
        elif not _belongs_to_adapter(name):
            continue
        targets.append(tensor)
    return targets


def _refuse_lost_biases(config: Any, missing: list[str], saved: SavedAdapter) -> None:
    """Refuse an adapter that lacks its trained biases, since peft would silently do without."""
    trained = str(getattr(config, "bias", "none"))
    lost = [key for key in missing if key.endswith(".base_layer.bias")]
    if lost and trained.endswith(("all", "_only")):
        message = f"it was trained with bias={trained}, and lacks those biases: {listing(lost)}"
        fix = (
            "peft 0.18 to 0.20 drops them under bias=lora_only: save the trained model with a "
            'newer peft. To score it without them, set "bias": "none" in adapter_config.json.'
        )
        raise refusal("adapter-mismatch", message, saved.source, fix=fix)


def _write_token_rows(model: Any) -> None:
    """Merge trainable tokens into a copy of their layer once. peft would do so in every pass."""
    from peft.tuners.trainable_tokens import TrainableTokensLayer

    for name, layer in model.named_modules():
        if isinstance(layer, TrainableTokensLayer):
            unshare_and_untie(layer.get_base_layer(), "weight", name)
            layer.merge()


def _is_repeat(key: str, saved: SavedAdapter, unused: set[str]) -> bool:
    """When it saves the embedding layers too, peft writes their trained values under two keys."""
    if key not in saved.tensors:
        return False
    other_keys = {key.replace(".modules_to_save.", ".")}
    if key.endswith(_TOKEN_ROWS):
        other_keys = {other for other in saved.tensors if other.endswith(_TOKEN_ROWS)}
    used = other_keys & (saved.tensors.keys() - unused)
    return any(torch.equal(saved.tensors[key], saved.tensors[other]) for other in used)


def _belongs_to_adapter(key: str) -> bool:
    return _NAME in key.split(".")
