"""Applying an adapter so that every saved tensor is used and the base model stays untouched."""

import copy
import re
import warnings
from collections.abc import Iterable
from typing import Any

import torch

from msm_ab_tools.findings import MsmAbError, cause, listing, refusal
from msm_ab_tools.scoring.adapter_files import Adapter

_ADAPTER_NAME = "default"
_MULTIMODAL_PART = "language_model."


def with_adapter(base: Any, adapter: Adapter, *, map_keys: bool = True) -> Any:
    """A model that shares the base's weights and has the adapter on top.

    `map_keys` fits an adapter trained on a multimodal class to its text-only class.
    """
    from peft import get_peft_model, set_peft_model_state_dict

    config, tensors = _read(adapter)
    multimodal_keys = any(_MULTIMODAL_PART in key for key in tensors)
    needs_mapping = multimodal_keys and not any(
        _MULTIMODAL_PART in name for name, _ in base.named_parameters()
    )
    if needs_mapping and map_keys:
        _rename_targets(config)
        renamed = {_text_only(key): tensor for key, tensor in tensors.items()}
        tensors = renamed if len(renamed) == len(tensors) else tensors
    fix = "Use --model msmab or `msmab run`, which map these keys." if needs_mapping else None

    def mismatch(message: str) -> MsmAbError:
        return refusal("adapter-mismatch", message, adapter.source, fix=None if map_keys else fix)

    if base.device.type == "meta":
        tensors = {key: tensor.to("meta") for key, tensor in tensors.items()}
    try:
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")  # we refuse what peft only warns about
            model = get_peft_model(_twin(base), config)
            _unshare(model, tensors)
            loaded = set_peft_model_state_dict(model, tensors)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise mismatch(f"it does not fit {type(base).__name__} ({cause(error)})") from error
    if unused := loaded.unexpected_keys:
        names = listing(sorted(key.replace(f".{_ADAPTER_NAME}.", ".") for key in unused))
        count = f"{len(unused)} of its {len(tensors)} tensors"
        raise mismatch(f"{count} match nothing in {type(base).__name__}: {names}")
    if unfilled := [key for key in loaded.missing_keys if _is_lora_weight(key)]:
        raise mismatch(f"its configuration asks for tensors that it lacks: {listing(unfilled)}")
    return model.eval()


def check_adapter(config: Any, adapter: Adapter, *, map_keys: bool, remote_code: bool) -> None:
    """Refuse an adapter that would not load whole. The model is built without weights."""
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(
            copy.deepcopy(config), trust_remote_code=remote_code
        )
    with_adapter(base, adapter, map_keys=map_keys)


def _read(adapter: Adapter) -> tuple[Any, dict[str, torch.Tensor]]:
    from peft import PeftConfig, load_peft_weights

    try:
        config = PeftConfig.from_pretrained(str(adapter.folder))
        tensors = dict(load_peft_weights(str(adapter.folder), device="cpu"))
    except Exception as error:
        raise refusal("adapter-unavailable", cause(error), adapter.source) from error
    if not tensors:
        raise refusal("adapter-mismatch", "the adapter holds no tensors", adapter.source)
    config.inference_mode = True
    return config, tensors


def _text_only(name: str) -> str:
    return name.replace(_MULTIMODAL_PART, "", 1)


def _rename_targets(config: Any) -> None:
    def rename(name: str) -> str:
        # A target may be a regular expression, with the dot escaped or left out.
        return re.sub(r"language_model(\\\.|\.(?![*+]))?", "", name)

    for field in ("target_modules", "exclude_modules", "modules_to_save", "target_parameters"):
        value = getattr(config, field, None)
        if value:
            renamed = rename(value) if isinstance(value, str) else type(value)(map(rename, value))
            setattr(config, field, renamed)
    for field in ("rank_pattern", "alpha_pattern"):
        if pattern := getattr(config, field, None):
            setattr(config, field, {rename(name): value for name, value in pattern.items()})


def _twin(model: Any) -> Any:
    """New modules around the same weights, so that peft's surgery never reaches the base."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    for parameter in model.parameters():
        is_plain = type(parameter) is torch.nn.Parameter
        twin = torch.nn.Parameter(parameter.data, requires_grad=False) if is_plain else parameter
        shared[id(parameter)] = twin
    for module in model.modules():
        # Sharding hooks and quantisation states hold weights too.
        for name in ("_hf_hook", "quant_state", "state"):
            if (holder := vars(module).get(name)) is not None:
                shared[id(holder)] = holder
    return copy.deepcopy(model, shared)


def _unshare(model: Any, saved: Iterable[str]) -> None:
    """Copy the base weights that the adapter overwrites, such as biases and embeddings."""
    names = {key.replace(".base_layer.", ".") for key in saved}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.replace(".base_layer.", ".") in names:
            tensor.data = tensor.data.clone()


def _is_lora_weight(key: str) -> bool:
    return "lora_" in key and _ADAPTER_NAME in key.split(".")
