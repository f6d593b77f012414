"""Checks that a loaded model has its checkpoint's weights, in the requested precision."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import torch
from lm_eval.models.utils_hf import get_dtype

from msm_ab_tools.core.findings import (
    finding,
    format_findings,
    join_first_few,
    refusal,
    summarise_error,
)
from msm_ab_tools.harness.stored_weights import (
    find_missing_and_unused_weights,
    get_tensors_by_checkpoint_key,
    read_checkpoint_tensors,
)
from msm_ab_tools.models.formats.saved import OTHER_MEDIA
from msm_ab_tools.scoring.adapters.shared_weights import is_unquantised_weight
from msm_ab_tools.scoring.device_and_dtype import describe_quantization, format_dtype

logger = logging.getLogger("lm_eval.msm_ab")

_NO_PART_OF_THE_SCORE = re.compile(
    OTHER_MEDIA
    # Weights with these names belong to heads for multi-token prediction or for a reward. They do
    # not affect next-token probabilities, so it is harmless if they are not loaded.
    + r"|(^|\.)(mtp|medusa|v_head)"
    # Older checkpoints store attention masks and rotary frequencies under these names. transformers
    # now computes them itself, so it is harmless if they are not loaded.
    r"|rotary|inv_freq|causal_mask|masked_bias|\.(attn|attention)\.bias$|_extra_state$"
)
_FIXES_FOR_UNUSED = {
    "lora_": "A merge was left unfinished. Save what peft's merge_and_unload() returns, or give "
    "the base as --model and the adapter as --adapter.",
    "scale": "The weights are quantised. Restore the quantization_config in config.json.",
}


def refuse_unrequested_adapter(model: Any, source: str) -> None:
    """Refuse a model to which transformers has applied an adapter that nobody asked for.

    It does so if it finds an adapter_config.json, even above the model's subfolder.
    """
    if getattr(model, "_hf_peft_config_loaded", False):
        message = "transformers found an adapter_config.json here, and applied that adapter"
        fix = "Give the model in a folder of its own, with no adapter_* files in or above it."
        raise refusal("model-invalid", message, source, fix=fix)


def check_precision(model: Any, source: str, requested_dtype: object) -> None:
    """Refuse a model that was not loaded in the requested dtype.

    Only the input embedding is tested, since other layers may be quantised, or in float32 by
    design.
    """
    wanted = get_dtype(requested_dtype)
    if not isinstance(wanted, torch.dtype):
        return
    if quantizer := getattr(model, "hf_quantizer", None):
        wanted = quantizer.update_dtype(wanted)  # A quantiser may force another dtype.
    weight = next(filter(is_unquantised_weight, model.get_input_embeddings().parameters()), None)
    if weight is not None and weight.dtype != wanted:
        loaded = format_dtype(weight.dtype)
        message = f"{format_dtype(wanted)} was asked for, and it was loaded in {loaded}"
        fix = "Upgrade transformers, use `--model msmab`, or ask for the precision auto."
        raise refusal("model-invalid", message, source, fix=fix)


def check_output_layer_not_replaced(model: Any, source: str) -> None:
    """Refuse a model whose own output layer the harness has replaced by the input embedding.

    This happens if config.json sets `tie_word_embeddings` although the checkpoint has separate
    weights for the two layers. transformers keeps them apart and leaves them out of
    `all_tied_weights_keys`, but the harness then calls `tie_weights()`.
    """
    for output, embedding in model.get_expanded_tied_weights_keys().items():
        if output not in model.all_tied_weights_keys:
            message = f"the checkpoint has its own {output}, which was replaced by {embedding}"
            fix = "Set tie_word_embeddings to false in config.json, or use `--model msmab`."
            raise refusal("model-invalid", message, source, fix=fix)


def refuse_missing_or_unused_weights(
    missing: Collection[str], unexpected: Collection[str], config: Any, source: str
) -> None:
    """Refuse a checkpoint that lacks weights, or has unused ones that would change the scores.

    transformers fills missing weights at random and drops unexpected ones, and only warns.
    """
    # Unused weights are reported before missing ones, because an unfinished LoRA merge causes both,
    # and only the unused weights' names reveal it.
    if unused := sorted(key for key in unexpected if _is_weight_needed_for_scoring(key, config)):
        message = f"the model has no place for {join_first_few(unused)}, which would be ignored"
        fixes = (fix for mark, fix in _FIXES_FOR_UNUSED.items() if mark in " ".join(unused))
        fix = next(fixes, "Use the config.json that was saved with these weights.")
        raise refusal("model-invalid", message, source, fix=fix)
    if missing:
        message = f"the checkpoint lacks {join_first_few(sorted(missing))}, which would be random"
        raise refusal("model-invalid", message, source, fix="Save or merge the model again.")


def _is_weight_needed_for_scoring(weight_name: str, config: Any) -> bool:
    if describe_quantization(config) and not weight_name.endswith(".weight"):
        return False  # A quantiser decides which of its scales and indices it needs.
    text = config.get_text_config()
    # DeepSeek and GLM checkpoints have extra layers for multi-token prediction, numbered after the
    # last ordinary layer. They do not affect next-token probabilities, so they may go unused.
    if count := getattr(text, "num_nextn_predict_layers", None):
        first = text.num_hidden_layers
        if any(f"layers.{index}." in weight_name for index in range(first, first + count)):
            return False
    return not _NO_PART_OF_THE_SCORE.search(weight_name)


def check_files_for_missing_or_unused_weights(
    model: Any, config: Any, source: str, arguments: Mapping[str, Any]
) -> None:
    """Check a model that the harness loaded for missing or unused weights, by reading its files.

    `config` is the config as read from the checkpoint, before loading could change it.
    """
    try:
        missing, unexpected = find_missing_and_unused_weights(
            model, read_checkpoint_tensors(source, arguments, "meta")
        )
    except Exception as error:  # Remote code and quantisers can raise any kind of exception.
        message = (
            "its files could not be checked for missing or unused weights "
            f"({summarise_error(error)})"
        )
        fix = "Use `--model msmab`, which sees the model load."
        logger.warning(
            "%s",
            format_findings([finding("not-checked", message, source, fix=fix, severity="warning")]),
        )
        return
    # A weight counts as missing only if transformers did not mark it as loaded. A quantised model's
    # matrices are exempt, because its files store them under other keys.
    unread = {
        key
        for key, tensor in get_tensors_by_checkpoint_key(model).items()
        if not getattr(tensor, "_is_hf_initialized", False)
        and not (describe_quantization(config) and tensor.ndim > 1)
    }
    refuse_missing_or_unused_weights(missing & unread, unexpected, config, source)
