"""What our loader does otherwise than the harness's, and what the harness's is checked for."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakSet

import torch
from lm_eval.models.huggingface import HFLM

from msm_ab_tools.harness.loaded_checks import (
    check_keys,
    check_no_adapter,
    check_output_layer,
    check_precision,
    check_stored_keys,
)
from msm_ab_tools.scoring.engine import Scorer

_already_checked: "WeakSet[Any]" = WeakSet()


class StrictHFLM(HFLM):  # type: ignore[misc]
    """Loads a checkpoint whole, with its own output layer and in the precision asked for."""

    AUTO_MODEL_CLASS: Any

    def __init__(self, pretrained: Any, **arguments: Any) -> None:
        if not isinstance(pretrained, str):
            _keep_own_output_layer(pretrained)
        elif arguments.get("device_map") and not arguments.get("tp_plan"):
            arguments["parallelize"] = True  # Without this, the harness drops the map.
        super().__init__(pretrained, **arguments)

    def _get_accelerate_args(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        placing: dict[str, Any] = super()._get_accelerate_args(*arguments, **options)
        # With no GPU, the harness's limits are empty, which would leave "auto" no device.
        return placing | {"max_memory": placing.get("max_memory") or None}

    def _create_model(self, *, dtype: Any, **arguments: Any) -> None:
        auto_class = self.AUTO_MODEL_CLASS
        self.AUTO_MODEL_CLASS = StrictLoader(auto_class, self.config)
        super()._create_model(dtype=dtype, **arguments)
        self.AUTO_MODEL_CLASS = auto_class


def scorer_for(lm: Any) -> Scorer:
    # A batch size of 1 may be just the harness's default, so only a larger one is a cap.
    cap = lm.batch_size if isinstance(lm.batch_size, int) and lm.batch_size > 1 else None
    return Scorer(lm.model, cap, lm.mixed_precision_dtype)


def check_loaded(lm: Any, asked_dtype: object, arguments: Mapping[str, Any] | None = None) -> None:
    """Refuse a model that the harness has not loaded as its checkpoint has it.

    Args:
        lm: the harness's model, loaded from a name. Each is checked once, for all its tasks.
        asked_dtype: the `dtype` of its `model_args`, if any.
        arguments: its `model_args`. The harness forgets those that say where the files are.
    """
    if lm in _already_checked:
        return
    model = lm.model.get_base_model() if lm.peft else lm.model
    source, place = lm.pretrained, {**(arguments or {}), "revision": lm.revision}
    check_no_adapter(model, source)
    check_precision(model, source, asked_dtype)
    check_output_layer(model, source, place)
    check_stored_keys(model, lm.config, source, place)
    _already_checked.add(lm)


class StrictLoader:
    """Stands in for an Auto class, and checks what that loads."""

    def __init__(self, auto_class: Any, config: Any) -> None:
        self._auto_class = auto_class
        self._config = config

    def from_pretrained(self, source: str, **arguments: Any) -> Any:
        arguments = _with_quantization_config(arguments)
        model, info = self._auto_class.from_pretrained(
            source, output_loading_info=True, **arguments
        )
        check_no_adapter(model, source)
        check_keys(info["missing_keys"], info["unexpected_keys"], self._config, source)
        check_precision(model, source, arguments.get("dtype"))
        _keep_own_output_layer(model)
        return model


def _keep_own_output_layer(model: Any) -> None:
    """Correct a config that calls two different layers tied: the harness would tie them again."""
    layers = (model.get_output_embeddings(), model.get_input_embeddings())
    output, embedding = (getattr(layer, "weight", None) for layer in layers)
    configs = (model.config, model.config.get_text_config())
    says_tied = any(getattr(config, "tie_word_embeddings", False) for config in configs)
    if not says_tied or output is None or embedding is None or output is embedding:
        return
    can_compare = output.device == embedding.device and not output.is_meta
    if not (can_compare and torch.equal(output, embedding)):
        for config in configs:
            config.tie_word_embeddings = False


def _with_quantization_config(arguments: dict[str, Any]) -> dict[str, Any]:
    """The harness passes load_in_4bit and its relatives on, and transformers takes none of them."""
    bnb = {
        name: value for name, value in arguments.items() if name.startswith(("load_in_", "bnb_"))
    }
    rest = {name: value for name, value in arguments.items() if name not in bnb}
    if bnb.get("load_in_4bit") or bnb.get("load_in_8bit"):
        from transformers import BitsAndBytesConfig

        rest["quantization_config"] = BitsAndBytesConfig(**bnb)
    return rest
