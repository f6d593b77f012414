"""Loading a tokenizer without its model, and encoding text as the harness will."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msm_ab_tools.findings import cause, refusal

_HUB_SETTINGS = ("revision", "subfolder", "token", "cache_dir", "gguf_file")
_NO_LIMIT = 10**9


@dataclass(frozen=True)
class Encoder:
    tokenizer: Any
    max_length: int | None = None
    add_bos_token: bool | None = None

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Encode contexts that all begin alike. One that writes its own BOS gets no second."""
        start = self.tokenizer.bos_token or self.tokenizer.eos_token
        add_special = self.add_bos_token is not False and not (start and texts[0].startswith(start))
        encoded = self.tokenizer(
            list(texts), add_special_tokens=add_special, return_attention_mask=False, verbose=False
        )
        return list(encoded["input_ids"])

    def show(self, ids: Sequence[int]) -> str:
        tokens = self.tokenizer.convert_ids_to_tokens(list(ids))
        return " ".join(f"{token!r}={number}" for token, number in zip(tokens, ids, strict=True))


def hub_arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The harness's model arguments that say where files come from. Remote code is opt-in."""
    arguments = {name: str(settings[name]) for name in _HUB_SETTINGS if settings.get(name)}
    return {**arguments, "trust_remote_code": allows_remote_code(settings)}


def allows_remote_code(settings: Mapping[str, Any]) -> bool:
    return settings.get("trust_remote_code") is True


def load_tokenizer(source: str, settings: Mapping[str, Any]) -> Any:
    from transformers import AutoTokenizer

    arguments = hub_arguments(settings)
    if settings.get("add_bos_token") is not None:
        arguments["add_bos_token"] = settings["add_bos_token"]
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, **arguments)
    except Exception as error:
        message = f"cannot load a tokenizer from it ({cause(error)})"
        raise refusal("tokenizer-unavailable", message, source) from error
    # From a folder with a config alone, transformers makes a tokenizer that knows no words.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise refusal("tokenizer-unavailable", "it holds no tokenizer files", source)
    return tokenizer


def load_config(source: str, settings: Mapping[str, Any]) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(source, **hub_arguments(settings))
    except Exception as error:
        message = f"cannot load the model's configuration ({cause(error)})"
        raise refusal("model-unavailable", message, source) from error


def load_encoder(source: str, settings: Mapping[str, Any]) -> Encoder:
    """A tokenizer with its model's context length, where it comes with a model."""
    tokenizer = load_tokenizer(source, settings)
    has_config = not Path(source).is_dir() or Path(source, "config.json").is_file()
    try:
        config = load_config(source, settings) if has_config else None
    except Exception:  # a repository may hold a tokenizer alone
        config = None
    return make_encoder(tokenizer, config, settings)


def make_encoder(tokenizer: Any, config: Any, settings: Mapping[str, Any]) -> Encoder:
    if not isinstance(settings.get("max_length") or 0, int):
        raise refusal("bad-option", "max_length is not a whole number")
    text_config = getattr(config, "text_config", None) or config
    limits = [
        settings.get("max_length"),
        *(getattr(text_config, name, None) for name in ("n_positions", "max_position_embeddings")),
        tokenizer.model_max_length,
    ]
    max_length = next((int(limit) for limit in limits if limit and limit < _NO_LIMIT), None)
    return Encoder(tokenizer, max_length, settings.get("add_bos_token"))
