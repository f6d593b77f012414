"""Finding code that someone has put into a model's forward pass, such as a steering hook.

Such code may act on `x[:, -1]`, or on a row as a whole. Padding, packing and a cache would each
change what it does, and a check of a few prompts can miss that.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch

from msm_ab_tools.scoring.device_and_dtype import loaded_kernels

_KNOWN_PACKAGES = {
    "msm_ab_tools",
    "accelerate",
    "kernels",
    "peft",
    "torch",
    "transformers",
    "trl",
    # transformers itself builds layers from these: quantised weights, kernels, vision towers.
    "awq",
    "bitsandbytes",
    "compressed_tensors",
    "fla",
    "gptqmodel",
    "hqq",
    "timm",
    "torchao",
}


def foreign_code(model: Any) -> str | None:
    """Describe the first hook or `forward` method from an unknown package, or return None."""
    from_hub = {kernel.module.__name__.partition(".")[0] for kernel in loaded_kernels()}
    known = _KNOWN_PACKAGES | from_hub
    for place, function in _called_by(model):
        for package, name in _origins(function):
            if package.partition(".")[0] not in known:
                return f"{place} is {package}.{name}"
    return None


def _called_by(model: Any) -> Iterator[tuple[str, Any]]:
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    nn = torch.nn.modules.module
    for hook in chain(nn._global_forward_pre_hooks.values(), nn._global_forward_hooks.values()):
        yield "a hook on all modules", hook
    for path, module in model.named_modules():
        name = path or "the model"
        torch_hooks = (*module._forward_pre_hooks.values(), *module._forward_hooks.values())
        for hook in chain(torch_hooks, _accelerate_hooks(vars(module).get("_hf_hook"))):
            yield f"a hook on {name}", hook
        for forward in (type(module).__call__, module.forward, vars(module).get("_old_forward")):
            yield f"the forward pass of {name}", forward
    attention = getattr(model.config.get_text_config(), "_attn_implementation", None)
    if attention in ALL_ATTENTION_FUNCTIONS:
        yield "the attention function", ALL_ATTENTION_FUNCTIONS[attention]


def _accelerate_hooks(hook: Any) -> Iterator[Any]:
    yield hook
    for inner in getattr(hook, "hooks", ()):
        yield from _accelerate_hooks(inner)


def _origins(function: Any) -> Iterator[tuple[str, str]]:
    """Yield the module and name of a callable, and of every function that it wraps."""
    if function is None:
        return
    if isinstance(function, partial):
        yield from _origins(function.func)
    elif hasattr(function, "__code__") and hasattr(function, "__globals__"):
        # `__module__` would mislead, since `functools.wraps` copies it from the wrapped function.
        yield function.__globals__.get("__name__", ""), function.__code__.co_qualname
        # TRL's trainers keep the `forward` that they replace, which may be someone's patch.
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name == "original_forward":
                yield from _origins(cell.cell_contents)
    else:
        yield type(function).__module__, type(function).__qualname__
    yield from _origins(getattr(function, "__wrapped__", None))
