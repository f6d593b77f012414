"""Fitting an adapter that was trained on a multimodal class to the text-only class."""

from collections.abc import Collection
from typing import Any

_PART = "language_model."
_PEFT_PREFIX = "base_model.model."


def needs_mapping(keys: Collection[str], base: Any) -> bool:
    in_base = any(_PART in name for name, _ in base.named_parameters())
    return not in_base and any(_PART in key for key in keys)


def text_only(name: str) -> str:
    return name.replace(_PART, "", 1)


def retarget(config: Any, keys: Collection[str], base: Any) -> None:
    """Rewrite the config's module names. Patterns are resolved against the names they were for."""
    from peft.tuners.tuners_utils import check_target_module_exists
    from peft.utils.other import get_pattern_key

    start = next(key for key in keys if _PART in key).removeprefix(_PEFT_PREFIX).partition(_PART)[0]
    trained_as = {
        name: name.replace(start, start + _PART, 1) if name.startswith(start) else name
        for name, _ in base.named_modules()
    }
    if any(
        isinstance(getattr(config, f, None), str) for f in ("target_modules", "exclude_modules")
    ):
        config.target_modules = {
            name for name, old in trained_as.items() if check_target_module_exists(config, old)
        }
        config.exclude_modules = config.layers_to_transform = config.layers_pattern = None
    for field in ("target_modules", "exclude_modules", "modules_to_save", "target_parameters"):
        if names := getattr(config, field, None):
            setattr(config, field, type(names)(map(text_only, names)))
    for field in ("rank_pattern", "alpha_pattern"):
        if patterns := getattr(config, field, None):
            matched = {name: get_pattern_key(patterns, old) for name, old in trained_as.items()}
            resolved = {name: patterns[key] for name, key in matched.items() if key in patterns}
            # Patterns for parameters match no module, and stay as they are.
            kept = {text_only(k): v for k, v in patterns.items() if k not in matched.values()}
            setattr(config, field, resolved | (kept if config.target_parameters else {}))
