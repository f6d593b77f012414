"""What a checkpoint's list of files must look like before it is loaded."""

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.models.adapter import ADAPTER_CONFIG
from msm_ab_tools.models.source import LOAD_GGUF_BY_NAME, HubAccess, Source

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""A model's weights or their index, in the order in which transformers looks for them."""


SEPARATE_THE_ADAPTER = (
    "To score the weights as they are, move the adapter_* files out of the folder. To score the "
    "adapter, give its base as the model and this folder as --adapter (peft= in lm_eval)."
)


def check_checkpoint(source: Source, access: HubAccess, gguf_file: str | None = None) -> None:
    """Refuse files that transformers would not load as one plain model.

    It applies any adapter that it finds there, with none of our checks, even to merged weights.
    """
    gguf = min(source.folder.glob("*.gguf"), default=None) if source.folder else None
    if gguf and not gguf_file and not any(_has_file(source, n, access) for n in WEIGHT_FILES):
        raise refusal(
            "model-unavailable",
            f"its weights are a GGUF file, {gguf.name}",
            str(source),
            fix=LOAD_GGUF_BY_NAME,
        )
    if not _has_file(source, ADAPTER_CONFIG, access):
        return
    for name in WEIGHT_FILES:
        if _has_file(source, name, access):
            message = f"it holds both a whole model ({name}) and an adapter ({ADAPTER_CONFIG})"
            raise refusal("model-invalid", message, str(source), fix=SEPARATE_THE_ADAPTER)
    message = f"it holds an adapter ({ADAPTER_CONFIG}) and no model's weights"
    raise refusal(
        "model-invalid",
        message,
        str(source),
        fix="Give its base as --model and the adapter as --adapter (pretrained= and peft= in "
        "lm_eval).",
    )


def _has_file(source: Source, name: str, access: HubAccess) -> bool:
    if source.folder:
        return (source.folder / name).is_file()
    # transformers' has_file is not used, since it finds every file in a renamed repository.
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError

    path = source.in_repository(name)
    try:
        url = hf_hub_url(source.location, path, revision=source.revision)
        get_hf_file_metadata(url, token=access.token)
    except (EntryNotFoundError, HFValidationError):
        return False
    except Exception:  # transformers will then load from the cache, or say why it cannot.
        cached = try_to_load_from_cache(source.location, path, access.cache_dir, source.revision)
        return isinstance(cached, str)
    return True
