"""What a loaded model says about itself, and where and how one is loaded by default."""

import os
from pathlib import Path
from typing import Any

from msm_ab_tools.runs.record import ModelInfo

UNNAMED = "model"


def describe_model(model: Any, backend: str) -> ModelInfo:
    config = getattr(model, "config", None)
    return ModelInfo(
        source=portable_source(getattr(config, "name_or_path", None) or UNNAMED),
        backend=backend,
        adapter="adapter" if getattr(model, "peft_config", None) else None,
        dtype=dtype_name(getattr(model, "dtype", None)),
        quantization=_quantization(getattr(config, "quantization_config", None)),
    )


def portable_source(source: str) -> str:
    """A folder by its full path, so that the same one is known from any working directory."""
    path = Path(source).expanduser()
    # Links are not followed: a link's name is the one that the user chose.
    return os.path.normpath(path.absolute()) if source and path.is_dir() else source


def dtype_name(dtype: object) -> str | None:
    return None if dtype is None else str(dtype).removeprefix("torch.")


def _quantization(settings: Any) -> str | None:
    if settings is None:
        return None
    fields = settings if isinstance(settings, dict) else settings.to_dict()
    bits = fields.get("bits") or (4 if fields.get("load_in_4bit") else "")
    return f"{fields.get('quant_method')} {bits}".strip()


def input_device(model: Any) -> Any:
    """Where the model takes its input. An offloaded embedding makes `model.device` meta."""
    hook = getattr(model.get_input_embeddings(), "_hf_hook", None)
    if model.device.type != "meta" or hook is None:
        return model.device
    import torch

    return torch.device(hook.execution_device)


def default_device(requested: str | None) -> str:
    import torch

    if requested:
        return requested
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def default_dtype(device_type: str) -> str:
    """Half precision is no faster on most CPUs, and less exact."""
    return "float32" if device_type == "cpu" else "auto"
