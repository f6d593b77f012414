"""Loads a transformers model with checks, and checks one that the harness has loaded."""

from collections.abc import Mapping
from typing import Any

from transformers import BitsAndBytesConfig

from msm_ab_tools.harness.loaded_checks import (
    check_no_adapter,
    check_output_layer_not_replaced,
    check_precision,
    check_weight_keys,
    check_weight_keys_against_files,
)
from msm_ab_tools.scoring.adapters.shared_weights import correct_tie_word_embeddings_setting
from msm_ab_tools.scoring.engine import Scorer


def make_scorer(lm: Any) -> Scorer:
    # A batch size of 1 may be just the harness's default, so only a larger one limits our batches.
    cap = lm.batch_size if isinstance(lm.batch_size, int) and lm.batch_size > 1 else None
    return Scorer(lm.model, cap, lm.mixed_precision_dtype)


def check_loaded_model(lm: Any, arguments: Mapping[str, Any]) -> None:
    """Refuse a model that the harness has not loaded as its checkpoint has it.

    Args:
        lm: the harness's model, loaded from a name.
        arguments: its `model_args`. The harness forgets its dtype, and where its files are.
    """
    model, source = lm.model.get_base_model() if lm.peft else lm.model, lm.pretrained
    check_no_adapter(model, source)
    check_precision(model, source, arguments.get("dtype"))
    check_output_layer_not_replaced(model, source)
    check_weight_keys_against_files(
        model, lm.config, source, {**arguments, "revision": lm.revision}
    )


def load_strictly(auto_class: Any, config: Any, source: str, **arguments: Any) -> Any:
    """Call `auto_class.from_pretrained`, and refuse a model that differs from its checkpoint."""
    # The harness passes on load_in_4bit and other bitsandbytes arguments, which transformers
    # accepts only inside a BitsAndBytesConfig.
    names = [name for name in arguments if name.startswith(("load_in_", "bnb_"))]
    bnb = {name: arguments.pop(name) for name in names}
    if bnb.get("load_in_4bit") or bnb.get("load_in_8bit"):
        arguments["quantization_config"] = BitsAndBytesConfig(**bnb)
    model, info = auto_class.from_pretrained(source, output_loading_info=True, **arguments)
    check_no_adapter(model, source)
    check_weight_keys(info["missing_keys"], info["unexpected_keys"], config, source)
    check_precision(model, source, arguments.get("dtype"))
    correct_tie_word_embeddings_setting(model)
    return model
