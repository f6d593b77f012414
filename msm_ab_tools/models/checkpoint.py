"""Checks a checkpoint's weight files and settings before it is loaded.

Every command and loader calls `check_checkpoint`. What only the loaded weights can show is in
`harness/loaded_checks.py`.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import MsmAbError, refusal
from msm_ab_tools.core.replacing import temporarily_replace
from msm_ab_tools.models.adapter import ADAPTER_CONFIG
from msm_ab_tools.models.hashed_model import identify_base_model
from msm_ab_tools.models.hub import HubFolder, has_file
from msm_ab_tools.models.loading import load_config, read_saved_config
from msm_ab_tools.models.source import LOAD_GGUF_BY_NAME, HubAccess, ModelSource
from msm_ab_tools.models.spec import ModelSpec
from msm_ab_tools.models.weight_files import (
    KEEP_ONE,
    WEIGHT_FILES,
    list_shards,
    refuse_conflicting_weight_files,
)

_ROTARY_SETTINGS = ("rope_parameters", "rope_scaling", "rope_theta", "partial_rotary_factor")
# This matches transformers' warning about rotary settings that it does not know. It excludes alpha
# and long_mscale, which the HunYuan and PhiMoE models do use despite the warning.
_IGNORED_KEYS = re.compile(r"Unrecognized keys(?!.*'(alpha|long_mscale)')")


def check_checkpoint(spec: ModelSpec) -> Any:
    """Return the model's config. Refuse files that transformers would silently load wrongly."""
    source, access = spec.source, spec.arguments.access
    check_is_whole_model(source, access, spec.arguments.gguf_file)
    try:
        config = load_config(source, spec.arguments)
    except MsmAbError:
        identify_base_model(spec)  # This raises a clearer error if the model is missing.
        raise
    check_rotary_settings(read_saved_config(source, spec.arguments), config, str(source))
    if source.folder:
        chosen = getattr(config, "transformers_weights", WEIGHT_FILES[0])
        refuse_conflicting_weight_files(source.folder, (chosen, *WEIGHT_FILES), "model-invalid")
    else:
        _refuse_both_single_and_sharded_weights_on_hub(source, access)
    _refuse_unmerged_adapter(spec)
    return config


def check_is_whole_model(
    source: ModelSource, access: HubAccess, gguf_file: str | None = None
) -> None:
    """Refuse a model folder that holds an adapter, or only GGUF weights with no `gguf_file` given.

    transformers would apply any adapter in the folder unchecked, even to weights that already have
    it merged in.
    """
    weights = (name for name in WEIGHT_FILES if has_file(source, name, access))
    gguf = min(source.folder.glob("*.gguf"), default=None) if source.folder else None
    if has_file(source, ADAPTER_CONFIG, access):
        message = f"it holds an adapter ({ADAPTER_CONFIG}) and no model's weights"
        fix = (
            "To score the adapter, give its base as --model and this folder as --adapter "
            "(pretrained= and peft= in lm_eval)."
        )
        if name := next(weights, None):
            message = f"it holds both a whole model ({name}) and an adapter ({ADAPTER_CONFIG})"
            fix += " To score the weights as they are, move the adapter_* files out of the folder."
        raise refusal("model-invalid", message, str(source), fix=fix)
    if gguf and not gguf_file and not any(weights):
        message = f"its weights are a GGUF file, {gguf.name}"
        raise refusal("model-unavailable", message, str(source), fix=LOAD_GGUF_BY_NAME)


def _refuse_unmerged_adapter(spec: ModelSpec) -> None:
    """Refuse a model with an adapter in a subfolder, since only the base would be scored.

    verl's merger saves this layout, with the subfolder lora_adapter. A Trainer's checkpoint-*
    subfolders are allowed, and so is a model whose subfolder the user gives as an adapter.
    """
    source, access = spec.source, spec.arguments.access
    if any(Path(adapter.path).is_relative_to(source.path) for adapter in spec.adapters):
        return
    # Listing a Hub repository could be slow, so there only the subfolder lora_adapter is checked.
    names = [path.name for path in source.folder.iterdir()] if source.folder else ["lora_adapter"]
    for name in names:
        is_checkpoint = name.startswith("checkpoint-")
        if not is_checkpoint and has_file(source, f"{name}/{ADAPTER_CONFIG}", access):
            message = f"its subfolder {name} holds an adapter, which would be left out"
            fix = (
                "If these weights are its base, give the subfolder as --adapter (peft= in "
                "lm_eval). To score the weights as they are, give a folder without it."
            )
            raise refusal("model-invalid", message, str(source), fix=fix)


def _refuse_both_single_and_sharded_weights_on_hub(source: ModelSource, access: HubAccess) -> None:
    """Refuse a Hub repository that holds both a single weight file and shards.

    One of them may be left from an older upload, and comparing them would take a second download.
    """
    single, index = WEIGHT_FILES[:2]
    if has_file(source, single, access) and has_file(source, index, access):
        folder = HubFolder(source, access, index, "model-unavailable").path
        shard = min(list_shards(folder / index)).name
        if shard != single and has_file(source, shard, access):
            message = f"it holds both {single} and {shard}, and only the first would be loaded"
            raise refusal("model-invalid", message, str(source), fix=KEEP_ONE)


def check_rotary_settings(saved: Mapping[str, Any], config: Any, source: str) -> None:
    """Refuse a rotary embedding setting that is in config.json but not in the loaded config.

    `saved` is the file's raw contents. It can state these settings in two ways, and transformers
    silently keeps only one.
    """
    from transformers.modeling_rope_utils import logger

    text = config.get_text_config()
    in_force = list(_list_numeric_rotary_settings(vars(text)))
    stated = (
        *_list_numeric_rotary_settings(saved),
        *_list_numeric_rotary_settings(saved.get("text_config") or {}),
    )
    problems = [f"{name} is {value}" for name, value in stated if (name, value) not in in_force]
    if type(text).__module__.startswith("transformers."):  # Remote code has keys of its own.
        warnings: list[str] = []
        with temporarily_replace(logger, "warning", warnings.append):
            text.validate_rope()
        problems += filter(_IGNORED_KEYS.match, warnings)
    if problems:
        message = f"config.json has a setting that transformers ignores: {problems[0]}"
        fix = (
            "State each rotary setting once, in the text model's rope_parameters, with its "
            "rope_type and rope_theta. Remove rope_scaling, and any key that has no effect."
        )
        raise refusal("model-invalid", message, source, fix=fix)


def _list_numeric_rotary_settings(
    settings: Mapping[str, Any], include_every_key: bool = False
) -> Iterator[tuple[str, Any]]:
    """Yield each numeric rotary setting's name and value.

    Text such as rope_type is left out, since transformers renames some types on purpose.
    """
    for name in settings if include_every_key else _ROTARY_SETTINGS:
        value = settings.get(name)
        if isinstance(value, Mapping):
            yield from _list_numeric_rotary_settings(value, include_every_key=True)
        elif isinstance(value, int | float):
            yield name, value
