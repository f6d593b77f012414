"""Running a model so that its output layer sees only the scored positions, in float32.

The model's own forward pass stays in charge, so whatever it does to its logits afterwards
(soft-capping, scaling) still happens.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from msm_ab_tools.scoring.device_and_dtype import input_device
from msm_ab_tools.scoring.fast.kernels import fast_matrix_products, is_plain_tensor
from msm_ab_tools.scoring.fast.tiny_model import base_of
from msm_ab_tools.scoring.widening import linear_in_float32


class _Float32Linear(TorchFunctionMode):
    """Intercepts the matrix product itself, so wrappers from peft or accelerate do not matter."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_multiply_to_float32 if func is linear else func)(*args, **(kwargs or {}))


def _multiply_to_float32(
    input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """A GPU sums 16-bit products in float32 anyway, so it need not convert the whole matrix."""
    if not is_plain_tensor(weight):
        return linear(input, weight, bias)
    if input.dtype == weight.dtype != torch.float32 and bias is None:
        # CPUs, NVIDIA GPUs before Ampere, and torch before 2.8 have no such product.
        with suppress(RuntimeError, TypeError), torch.autocast(input.device.type, enabled=False):
            logits = torch.mm(input.flatten(0, -2), weight.T, out_dtype=torch.float32)
            return logits.view(*input.shape[:-1], len(weight))
    return linear_in_float32(input, weight, bias)


@contextmanager
def float32_output_layer(model: Any) -> Iterator[None]:
    """In half precision, the rounding of the logits is most of a score's error."""
    with ExitStack() as stack:
        inside_layer = stack.enter_context(ExitStack())

        def before(_module: Any, _args: Any) -> None:
            inside_layer.enter_context(_Float32Linear())

        def after(_module: Any, _args: Any, logits: torch.Tensor) -> torch.Tensor:
            inside_layer.close()
            return logits.float()

        if (layer := model.get_output_embeddings()) is not None:
            stack.enter_context(layer.register_forward_pre_hook(before))
            stack.enter_context(layer.register_forward_hook(after))
        yield


@contextmanager
def last_block_at(model: Any, rows: Sequence[int], positions: Sequence[int]) -> Iterator[None]:
    """Run the last feed-forward block only at these places, since nothing reads it elsewhere.

    This holds where the block follows attention and mixes no positions, which the proof shows.
    """
    places, shapes = (list(rows), list(positions)), []

    def before(_module: Any, args: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        shapes.append(args[0].shape)
        return (args[0][places][None], *args[1:])

    def after(_module: Any, _args: Any, result: Any) -> Any:
        picked, *more = result if isinstance(result, tuple) else (result,)
        whole = picked.new_zeros(shapes.pop())
        whole[places] = picked[0]
        return (whole, *more) if isinstance(result, tuple) else whole

    layers = getattr(base_of(model).get_decoder(), "layers", None)
    with ExitStack() as stack:
        if layers and (block := getattr(layers[-1], "mlp", None)) is not None:
            stack.enter_context(block.register_forward_pre_hook(before))
            stack.enter_context(block.register_forward_hook(after))
        yield


def as_input(model: Any, values: Sequence[Any]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.long, device=input_device(model))


def logprobs_at(
    model: Any, rows: Sequence[int], positions: Sequence[int], **inputs: Any
) -> torch.Tensor:
    """The full-vocabulary log-softmax after each (row, position) of the input."""
    logits = _logits_at(model, rows, positions, **inputs)
    if logits.shape[:2] != (1, len(rows)):
        raise RuntimeError("the model does not call its output layer in the usual way")
    return torch.log_softmax(logits[0].float(), dim=-1)


def fill_cache(model: Any, **inputs: Any) -> None:
    """Run the model only for what it leaves in the cache among `inputs`."""
    # The last block gets one position, because not every kind of block takes an empty input.
    with last_block_at(model, [0], [0]):
        _logits_at(model, [], [], **inputs)


def _logits_at(model: Any, rows: Sequence[int], positions: Sequence[int], **inputs: Any) -> Any:
    def pick_positions(_module: Any, args: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        return (args[0][list(rows), list(positions)][None], *args[1:])

    with (
        fast_matrix_products(input_device(model)),
        model.get_output_embeddings().register_forward_pre_hook(pick_positions),
        float32_output_layer(model),
    ):
        return model(**inputs).logits
