"""Renames an adapter's keys between the multimodal, text-only and compiled forms of one model.

A multimodal class keeps its text model under `language_model.`, and torch.compile keeps whatever
it wraps under `_orig_mod.`.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from msm_ab_tools.models.formats.saved import OTHER_MEDIA, PREFIX, SavedAdapter

_TEXT_MODEL = "language_model."
_COMPILED = "_orig_mod."
_NAME_LISTS = ("target_modules", "exclude_modules", "modules_to_save", "target_parameters")
_PATTERNS = ("rank_pattern", "alpha_pattern")


def strip_multimodal_and_compile_prefixes(key: str) -> str:
    """Remove `language_model.` and `_orig_mod.` from a tensor's key."""
    return _strip_language_model_prefix(key).replace(_COMPILED, "")


def strip_torch_compile_prefixes(saved: SavedAdapter) -> SavedAdapter:
    def strip_compile_prefix(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace(_COMPILED, "").replace(_COMPILED.replace(".", r"\."), "")
        if isinstance(value, dict):
            return {strip_compile_prefix(key): item for key, item in value.items()}
        return list(map(strip_compile_prefix, value)) if isinstance(value, list) else value

    settings = {
        name: strip_compile_prefix(value) if name in (*_NAME_LISTS, *_PATTERNS) else value
        for name, value in saved.settings.items()
    }
    return _rename_tensor_keys(replace(saved, settings=settings), strip_compile_prefix)


def rename_keys_to_match_model(config: Any, saved: SavedAdapter, model: Any) -> SavedAdapter:
    """Rename the adapter's keys to match the model. `config` is rewritten in place to match."""
    names = [name for name, _ in model.named_modules()]
    in_model = any(_TEXT_MODEL in name for name in names)
    in_adapter = next(
        (key.removeprefix(PREFIX) for key in saved.tensors if _TEXT_MODEL in key), None
    )
    if in_adapter and not in_model:
        start = in_adapter.partition(_TEXT_MODEL)[0]
        _rename_modules_in_config(
            config,
            model,
            {name: _insert_language_model_prefix(name, start) for name in names},
            _strip_language_model_prefix,
        )
        # The model was loaded as text-only, so the LoRAs of image and audio modules are dropped.
        # They could not change a text prompt's score.
        tensors = {k: v for k, v in saved.tensors.items() if not re.search(OTHER_MEDIA, k)}
        return _rename_tensor_keys(replace(saved, tensors=tensors), _strip_language_model_prefix)
    is_text_only = any(key.startswith(f"{PREFIX}model.layers.") for key in saved.tensors)
    if is_text_only and not in_adapter and f"model.{_TEXT_MODEL}layers" in names:
        text = [name for name in names if _TEXT_MODEL in name or not name.startswith("model.")]
        names_in_training = {name: _strip_language_model_prefix(name) for name in text}
        _rename_modules_in_config(
            config,
            model,
            names_in_training,
            lambda name: _insert_language_model_prefix(name, "model."),
        )
        return _rename_tensor_keys(
            saved, lambda key: _insert_language_model_prefix(key, f"{PREFIX}model.")
        )
    return saved


def resolve_target_modules(config: Any, model: Any, names_in_training: dict[str, str]) -> set[str]:
    """Return the names of the model's modules that the peft config puts the adapter on.

    `names_in_training` maps each module's name to the name that it had when the adapter was
    trained.
    """
    from peft.tuners.tuners_utils import check_target_module_exists
    from transformers.pytorch_utils import Conv1D

    if config.target_modules != "all-linear":
        return {
            name
            for name, old in names_in_training.items()
            if check_target_module_exists(config, old)
        }
    output = model.get_output_embeddings()
    layers = {name: model.get_submodule(name) for name in names_in_training}
    kinds = (torch.nn.Linear, Conv1D)
    return {n for n, layer in layers.items() if isinstance(layer, kinds) and layer is not output}


def _strip_language_model_prefix(name: str) -> str:
    return name.replace(_TEXT_MODEL, "", 1)


def _insert_language_model_prefix(name: str, start: str) -> str:
    return name.replace(start, start + _TEXT_MODEL, 1) if name.startswith(start) else name


def _rename_tensor_keys(saved: SavedAdapter, rename: Callable[[str], str]) -> SavedAdapter:
    tensors = {rename(key): tensor for key, tensor in saved.tensors.items()}
    # If two tensors would get the same key, the adapter is left as it was. Loading then refuses it,
    # because its tensors match no layer.
    return replace(saved, tensors=tensors) if len(tensors) == len(saved.tensors) else saved


def _rename_modules_in_config(
    config: Any, model: Any, names_in_training: dict[str, str], rename: Callable[[str], str]
) -> None:
    """Rewrite the module names in a peft config, so that they name this model's modules.

    `names_in_training` maps each module's name to the name that it had when the adapter was
    trained.
    """
    from peft.utils.other import get_pattern_key

    # If an adapter trained on text alone goes onto a multimodal model, its target modules are
    # listed by full name. A short name such as q_proj would also match in the vision encoder.
    has_more = len(names_in_training) < len(list(model.named_modules()))
    has_pattern = any(isinstance(getattr(config, field, None), str) for field in _NAME_LISTS[:2])
    for field in _NAME_LISTS:
        if not (names := getattr(config, field, None)):
            continue
        if field == "target_modules" and (has_more or has_pattern):
            config.target_modules = resolve_target_modules(config, model, names_in_training)
            config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
        elif field == "modules_to_save" and has_more:
            endings = tuple(f".{name}" for name in names)
            config.modules_to_save = [
                n for n, o in names_in_training.items() if f".{o}".endswith(endings)
            ]
        else:
            setattr(config, field, type(names)(map(rename, names)))
    for field in _PATTERNS:
        if patterns := getattr(config, field, None):
            matched = {
                name: get_pattern_key(patterns, old) for name, old in names_in_training.items()
            }
            resolved = {name: patterns[key] for name, key in matched.items() if key in patterns}
            # A key of rank_pattern or alpha_pattern that matches no module may name a parameter,
            # such as fused expert weights, so it is renamed and kept.
            kept = {rename(k): v for k, v in patterns.items() if k not in matched.values()}
            setattr(config, field, resolved | (kept if config.target_parameters else {}))
