"""Applying an adapter so that every saved tensor is used and the base model stays untouched."""

import copy
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from msm_ab_tools.findings import Finding, MsmAbError, cause, listing, refusal
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.scoring import multimodal

_ADAPTER_NAME = "default"
_VISION_PARTS = (".visual.", ".vision_", ".multi_modal_projector.")


def with_adapters(base: Any, adapters: Sequence[Adapter]) -> Any:
    (adapter,) = adapters
    return _with_adapter(base, adapter)


def _with_adapter(
    base: Any, adapter: Adapter, *, map_keys: bool = True, weightless: bool = False
) -> Any:
    """A model that shares the base's weights and has the adapter on top.

    `map_keys` fits an adapter trained on a multimodal class to its text-only class.
    """
    from peft import get_peft_model, set_peft_model_state_dict

    config, tensors = _read(adapter)
    needs_mapping = multimodal.needs_mapping(tensors, base)

    def mismatch(message: str, fix: str | None = None) -> MsmAbError:
        if needs_mapping and not map_keys:
            fix = "Use --model msmab or `msmab run`, which map keys that hold language_model."
        return refusal("adapter-mismatch", message, adapter.source, fix=fix)

    if weightless:
        tensors = {key: tensor.to("meta") for key, tensor in tensors.items()}
    try:
        if needs_mapping and map_keys:
            multimodal.retarget(config, tensors, base)
            renamed = {multimodal.text_only(key): tensor for key, tensor in tensors.items()}
            tensors = renamed if len(renamed) == len(tensors) else tensors
        with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
            warnings.simplefilter("ignore")  # we refuse what peft only warns about
            model = get_peft_model(_twin(base), config)
            targets = _claim_targets(model, tensors)
            loaded = set_peft_model_state_dict(model, tensors)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise mismatch(f"it does not fit {type(base).__name__} ({cause(error)})") from error

    if unused := sorted(key.replace(f".{_ADAPTER_NAME}.", ".") for key in loaded.unexpected_keys):
        count = f"{len(unused)} of its {len(tensors)} tensors"
        only_vision = all(any(part in key for part in _VISION_PARTS) for key in unused)
        fix = (
            "Text never reaches the vision tower: remove these tensors from a copy of the adapter."
        )
        message = f"{count} match nothing in {type(base).__name__}: {listing(unused)}"
        raise mismatch(message, fix if only_vision else None)
    if unfilled := [key for key in loaded.missing_keys if "lora_" in key and _is_adapters(key)]:
        raise mismatch(f"its configuration asks for tensors that it lacks: {listing(unfilled)}")
    if not weightless and any(tensor.is_meta for tensor in targets):
        # Loading into an offloaded layer does nothing, and raises nothing.
        message = "it changes layers that are offloaded to the CPU or the disk"
        raise mismatch(message, "Give the model more GPU memory, or merge the adapter into it.")
    return model.eval()


def check_adapters(
    config: Any,
    adapters: Sequence[Adapter],
    *,
    base_source: str,
    trust_remote_code: bool = False,
    map_keys: bool = True,
) -> list[Finding]:
    """Refuse an adapter that would not load whole. The model is built without weights."""
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(
            copy.deepcopy(config), trust_remote_code=trust_remote_code
        )
    for adapter in adapters:
        _with_adapter(base, adapter, map_keys=map_keys, weightless=True)
    return []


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


def _claim_targets(model: Any, saved: Iterable[str]) -> list[torch.Tensor]:
    """The tensors that loading will write. Those of the base, such as biases, are copied first."""
    names = {key.replace(".base_layer.", ".") for key in saved}
    targets = []
    for name, tensor in model.state_dict(keep_vars=True).items():
        if name.replace(".base_layer.", ".") in names:
            tensor.data = tensor.data.clone()
        elif not _is_adapters(name):
            continue
        targets.append(tensor)
    return targets


def _is_adapters(key: str) -> bool:
    return _ADAPTER_NAME in key.split(".")
