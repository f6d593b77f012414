"""What our loader does otherwise than the harness's, and what the harness's is checked for."""

from collections.abc import Mapping
from typing import Any

from transformers import BitsAndBytesConfig

from msm_ab_tools.harness.loaded_checks import (
    check_keys,
    check_no_adapter,
    check_output_layer,
    check_precision,
    check_stored_keys,
)
from msm_ab_tools.scoring.adapters.shared_weights import correct_tie_word_embeddings_setting
from msm_ab_tools.scoring.engine import Scorer


def scorer_for(lm: Any) -> Scorer:
    # A batch size of 1 may be just the harness's default, so only a larger one is a cap.
    cap = lm.batch_size if isinstance(lm.batch_size, int) and lm.batch_size > 1 else None
    return Scorer(lm.model, cap, lm.mixed_precision_dtype)


def check_loaded(lm: Any, arguments: Mapping[str, Any]) -> None:
    """Refuse a model that the harness has not loaded as its checkpoint has it.

    Args:
        lm: the harness's model, loaded from a name.
        arguments: its `model_args`. The harness forgets its dtype, and where its files are.
    """
    model, source = lm.model.get_base_model() if lm.peft else lm.model, lm.pretrained
    check_no_adapter(model, source)
    check_precision(model, source, arguments.get("dtype"))
    check_output_layer(model, source)
    check_stored_keys(model, lm.config, source, {**arguments, "revision": lm.revision})


def load_strictly(auto_class: Any, config: Any, source: str, **arguments: Any) -> Any:
    """An Auto class's `from_pretrained`, which refuses whatever it does not load as saved."""
    # The harness passes load_in_4bit and its relatives on, and transformers takes none of them.
    names = [name for name in arguments if name.startswith(("load_in_", "bnb_"))]
    bnb = {name: arguments.pop(name) for name in names}
    if bnb.get("load_in_4bit") or bnb.get("load_in_8bit"):
        arguments["quantization_config"] = BitsAndBytesConfig(**bnb)
    model, info = auto_class.from_pretrained(source, output_loading_info=True, **arguments)
    check_no_adapter(model, source)
    check_keys(info["missing_keys"], info["unexpected_keys"], config, source)
    check_precision(model, source, arguments.get("dtype"))
    correct_tie_word_embeddings_setting(model)
    return model
