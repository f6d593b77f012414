"""Builds a tiny random model with a real one's class, layers, head size and kernels.

It is narrow but keeps every layer, since only every fourth, or only the last, may be special.
"""

import copy
import math
from typing import Any

import torch
from transformers import PreTrainedModel

from msm_ab_tools.scoring.device_and_dtype import copy_config_without_quantization

VOCABULARY = 128
_WINDOW = 6
_MOST_WEIGHTS = 120_000_000
_DECAY_RATE = 0.02
_GATE_NOISE = 0.1

_VOCABULARY_SIZES = ("vocab_size", "vocab_size_per_layer_input", "unpadded_vocab_size")
_GROUP_COUNTS = (
    "linear_num_key_heads",
    "n_group",
    "n_groups",
    "num_expert_group",
    "swa_num_key_value_heads",
    "topk_group",
)
# The tiny model has at most two heads or experts in each of these settings. Every token then goes
# to both experts, so that rounding cannot change which expert is chosen.
_HEAD_AND_EXPERT_COUNTS = (
    "index_n_heads",
    "linear_num_heads",
    "linear_num_value_heads",
    "moe_k",
    "moe_num_experts",
    "moe_topk",
    "n_routed_experts",
    "num_attention_heads_per_layer",
    "num_experts",
    "num_experts_per_tok",
    "num_experts_per_token",
    "num_local_experts",
    "o_groups",
    "swa_num_attention_heads",
    "top_k_experts",
)
_WIDTHS = (
    "decoder_ffn_dim",
    "dff",
    "dim_ff",
    "expert_ffn_hidden_size",
    "ffn_dim",
    "ffn_hidden_size",
    "hidden_size_per_layer_input",
    "kv_lora_rank",
    "lru_width",
    "n_inner",
    "o_lora_rank",
    "q_lora_rank",
)
_UPPER_BOUNDS = {
    "pad_token_id": 0,
    **dict.fromkeys(_VOCABULARY_SIZES, VOCABULARY),
    **dict.fromkeys(_GROUP_COUNTS, 1),
    **dict.fromkeys(_HEAD_AND_EXPERT_COUNTS, 2),
    **dict.fromkeys(_WIDTHS, 64),
}


def get_transformers_model(model: Any) -> Any:
    """Return the transformers model inside any wrappers from peft or torch.compile."""
    return next(module for module in model.modules() if isinstance(module, PreTrainedModel))


def make_tiny_config(config: Any, longest_prompt: int) -> Any:
    """Return a shrunken copy of the config.

    A sliding window that is shorter than the longest prompt is cut to a few tokens, so that short
    test prompts exceed it too.
    """
    small = copy_config_without_quantization(config)
    text = small.get_text_config()
    towers = [getattr(small, name, None) for name in small.sub_configs]
    for part in (text, *(tower for tower in towers if tower and tower is not text)):
        _shrink_config_sizes(part)
    if 0 < (getattr(text, "sliding_window", None) or 0) < longest_prompt:
        text.sliding_window = _WINDOW
    for part in (small, text, *filter(None, towers)):
        part.name_or_path, part.tie_word_embeddings = "", False
    return small


def build_tiny_model(model_class: Any, config: Any, dtype: torch.dtype) -> Any:
    """Build the model on the CPU, with weights that let every earlier token affect the result."""
    config = copy.deepcopy(config)
    config.dtype = config.get_text_config().dtype = dtype
    with torch.device("meta"):
        size = sum(parameter.numel() for parameter in model_class(config).parameters())
    if size > _MOST_WEIGHTS:
        raise ValueError(f"it still has {size:,} weights")
    torch.default_generator.manual_seed(0)  # torch.manual_seed would reseed the GPUs too.
    with torch.device("cpu"):
        model = model_class(config)
    for name, parameter in model.named_parameters():
        if name.endswith("A_log"):
            # `A_log` sets how fast a recurrent layer forgets. It is lowered, since a new layer
            # forgets within a token or two, which would hide a bug that loses its state.
            parameter.data.fill_(math.log(_DECAY_RATE))
        elif parameter.ndim > 1:
            parameter.data.normal_(std=parameter.shape[-1] ** -0.5)
        else:
            # Noise is added, because a gate that starts at zero would switch its layer off.
            parameter.data += _GATE_NOISE * torch.randn_like(parameter)
    # The embeddings are made large, or all positions would look alike after a few layers.
    model.get_input_embeddings().weight.data.normal_()
    return model.to(dtype).eval()


def copy_hub_kernel_settings(tiny: Any, base: Any) -> None:
    """Give the tiny model the real one's Hub kernels. It must already be on its device."""
    if getattr(base, "use_kernels", False):
        tiny.kernel_config = getattr(base, "kernel_config", None)
        tiny.use_kernels = True


def _shrink_config_sizes(config: Any) -> None:
    for name in ("decoder_attention_heads", "num_attention_heads", "num_heads"):
        if (heads := getattr(config, name, 0)) > 2 and hasattr(config, "hidden_size"):
            _shrink_to_two_attention_heads(config, name, heads)
            break
    for name, value in list(vars(config).items()):
        limit = 64 if "intermediate_size" in name else _UPPER_BOUNDS.get(name)
        if limit is not None and isinstance(value, int):
            setattr(config, name, min(value, limit))
        elif limit is not None and isinstance(value, list):
            setattr(config, name, [min(each, limit) for each in value])


def _shrink_to_two_attention_heads(config: Any, name: str, heads: int) -> None:
    """Keep two attention heads of the original width, since kernels are chosen by that width."""
    if shared := getattr(config, "num_key_value_heads", None):
        config.num_key_value_heads = 2 if shared == heads else 1
    config.hidden_size = 2 * (vars(config).get("head_dim") or config.hidden_size // heads)
    setattr(config, name, 2)
    # Mamba 2 requires num_heads * head_dim to equal expand * hidden_size.
    if name == "num_heads":
        config.hidden_size //= getattr(config, "expand", 1)
    if hasattr(config, "mamba_d_head") and not getattr(config, "mamba_d_ssm", None):
        config.mamba_n_heads = config.mamba_expand * config.hidden_size // config.mamba_d_head
