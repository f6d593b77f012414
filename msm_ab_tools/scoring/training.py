"""Helps to score a model during training, despite its wrappers, mixed precision and sharding."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from msm_ab_tools.scoring.device_and_dtype import get_input_device


def unwrap_model(model: Any) -> Any:
    """Remove the wrappers of data parallelism and of torch.compile."""
    while True:
        if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
            model = model.module
        elif "_orig_mod" in getattr(model, "_modules", ()):
            model = model._orig_mod
        else:
            return model


@contextmanager
def use_evaluation_mode(model: Any) -> Iterator[None]:
    """Switch to evaluation mode. Afterwards, restore each module's mode and the random state."""
    modes = {module: module.training for module in model.modules()}
    devices = [model.device] if model.device.type == "cuda" else []
    try:
        model.eval()
        with torch.random.fork_rng(devices=devices):
            yield
    finally:
        # Each module's mode is restored with `train()`, which a module may override. That call also
        # sets its children, so parents are restored first.
        for module, training in modes.items():
            if module.training != training:
                module.train(training)


def detect_mixed_precision(model: Any) -> torch.dtype | None:
    """Return the 16-bit dtype that accelerate or FSDP makes the model compute in, or None.

    The weights do not show it, so the linear layers' outputs are watched during one forward pass.
    """
    if not is_sharded(model) and not any("_original_forward" in vars(m) for m in model.modules()):
        return None
    seen: Counter[torch.dtype] = Counter()

    def count_output_dtype(_layer: Any, _inputs: Any, output: torch.Tensor) -> None:
        seen[output.dtype] += 1

    with ExitStack() as hooks, torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                hooks.enter_context(module.register_forward_hook(count_output_dtype))
        model(input_ids=torch.tensor([[0, 1]], device=get_input_device(model)), use_cache=False)
    halves = (dtype for dtype, _ in seen.most_common() if dtype.itemsize == 2)
    return next(halves, None)


def is_sharded(model: Any) -> bool:
    """Whether every forward pass needs all the processes, as under FSDP and DeepSpeed ZeRO-3."""
    if not _has_other_processes():
        return False
    # DTensor, torch's class for sharded tensors, is looked up without importing it. If nothing has
    # imported it, no weight can be one.
    shared = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
    return any(getattr(m, "_is_fsdp_managed_module", False) for m in model.modules()) or any(
        isinstance(weight, shared) or hasattr(weight, "ds_id") for weight in model.parameters()
    )


def agree_on_reason_to_reject_strategy(model: Any, objection: str | None) -> str | None:
    """Return the first reason that any process has to reject a scoring strategy, or None.

    A sharded model would hang if its processes chose different strategies.
    """
    objections = gather_from_every_process(objection) if is_sharded(model) else [objection]
    return next(filter(None, objections), None)


def gather_from_every_process(value: Any) -> list[Any]:
    """Return every process's `value`, in order of rank. Every process has to call this."""
    if not _has_other_processes():
        return [value]
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values


def _has_other_processes() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
