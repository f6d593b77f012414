"""The device and precision of a loaded model, and the defaults for loading one."""

import copy
import sys
from typing import Any


def format_dtype(dtype: object) -> str | None:
    return None if dtype is None else str(dtype).removeprefix("torch.")


def describe_quantization(config: Any) -> str | None:
    settings = getattr(config, "quantization_config", None)
    if settings is None:
        return None
    fields = settings if isinstance(settings, dict) else settings.to_dict()
    bits = fields.get("bits") or (4 if fields.get("load_in_4bit") else "")
    return f"{fields.get('quant_method')} {bits}".strip()


def copy_config_without_quantization(config: Any) -> Any:
    """Return a copy of the config that builds the model with unquantised layers."""
    plain = copy.deepcopy(config)
    for part in (plain, plain.get_text_config()):
        for name in ("quantization_config", "_is_quantized"):
            vars(part).pop(name, None)
    return plain


def list_loaded_hub_kernels() -> list[Any]:
    """List the GPU kernels that transformers has fetched from the Hugging Face Hub so far."""
    return getattr(sys.modules.get("kernels"), "get_loaded_kernels", list)()


def describe_loaded_hub_kernels() -> str | None:
    """Name the kernels that were loaded from the Hub, to be stored with the scores."""
    names = {
        f"{origin.repo_id}@{origin.revision}"
        if (origin := getattr(kernel, "repo_info", None))
        else kernel.module.__name__
        for kernel in list_loaded_hub_kernels()
    }
    return ", ".join(sorted(names)) or None


def get_input_device(model: Any) -> Any:
    """Return the device for inputs. `model.device` is meta if the embedding is offloaded."""
    hook = getattr(model.get_input_embeddings(), "_hf_hook", None)
    if model.device.type != "meta" or hook is None:
        return model.device
    import torch

    return torch.device(hook.execution_device)


def choose_device(requested: str | None) -> str:
    import torch

    if requested:
        return requested
    return "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"


def choose_default_dtype(device: str) -> str:
    """A CPU gets float32, because half precision is less exact and seldom faster there."""
    return "float32" if device.startswith("cpu") else "auto"
