"""Runs a 16-bit checkpoint in float32 at half the memory, by storing its matrices in 16 bits."""

import copy
from collections.abc import Mapping
from typing import Any

import torch

from msm_ab_tools.harness.stored_weights import read_checkpoint_tensors, silencing_transformers_log
from msm_ab_tools.scoring.widening import wrap_16_bit_matrix_as_float32

# A model is rebuilt in float32 from its files only if it was loaded with no arguments but these.
# Any other argument might quantise, move or change the weights, or read them from other files.
_ARGUMENTS_OF_A_PLAIN_LOAD = {
    "pretrained",
    "revision",
    "subfolder",
    "cache_dir",
    "token",
    "trust_remote_code",
    "attn_implementation",
    "gpus",
    "offload_folder",
}


def can_rebuild_in_float32(arguments: Mapping[str, Any]) -> bool:
    """Return True if these loading arguments leave the weights exactly as the files have them."""
    return all(name in _ARGUMENTS_OF_A_PLAIN_LOAD for name, value in arguments.items() if value)


def rebuild_in_float32(model: Any, arguments: Mapping[str, Any]) -> Any:
    """Rebuild a model in float32 from its files, or return None if its code does not allow that.

    Casting the loaded model would not be exact. Loading it in 16 bits has rounded its computed
    buffers, and any tensor that the files hold in float32.
    """
    if model.dtype == torch.float32:
        return model
    try:
        stored = read_checkpoint_tensors(arguments["pretrained"], arguments)
        with silencing_transformers_log(), torch.no_grad():
            wide = type(model).from_pretrained(
                None,
                config=copy.deepcopy(model.config),
                state_dict={
                    key: wrap_16_bit_matrix_as_float32(tensor) for key, tensor in stored.items()
                },
                dtype=torch.float32,
                attn_implementation=arguments.get("attn_implementation"),
                use_kernels=False,
            )
            wide(input_ids=torch.tensor([[0, 1]]))
    except Exception:  # Some models, such as RWKV, write to their weights as they run.
        return None
    wide.generation_config = model.generation_config
    wide.name_or_path = wide.config.name_or_path = model.name_or_path
    return wide
