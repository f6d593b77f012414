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


def without_class_marks(key: str) -> str:
    """Remove `language_model.` and `_orig_mod.` from a tensor's key."""
    return _text_only(key).replace(_COMPILED, "")


def without_compile_marks(saved: SavedAdapter) -> SavedAdapter:
    def plain(value: Any) -> Any:
        if isinstance(value, str):
            return value.replace(_COMPILED, "").replace(_COMPILED.replace(".", r"\."), "")
        if isinstance(value, dict):
            return {plain(key): item for key, item in value.items()}
        return list(map(plain, value)) if isinstance(value, list) else value

    settings = {
        name: plain(value) if name in (*_NAME_LISTS, *_PATTERNS) else value
        for name, value in saved.settings.items()
    }
    return _renamed(replace(saved, settings=settings), plain)


def renamed_to_fit(config: Any, saved: SavedAdapter, model: Any) -> SavedAdapter:
    """Rename the adapter's keys to match the model. `config` is rewritten in place to match."""
    names = [name for name, _ in model.named_modules()]
    in_model = any(_TEXT_MODEL in name for name in names)
    in_adapter = next(
        (key.removeprefix(PREFIX) for key in saved.tensors if _TEXT_MODEL in key), None
    )
    if in_adapter and not in_model:
        start = in_adapter.partition(_TEXT_MODEL)[0]
        _retarget(config, model, {name: _nested(name, start) for name in names}, _text_only)
        # The text model's class has no vision tower, whose LoRAs could not change a score.
        tensors = {k: v for k, v in saved.tensors.items() if not re.search(OTHER_MEDIA, k)}
        return _renamed(replace(saved, tensors=tensors), _text_only)
    is_text_only = any(key.startswith(f"{PREFIX}model.layers.") for key in saved.tensors)
    if is_text_only and not in_adapter and f"model.{_TEXT_MODEL}layers" in names:
        text = [name for name in names if _TEXT_MODEL in name or not name.startswith("model.")]
        trained_as = {name: _text_only(name) for name in text}
        _retarget(config, model, trained_as, lambda name: _nested(name, "model."))
        return _renamed(saved, lambda key: _nested(key, f"{PREFIX}model."))
    return saved


def target_modules(config: Any, model: Any, trained_as: dict[str, str]) -> set[str]:
    """Return the modules that the peft config targets, matching the names they had in training."""
    from peft.tuners.tuners_utils import check_target_module_exists
    from transformers.pytorch_utils import Conv1D

    if config.target_modules != "all-linear":
        return {name for name, old in trained_as.items() if check_target_module_exists(config, old)}
    output = model.get_output_embeddings()
    layers = {name: model.get_submodule(name) for name in trained_as}
    kinds = (torch.nn.Linear, Conv1D)
    return {n for n, layer in layers.items() if isinstance(layer, kinds) and layer is not output}


def _text_only(name: str) -> str:
    return name.replace(_TEXT_MODEL, "", 1)


def _nested(name: str, start: str) -> str:
    return name.replace(start, start + _TEXT_MODEL, 1) if name.startswith(start) else name


def _renamed(saved: SavedAdapter, rename: Callable[[str], str]) -> SavedAdapter:
    tensors = {rename(key): tensor for key, tensor in saved.tensors.items()}
    # If two keys would get the same name, none is renamed. Loading then refuses them as unused.
    return replace(saved, tensors=tensors) if len(tensors) == len(saved.tensors) else saved


def _retarget(
    config: Any, model: Any, trained_as: dict[str, str], rename: Callable[[str], str]
) -> None:
    """Rename the modules in a peft config. Its patterns are matched against the training names."""
    from peft.utils.other import get_pattern_key

    # If the model has more modules than in training, targets are listed in full, because a short
    # name such as q_proj would also match in the vision tower.
    has_more = len(trained_as) < len(list(model.named_modules()))
    has_pattern = any(isinstance(getattr(config, field, None), str) for field in _NAME_LISTS[:2])
    for field in _NAME_LISTS:
        if not (names := getattr(config, field, None)):
            continue
        if field == "target_modules" and (has_more or has_pattern):
            config.target_modules = target_modules(config, model, trained_as)
            config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
        elif field == "modules_to_save" and has_more:
            endings = tuple(f".{name}" for name in names)
            config.modules_to_save = [n for n, o in trained_as.items() if f".{o}".endswith(endings)]
        else:
            setattr(config, field, type(names)(map(rename, names)))
    for field in _PATTERNS:
        if patterns := getattr(config, field, None):
            matched = {name: get_pattern_key(patterns, old) for name, old in trained_as.items()}
            resolved = {name: patterns[key] for name, key in matched.items() if key in patterns}
            # Patterns that name parameters match no module, so they are kept as patterns.
            kept = {rename(k): v for k, v in patterns.items() if k not in matched.values()}
            setattr(config, field, resolved | (kept if config.target_parameters else {}))
