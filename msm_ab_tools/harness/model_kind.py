"""Classifies the harness's model classes: transformers, vLLM, SGLang, an API, or another kind."""

from enum import Enum, auto


class ModelKind(Enum):
    OWN_SCORER = auto()
    """A transformers model whose requests our own scorer answers."""
    HF = auto()
    VLLM = auto()
    SGLANG = auto()
    CHAT_API = auto()
    COMPLETION_API = auto()
    TEXT_ONLY = auto()
    OTHER = auto()

    @property
    def is_api(self) -> bool:
        return self in (ModelKind.CHAT_API, ModelKind.COMPLETION_API)

    @property
    def scores_on_a_server(self) -> bool:
        """Whether the model's log-probabilities come from vLLM, SGLang or a completion API."""
        return self in (ModelKind.VLLM, ModelKind.SGLANG, ModelKind.COMPLETION_API)


# Classes are matched by name, because importing them would need their optional packages.
_KINDS = {
    "HFLM": ModelKind.HF,
    "VLLM": ModelKind.VLLM,
    "SGLangLM": ModelKind.SGLANG,
    "LocalChatCompletion": ModelKind.CHAT_API,
    "AnthropicChat": ModelKind.CHAT_API,
    "TemplateAPI": ModelKind.COMPLETION_API,
    "AnthropicLM": ModelKind.TEXT_ONLY,
}


def classify_model_class(model_class: type) -> ModelKind:
    names = (parent.__name__ for parent in model_class.__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), ModelKind.OTHER)


def get_backend_name(model_class: type) -> str:
    """Return the back end's name to record: "hf" for HFLM and MsmabLM, else the class's name."""
    name = model_class.__name__
    return {"HFLM": "hf", "MsmabLM": "hf", "NoneType": "unknown"}.get(name, name)
