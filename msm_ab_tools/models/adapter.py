"""An adapter's folder: its files, and any tokenizer or template of its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msm_ab_tools.findings import cause, refusal
from msm_ab_tools.prompt.template import ChatTemplate, template_in_file
from msm_ab_tools.prompt.tokenizer import load_tokenizer

_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TEMPLATE_FILES = ("chat_template.jinja", "tokenizer_config.json", "chat_template.json")
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")


@dataclass(frozen=True)
class Adapter:
    source: str
    folder: Path

    @property
    def files(self) -> list[Path]:
        """The files that decide what the adapter computes."""
        paths = (self.folder / name for name in (_CONFIG, *_WEIGHTS))
        return [path for path in paths if path.is_file()]

    @property
    def has_tokenizer(self) -> bool:
        return any((self.folder / name).is_file() for name in _VOCABULARY_FILES)

    def load_tokenizer(self, settings: Mapping[str, Any]) -> Any:
        """Only the settings that concern a tokenizer apply: the rest locate the base model."""
        own = {name: settings.get(name) for name in ("add_bos_token", "trust_remote_code")}
        return load_tokenizer(str(self.folder), own)

    def template(self) -> ChatTemplate | None:
        paths = (self.folder / name for name in _TEMPLATE_FILES)
        return next(filter(None, (template_in_file(p) for p in paths if p.is_file())), None)


def find_adapter(source: str, settings: Mapping[str, Any] | None = None) -> Adapter:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        folder = _download(source, settings or {})
    adapter = Adapter(source, folder)
    names = {path.name for path in adapter.files}
    if _CONFIG not in names or names.isdisjoint(_WEIGHTS):
        message = f"the folder needs {_CONFIG} and {_WEIGHTS[0]}"
        raise refusal("adapter-unavailable", message, source)
    return adapter


def _download(source: str, settings: Mapping[str, Any]) -> Path:
    from huggingface_hub import snapshot_download

    if source.startswith((".", "/", "~")) or source.count("/") != 1 or Path(source).parent.is_dir():
        raise refusal("adapter-unavailable", "there is no such folder", source)
    patterns = [_CONFIG, *_WEIGHTS, *_TEMPLATE_FILES, *_VOCABULARY_FILES, "*token*.json", "*.txt"]
    try:
        folder = snapshot_download(
            source,
            allow_patterns=patterns,
            ignore_patterns="*/*",
            revision=settings.get("adapter_revision"),
            token=settings.get("token"),
            cache_dir=settings.get("cache_dir"),
        )
    except Exception as error:
        message = f"it is no folder, and the hub does not give it ({cause(error)})"
        raise refusal("adapter-unavailable", message, source) from error
    return Path(folder)
