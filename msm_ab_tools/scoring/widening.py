"""Float32 arithmetic on weights that stay in 16 bits, which takes half the memory.

bfloat16 and float16 widen to float32 without loss, so the results are those of a float32 model.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import linear
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]

# Weights are converted to float32 in slices of 16 MiB, so that each slice reuses the memory of the
# one before. Converting a whole matrix would allocate new memory every time.
_WEIGHTS_PER_SLICE = 2**22


class LazyFloat32Tensor(torch.Tensor):
    """A tensor that acts as float32 but stores 16-bit values, and converts them on each use.

    It can be written to only after `tensor.data = tensor.data.clone()`, which stores it in float32.
    """

    stored: torch.Tensor

    def __new__(cls, stored: torch.Tensor) -> "LazyFloat32Tensor":
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, stored.shape, stored.stride(), dtype=torch.float32, device=stored.device
        )
        tensor.stored = stored
        return tensor

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is linear and not kwargs and isinstance(args[1], LazyFloat32Tensor):
            return apply_linear_in_float32(*args)
        if func == _SET_DATA and isinstance(args[0], LazyFloat32Tensor):
            # The assignment `tensor.data = new` has to replace the stored values too. torch alone
            # would change this wrapper's shape and keep the old values.
            args[0].stored = getattr(args[1], "stored", args[1])
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is aten.set_.source_Tensor and args[0] is args[1]:
            return args[0]  # torch does this when peft puts a LoRA on experts.
        is_written = func._schema.is_mutable and isinstance(args[0], LazyFloat32Tensor)
        if is_written and args[0].stored.dtype != torch.float32:
            raise RuntimeError(f"{func} would write to a weight that is kept in 16 bits")
        if func is aten.embedding.default:
            return func(args[0].stored, *args[1:], **kwargs).float()
        # Slicing or concatenating weights does no arithmetic, so the result can stay in 16 bits.
        joins_weights = func in (aten.cat.default, aten.stack.default) and all(
            isinstance(part, LazyFloat32Tensor) for part in args[0]
        )
        if func.is_view or joins_weights:
            result = func(*tree_map_only(cls, lambda tensor: tensor.stored, args), **kwargs)
            return tree_map_only(torch.Tensor, cls, result)
        args, kwargs = tree_map_only(cls, lambda tensor: tensor.stored.float(), (args, kwargs))
        return func(*args, **kwargs)

    def __deepcopy__(self, memo: Any) -> torch.nn.Parameter:
        """Return a real float32 copy, since peft copies a layer to write trained values to it."""
        return torch.nn.Parameter(self.data.clone(), requires_grad=False)


def wrap_16_bit_matrix_as_float32(stored: torch.Tensor) -> torch.Tensor:
    """Make a 16-bit matrix act as float32. Return any other tensor unchanged."""
    is_narrow_matrix = stored.dtype in (torch.bfloat16, torch.float16) and stored.ndim > 1
    return LazyFloat32Tensor(stored) if is_narrow_matrix else stored


def apply_linear_in_float32(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """Compute torch's `linear` in float32, converting a large weight one slice at a time."""
    stored = weight.stored if isinstance(weight, LazyFloat32Tensor) else weight
    with torch.autocast(inputs.device.type, enabled=False):
        inputs = inputs.float()
        if stored.dtype == torch.float32 or stored.numel() <= _WEIGHTS_PER_SLICE:
            outputs = linear(inputs, stored.float())
        else:
            slices = torch.split(stored, max(1, _WEIGHTS_PER_SLICE // stored.shape[1]))
            outputs = torch.cat([linear(inputs, part.float()) for part in slices], dim=-1)
        return outputs if bias is None else outputs + bias.float()
