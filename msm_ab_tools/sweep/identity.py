"""What makes two cells the same. A change to any of this must raise IDENTITY_VERSION."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from msm_ab_tools.files import fingerprint
from msm_ab_tools.models.adapter import Adapter
from msm_ab_tools.prompt.tokenizer import hub_arguments
from msm_ab_tools.redaction import redact
from msm_ab_tools.scoring.describe import portable_source

IDENTITY_VERSION = 1

_WEIGHT_PATTERNS = ("*.safetensors", "pytorch_model*.bin", "*.gguf", "*.py", "config.json")
# These say where and how fast a model runs, or reach the result through the token ids.
_NO_EFFECT_ON_SCORES = {
    "adapter_revision",
    "batch_size",
    "cache_dir",
    "device",
    "device_map",
    "max_batch_size",
    "max_cpu_memory",
    "max_memory_per_gpu",
    "offload_folder",
    "parallelize",
    "revision",
    "token",
    "tokenizer",
    "trust_remote_code",
}


def base_id(source: str, settings: Mapping[str, Any]) -> str:
    """A hub model's commit, or the hash of a folder's weights."""
    folder = Path(source, settings.get("subfolder") or "")
    if folder.is_dir():
        return _content_hash(path for pattern in _WEIGHT_PATTERNS for path in folder.glob(pattern))
    from transformers.utils import cached_file

    arguments = hub_arguments(settings)
    del arguments["trust_remote_code"]
    path = Path(cached_file(source, arguments.pop("gguf_file", "config.json"), **arguments))
    return next(parent.name for parent in path.parents if parent.parent.name == "snapshots")


def subject_id(
    source: str, settings: Mapping[str, Any], adapter: Adapter | None, adapter_name: str | None
) -> str:
    """Which model and adapter the user means, whatever they hold today."""
    which_adapter = adapter_name or (portable_source(adapter.source) if adapter else None)
    version = [settings.get("revision") or "main", settings.get("subfolder") or ""]
    return fingerprint([portable_source(source), version, which_adapter])[:16]


def weights_id(base: str, adapter: Adapter | None, settings: Mapping[str, Any]) -> str:
    """What they hold today, with the precision and every setting that could change a score."""
    relevant = {name: value for name, value in settings.items() if name not in _NO_EFFECT_ON_SCORES}
    content = _content_hash(adapter.files) if adapter else None
    delta = base_id(str(settings["delta"]), {}) if settings.get("delta") else None
    return fingerprint([IDENTITY_VERSION, base, content, delta, redact(relevant)])[:32]


def _content_hash(paths: Iterable[Path]) -> str:
    digests = {}
    for path in paths:
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return fingerprint(digests)
