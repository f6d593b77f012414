"""Float32 matrix products through oneDNN, on the processors where torch's default is slow.

The default, MKL, is half as fast on an AMD processor with AVX-512. Both work in full float32.
The choice goes by the processor and not by a timing, so a machine always gives the same digits.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from msm_ab_tools.scoring.widening import LazyFloat32Tensor, apply_linear_in_float32

# oneDNN is used only for matrix products with at least this many rows. Smaller ones take little of
# the time, so they keep torch's default.
_LEAST_ROWS = 32


def use_fastest_matmul(device: torch.device) -> AbstractContextManager[Any]:
    allowed = torch.backends.mkldnn.enabled and not torch.is_autocast_enabled("cpu")
    use_onednn = device.type == "cpu" and allowed and _onednn_is_faster_on_this_cpu()
    return _OneDnnLinearMode() if use_onednn else nullcontext()


@cache
def _onednn_is_faster_on_this_cpu() -> bool:
    features: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = features.get("sse4a", False)  # No Intel processor has this feature.
    has_kernel = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    return bool(is_amd and features.get("avx512_f") and has_kernel)


class _OneDnnLinearMode(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (self._apply_linear_with_onednn if func is linear and not kwargs else func)(
            *args, **(kwargs or {})
        )

    def _apply_linear_with_onednn(
        self, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
    ) -> Any:
        if isinstance(weight, LazyFloat32Tensor):
            with self:  # torch suspends this mode here, and each slice's product needs it.
                return apply_linear_in_float32(inputs, weight, bias)
        are_plain = all(
            is_plain_tensor(tensor) and tensor.dtype == torch.float32 and tensor.is_contiguous()
            for tensor in (inputs, weight, bias)
            if tensor is not None
        )
        if are_plain and weight.ndim == 2 and inputs.shape[:-1].numel() >= _LEAST_ROWS:
            return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return linear(inputs, weight, bias)


def is_plain_tensor(tensor: torch.Tensor) -> bool:
    """Return False for a tensor subclass, such as a quantised or sharded weight."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter)
