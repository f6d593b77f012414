"""Finding code that someone has put into a model's forward pass, such as a steering hook.

Such code may act on `x[:, -1]`, or on a row as a whole. Padding, packing and a cache would each
change what it does, and a check of a few prompts can miss that.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch

from msm_ab_tools.scoring.device_and_dtype import list_loaded_hub_kernels

_KNOWN_PACKAGES = {
    "msm_ab_tools",
    "accelerate",
    "kernels",
    "peft",
    "torch",
    "transformers",
    "trl",
    # The packages below are known too, because transformers itself uses them for quantised weights,
    # kernels and vision encoders.
    "awq",
    "bitsandbytes",
    "compressed_tensors",
    "fla",
    "gptqmodel",
    "hqq",
    "timm",
    "torchao",
}


def find_foreign_code(model: Any) -> str | None:
    """Describe the first hook or `forward` method from an unknown package, or return None."""
    from_hub = {kernel.module.__name__.partition(".")[0] for kernel in list_loaded_hub_kernels()}
    known = _KNOWN_PACKAGES | from_hub
    for place, function in _list_hooks_and_forward_functions(model):
        for package, name in _find_defining_modules(function):
            if package.partition(".")[0] not in known:
                return f"{place} is {package}.{name}"
    return None


def _list_hooks_and_forward_functions(model: Any) -> Iterator[tuple[str, Any]]:
    from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

    nn = torch.nn.modules.module
    for hook in chain(nn._global_forward_pre_hooks.values(), nn._global_forward_hooks.values()):
        yield "a hook on all modules", hook
    for path, module in model.named_modules():
        name = path or "the model"
        torch_hooks = (*module._forward_pre_hooks.values(), *module._forward_hooks.values())
        for hook in chain(torch_hooks, _flatten_accelerate_hooks(vars(module).get("_hf_hook"))):
            yield f"a hook on {name}", hook
        for forward in (type(module).__call__, module.forward, vars(module).get("_old_forward")):
            yield f"the forward pass of {name}", forward
    attention = getattr(model.config.get_text_config(), "_attn_implementation", None)
    if attention in ALL_ATTENTION_FUNCTIONS:
        yield "the attention function", ALL_ATTENTION_FUNCTIONS[attention]


def _flatten_accelerate_hooks(hook: Any) -> Iterator[Any]:
    yield hook
    for inner in getattr(hook, "hooks", ()):
        yield from _flatten_accelerate_hooks(inner)


def _find_defining_modules(function: Any) -> Iterator[tuple[str, str]]:
    """Yield the module and name of a callable, and of every function that it wraps."""
    if function is None:
        return
    if isinstance(function, partial):
        yield from _find_defining_modules(function.func)
    elif hasattr(function, "__code__") and hasattr(function, "__globals__"):
        # `__module__` would mislead, since `functools.wraps` copies it from the wrapped function.
        yield function.__globals__.get("__name__", ""), function.__code__.co_qualname
        # TRL's trainers wrap `forward` and keep the old one as `original_forward`. That is checked
        # too, since it may be third-party code.
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if name == "original_forward":
                yield from _find_defining_modules(cell.cell_contents)
    else:
        yield type(function).__module__, type(function).__qualname__
    yield from _find_defining_modules(getattr(function, "__wrapped__", None))
