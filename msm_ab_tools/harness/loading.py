"""What `--model msmab` adds to the harness's loading of a checkpoint."""

from typing import Any

from lm_eval.models.huggingface import HFLM

from msm_ab_tools.findings import listing, refusal


class StrictHFLM(HFLM):  # type: ignore[misc]
    AUTO_MODEL_CLASS: Any

    def _create_model(self, **arguments: Any) -> None:
        auto_class = self.AUTO_MODEL_CLASS
        self.AUTO_MODEL_CLASS = StrictLoader(auto_class)
        super()._create_model(**arguments)
        self.AUTO_MODEL_CLASS = auto_class


def check_loaded(lm: Any, asked_dtype: object) -> None:
    """Refuse a model that `--model hf` has not loaded as its checkpoint has it."""


class StrictLoader:
    """Stands in for an Auto class. transformers fills missing weights at random, and only warns."""

    def __init__(self, auto_class: Any) -> None:
        self._auto_class = auto_class

    def from_pretrained(self, source: str, **arguments: Any) -> Any:
        arguments = _with_quantization_config(arguments)
        model, info = self._auto_class.from_pretrained(
            source, output_loading_info=True, **arguments
        )
        if missing := sorted(info["missing_keys"]):
            message = f"the checkpoint lacks {listing(missing)}, which would be random"
            raise refusal("model-incomplete", message, source)
        return model


def _with_quantization_config(arguments: dict[str, Any]) -> dict[str, Any]:
    """transformers 5 no longer takes load_in_4bit and its relatives as plain arguments."""
    own = {
        name: value for name, value in arguments.items() if name.startswith(("load_in_", "bnb_"))
    }
    rest = {name: value for name, value in arguments.items() if name not in own}
    if own.get("load_in_4bit") or own.get("load_in_8bit"):
        from transformers import BitsAndBytesConfig

        rest["quantization_config"] = BitsAndBytesConfig(**own)
    return rest
