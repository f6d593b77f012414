"""Reads and checks an adapter's settings and tensors, in peft's file layout."""

import re
from dataclasses import dataclass
from typing import Any

import torch

from msm_ab_tools.core.findings import join_first_few, refusal, summarise_error
from msm_ab_tools.models.adapter import ADAPTER_CONFIG, Adapter

PREFIX = "base_model.model."
OTHER_MEDIA = r"visual|vision|image|audio|multi_?modal|mm_projector"
"""This pattern matches the names of image and audio modules, which a text prompt never uses."""
# These settings are accepted although peft does not know them. Older peft, ms-swift and Unsloth
# write them, and they matter only during training.
_INERT_SETTINGS = {
    "merge_weights",
    "loraplus_lr_ratio",
    "lorap_lr_ratio",
    "lorap_emb_lr",
    "lora_dtype",
    "unsloth_training_method",
    "unsloth_load_in_4bit",
}
_WRAPPER_MARKS = {
    r"(^|\.)module\.": "data parallelism or DeepSpeed",
    r"_fsdp_wrapped_module\.": "FSDP",
    r"_checkpoint_wrapped_module\.": "activation checkpointing",
    r"(base_model\.model\.){2}": "a second call of get_peft_model",
    r"(?<=\.lora_[AB])\.\w+(?=\.weight)": "state_dict(), which keeps the adapter's name",
}


@dataclass(frozen=True)
class SavedAdapter:
    """An adapter in memory: its source, its adapter_config.json, and its tensors by key."""

    source: str
    settings: dict[str, Any]
    tensors: dict[str, torch.Tensor]


@dataclass(frozen=True)
class LowRankUpdate:
    """`scale * b @ a`, added to some of the outputs of one weight of a model.

    Attributes:
        module: The name of the module that holds the weight.
        a: Of shape (rank, inputs). For experts, (experts or 1, rank, inputs).
        b: Of shape (outputs, rank). For experts, (experts or 1, outputs, rank).
        parameter: The weight's name in the module.
        outputs: Which outputs, where the weight fuses several projections.
        transposed: Whether the weight is stored with its inputs first.
    """

    module: str
    a: torch.Tensor
    b: torch.Tensor
    scale: float
    parameter: str = "weight"
    outputs: tuple[int | None, int | None, int] = (None, None, 1)
    transposed: bool = False

    def get_changed_part_of_weight(self, weight: torch.Tensor) -> torch.Tensor:
        """Return a view of the part of `weight` that this update changes, as (outputs, inputs)."""
        return (weight.mT if self.transposed else weight)[..., slice(*self.outputs), :]


def read_saved_adapter(adapter: Adapter) -> SavedAdapter:
    from peft import load_peft_weights

    settings = adapter.read_settings()
    _refuse_unknown_settings(settings, adapter.source)
    try:
        tensors = dict(load_peft_weights(str(adapter.folder), device="cpu"))
    except Exception as error:
        raise refusal("adapter-unavailable", summarise_error(error), adapter.source) from error
    if not tensors:
        raise refusal("adapter-mismatch", "the adapter holds no tensors", adapter.source)
    return SavedAdapter(adapter.source, settings, tensors)


def _refuse_unknown_settings(settings: dict[str, Any], source: str) -> None:
    """Refuse settings that the installed peft would silently ignore.

    Settings that are off are allowed, since a newer peft writes all of its options.
    """
    from peft import PEFT_TYPE_TO_CONFIG_MAPPING, LoraConfig

    config_class = PEFT_TYPE_TO_CONFIG_MAPPING.get(str(settings.get("peft_type")), LoraConfig)
    known = config_class.__dataclass_fields__.keys() | _INERT_SETTINGS
    if unknown := [name for name, value in settings.items() if value and name not in known]:
        message = f"{ADAPTER_CONFIG} sets {join_first_few(unknown)}, which peft would ignore"
        fix = (
            "Upgrade peft, or merge the adapter with the tool that saved it. If a setting changes "
            "nothing that the adapter computes, remove it from the file."
        )
        raise refusal("adapter-mismatch", message, source, fix=fix)


def refuse_empty_tensors(saved: SavedAdapter) -> None:
    """Refuse tensors of shape (0,), which DeepSpeed ZeRO-3 saves when it has not gathered them.

    AdaLoRA's layers of rank 0 have two axes, so they pass.
    """
    if empty := sorted(key for key, tensor in saved.tensors.items() if tensor.shape == (0,)):
        message = (
            f"{len(empty)} of its {len(saved.tensors)} tensors are empty: {join_first_few(empty)}"
        )
        raise refusal(
            "adapter-damaged",
            message,
            saved.source,
            fix="DeepSpeed ZeRO-3 does this when it saves without gathering. Save again with "
            "stage3_gather_16bit_weights_on_model_save, or recover them with zero_to_fp32.py.",
        )


def refuse_keys_with_wrapper_prefixes(saved: SavedAdapter) -> None:
    """Refuse an adapter whose keys hold the name of a training wrapper, such as FSDP's."""
    for mark, wrapper in _WRAPPER_MARKS.items():
        if found := next(filter(None, (re.search(mark, key) for key in saved.tensors)), None):
            message = f"the part {found[0].strip('.')!r} of {found.string} comes from {wrapper}"
            raise refusal("adapter-damaged", message, saved.source)


def refuse_unused_tensors(saved: SavedAdapter, unused: list[str], model: Any) -> None:
    if not unused:
        return
    refuse_keys_with_wrapper_prefixes(saved)
    count = f"{len(unused)} of its {len(saved.tensors)} tensors"
    message = f"{count} match nothing in {type(model).__name__}: {join_first_few(sorted(unused))}"
    raise refusal("adapter-mismatch", message, saved.source)
