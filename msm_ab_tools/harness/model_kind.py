"""Which kind of model object the harness has. No other module looks at its class."""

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
    def is_served(self) -> bool:
        """Whether its log-probabilities come from a serving stack, in this process or another."""
        return self in (ModelKind.VLLM, ModelKind.SGLANG, ModelKind.COMPLETION_API)


# Classes are known by name, since importing one needs its optional packages.
_KINDS = {
    "HFLM": ModelKind.HF,
    "VLLM": ModelKind.VLLM,
    "SGLangLM": ModelKind.SGLANG,
    "LocalChatCompletion": ModelKind.CHAT_API,
    "AnthropicChat": ModelKind.CHAT_API,
    "TemplateAPI": ModelKind.COMPLETION_API,
    "AnthropicLM": ModelKind.TEXT_ONLY,
}


def kind_of(model_class: type) -> ModelKind:
    names = (parent.__name__ for parent in model_class.__mro__)
    return next((_KINDS[name] for name in names if name in _KINDS), ModelKind.OTHER)


def backend_name(model_class: type) -> str:
    """The name in a record of the harness's own scoring. A subclass keeps its own."""
    name = model_class.__name__
    return {"HFLM": "hf", "MsmabLM": "hf", "NoneType": "unknown"}.get(name, name)
