"""Loads a transformers model with checks, and checks one that the harness has loaded."""

from collections.abc import Mapping
from typing import Any

from transformers import BitsAndBytesConfig

from msm_ab_tools.harness.loaded_checks import (
    check_files_for_missing_or_unused_weights,
    check_output_layer_not_replaced,
    check_precision,
    refuse_missing_or_unused_weights,
    refuse_unrequested_adapter,
)
from msm_ab_tools.scoring.adapters.shared_weights import correct_tie_word_embeddings_setting
from msm_ab_tools.scoring.engine import Scorer


def make_scorer(lm: Any) -> Scorer:
    # A batch size of 1 may be just the harness's default, so only a larger one limits our batches.
    cap = lm.batch_size if isinstance(lm.batch_size, int) and lm.batch_size > 1 else None
    return Scorer(lm.model, cap, lm.mixed_precision_dtype)


def check_loaded_model(lm: Any, arguments: Mapping[str, Any]) -> None:
    """Refuse a model whose loaded weights differ from its checkpoint or the requested dtype.

    Args:
        lm: the harness's model, loaded from a folder or a hub id.
        arguments: its `model_args`, which give the requested dtype and the location of its files.
            `lm` does not keep these.
    """
    model, source = lm.model.get_base_model() if lm.peft else lm.model, lm.pretrained
    refuse_unrequested_adapter(model, source)
    check_precision(model, source, arguments.get("dtype"))
    check_output_layer_not_replaced(model, source)
    check_files_for_missing_or_unused_weights(
        model, lm.config, source, {**arguments, "revision": lm.revision}
    )


def load_and_check_pretrained_model(
    auto_class: Any, config: Any, source: str, **arguments: Any
) -> Any:
    """Call `auto_class.from_pretrained`, and refuse a model that differs from its checkpoint."""
    # The harness passes on load_in_4bit and other bitsandbytes arguments, which transformers
    # accepts only inside a BitsAndBytesConfig.
    names = [name for name in arguments if name.startswith(("load_in_", "bnb_"))]
    bnb = {name: arguments.pop(name) for name in names}
    if bnb.get("load_in_4bit") or bnb.get("load_in_8bit"):
        arguments["quantization_config"] = BitsAndBytesConfig(**bnb)
    model, info = auto_class.from_pretrained(source, output_loading_info=True, **arguments)
    refuse_unrequested_adapter(model, source)
    refuse_missing_or_unused_weights(info["missing_keys"], info["unexpected_keys"], config, source)
    check_precision(model, source, arguments.get("dtype"))
    correct_tie_word_embeddings_setting(model)
    return model
