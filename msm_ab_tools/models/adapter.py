"""An adapter's folder: its files, and any tokenizer or template of its own."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msm_ab_tools.core.findings import Finding, finding, join_first_few, refusal
from msm_ab_tools.io.files import read_json
from msm_ab_tools.models.hub import HubFolder
from msm_ab_tools.models.source import CONVERT_GGUF_ADAPTER, HubAccess, ModelSource
from msm_ab_tools.models.weight_files import refuse_conflicting_weight_files
from msm_ab_tools.prompt.template import ChatTemplate, read_template_file

ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TEMPLATE_FILES = ("chat_template.jinja", "tokenizer_config.json", "chat_template.json")
_VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_OTHER_TOKENIZER_FILES = ("merges.txt", "added_tokens.json", "special_tokens_map.json")


@dataclass(frozen=True)
class Adapter:
    source: str
    folder: Path
    commit: str | None = None
    """Only an adapter from the hub has a commit."""
    findings: tuple[Finding, ...] = ()

    def find_files(self, *names: str) -> list[Path]:
        return [path for name in names if (path := self.folder / name).is_file()]

    @property
    def files(self) -> list[Path]:
        """The files that decide what the adapter computes."""
        return self.find_files(ADAPTER_CONFIG, *_WEIGHTS)

    def read_settings(self) -> dict[str, Any]:
        path = self.folder / ADAPTER_CONFIG
        settings = read_json(path) if path.is_file() else {}
        if not isinstance(settings, dict):
            raise refusal("adapter-unavailable", "it does not hold a JSON object", path)
        return settings

    @property
    def declared_base(self) -> str | None:
        name = self.read_settings().get("base_model_name_or_path")
        return str(name) if name else None

    @property
    def has_tokenizer(self) -> bool:
        return bool(self.find_files(*_VOCABULARY_FILES))

    @property
    def tokenizer_files(self) -> list[Path]:
        return self.find_files(*_VOCABULARY_FILES, *_OTHER_TOKENIZER_FILES, *_TEMPLATE_FILES)

    def read_template(self) -> ChatTemplate | None:
        return next(filter(None, map(read_template_file, self.find_files(*_TEMPLATE_FILES))), None)


def find_adapter(source: ModelSource, access: HubAccess) -> Adapter:
    """Find an adapter in a local folder, or download its files from the Hugging Face Hub."""
    adapter = (
        Adapter(str(source), source.folder) if source.folder else _download_adapter(source, access)
    )
    _require_peft_files(adapter)
    refuse_conflicting_weight_files(adapter.folder, _WEIGHTS, "adapter-damaged")
    return adapter


def _require_peft_files(adapter: Adapter) -> None:
    settings = adapter.read_settings()
    # mlx-lm gives its config the same name as peft does.
    if "lora_parameters" in settings and "peft_type" not in settings:
        fix = "Merge it with mlx_lm.fuse, without quantisation, and give the result as --model."
        raise refusal("adapter-unavailable", "it is an MLX adapter", adapter.source, fix=fix)
    if settings and adapter.find_files(*_WEIGHTS):
        return
    if gguf := min(adapter.folder.glob("*.gguf"), default=None):
        message = f"its weights are a GGUF file, {gguf.name}"
        raise refusal("adapter-unavailable", message, adapter.source, fix=CONVERT_GGUF_ADAPTER)
    message = f"the folder needs {ADAPTER_CONFIG} and {_WEIGHTS[0]}"
    raise refusal("adapter-unavailable", message, adapter.source)


def _download_adapter(source: ModelSource, access: HubAccess) -> Adapter:
    hub = HubFolder(source, access, ADAPTER_CONFIG, "adapter-unavailable")
    # Both the safetensors and the .bin weights are fetched so that they can be compared, since
    # uploading one format leaves an older file of the other in place.
    if not list(filter(hub.fetch, _WEIGHTS)) and hub.unreachable_files:
        message = "its weights are not in the cache, and the hub does not give them"
        raise refusal("adapter-unavailable", message, str(source), fix="Check the connection.")
    hub.unreachable_files -= set(_WEIGHTS)
    adapter = Adapter(str(source), hub.path, hub.commit)
    for name in (*_TEMPLATE_FILES, *_VOCABULARY_FILES):
        hub.fetch(name)
    for name in _OTHER_TOKENIZER_FILES if adapter.has_tokenizer else ():
        hub.fetch(name)
    if hub.unreachable_files and not (adapter.read_template() and adapter.has_tokenizer):
        message = (
            f"the hub is out of reach, and the cache cannot tell whether {source} has a template "
            f"or tokenizer of its own ({join_first_few(sorted(hub.unreachable_files), 3)})"
        )
        fix = "Run once with a connection, or name the template with --chat-template."
        return replace(
            adapter, findings=(finding("not-checked", message, fix=fix, severity="warning"),)
        )
    return adapter
