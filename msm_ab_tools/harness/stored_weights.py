"""Reads the tensors in the local files of a loaded checkpoint, without downloading anything."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from msm_ab_tools.models.weight_files import WEIGHT_FILES, list_shards, read_tensors
from msm_ab_tools.scoring.device_and_dtype import copy_config_without_quantization


def read_checkpoint_tensors(
    source: str, arguments: Mapping[str, Any], device: str = "cpu"
) -> dict[str, Any]:
    """Read a checkpoint's tensors by key. Raise FileNotFoundError for a format such as GGUF."""
    where = ("revision", "subfolder", "cache_dir")
    place = {name: str(arguments[name]) for name in where if arguments.get(name)}
    is_usual = not any(arguments.get(name) for name in ("gguf_file", "variant"))
    for name in WEIGHT_FILES if is_usual else ():
        try:
            path = Path(cached_file(source, name, local_files_only=True, **place))
        except OSError:
            continue
        return read_tensors(list_shards(path), device)
    raise FileNotFoundError(f"no {WEIGHT_FILES[0]} or its like")


def find_missing_and_unused_weights(
    model: Any, checkpoint_tensors: dict[str, Any]
) -> tuple[set[str], set[str]]:
    """Return the weights that the checkpoint lacks, and those in it that the model does not use.

    The names cannot be compared directly, because transformers renames and merges weights as it
    loads. So the load is repeated on the meta device, which holds no data, to get its report.
    """
    with silencing_transformers_log():
        _, info = type(model).from_pretrained(
            None,
            config=copy_config_without_quantization(model.config),
            state_dict=checkpoint_tensors,
            device_map="meta",
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    return set(info["missing_keys"]), set(info["unexpected_keys"])


def get_tensors_by_checkpoint_key(model: Any) -> dict[str, torch.Tensor]:
    """Return a model's tensors under the keys that they had before peft wrapped their layers."""
    wrappers = ("base_layer", "original_module", "token_adapter")
    return {
        ".".join(part for part in key.split(".") if part not in wrappers): tensor
        for key, tensor in model.state_dict(keep_vars=True).items()
        if isinstance(tensor, torch.Tensor)
    }


@contextmanager
def silencing_transformers_log() -> Iterator[None]:
    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
