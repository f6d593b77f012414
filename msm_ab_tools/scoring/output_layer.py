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

from msm_ab_tools.scoring.device_and_dtype import get_input_device
from msm_ab_tools.scoring.fast.kernels import is_plain_tensor, use_fastest_matmul
from msm_ab_tools.scoring.fast.tiny_model import get_transformers_model
from msm_ab_tools.scoring.widening import apply_linear_in_float32


class _Float32LinearMode(TorchFunctionMode):
    """Makes torch's `linear` return float32, even in a layer that peft or accelerate wraps."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_apply_linear_with_float32_output if func is linear else func)(
            *args, **(kwargs or {})
        )


def _apply_linear_with_float32_output(
    input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """Apply a linear layer and return float32.

    A GPU sums 16-bit products in float32 anyway, so there the weight matrix need not be converted
    first.
    """
    if not is_plain_tensor(weight):
        return linear(input, weight, bias)
    if input.dtype == weight.dtype != torch.float32 and bias is None:
        # `out_dtype` fails on CPUs, on NVIDIA GPUs before Ampere, and in torch before 2.8.
        with suppress(RuntimeError, TypeError), torch.autocast(input.device.type, enabled=False):
            logits = torch.mm(input.flatten(0, -2), weight.T, out_dtype=torch.float32)
            return logits.view(*input.shape[:-1], len(weight))
    return apply_linear_in_float32(input, weight, bias)


@contextmanager
def run_output_layer_in_float32(model: Any) -> Iterator[None]:
    """Compute the logits in float32, since rounding them causes most of half precision's error."""
    with ExitStack() as stack:
        inside_layer = stack.enter_context(ExitStack())

        def enter_float32_mode(_module: Any, _args: Any) -> None:
            inside_layer.enter_context(_Float32LinearMode())

        def leave_float32_mode(_module: Any, _args: Any, logits: torch.Tensor) -> torch.Tensor:
            inside_layer.close()
            return logits.float()

        if (layer := model.get_output_embeddings()) is not None:
            stack.enter_context(layer.register_forward_pre_hook(enter_float32_mode))
            stack.enter_context(layer.register_forward_hook(leave_float32_mode))
        yield


@contextmanager
def limit_last_mlp_to_positions(
    model: Any, rows: Sequence[int], positions: Sequence[int]
) -> Iterator[None]:
    """Run the last layer's MLP only at the scored positions, since no other output is read.

    This is exact if the MLP follows attention and mixes no positions, which `TinyModelCheck` tests.
    """
    places, shapes = (list(rows), list(positions)), []

    def gather_scored_positions(
        _module: Any, args: tuple[torch.Tensor, ...]
    ) -> tuple[torch.Tensor, ...]:
        shapes.append(args[0].shape)
        return (args[0][places][None], *args[1:])

    def scatter_mlp_output_to_all_positions(_module: Any, _args: Any, result: Any) -> Any:
        picked, *more = result if isinstance(result, tuple) else (result,)
        whole = picked.new_zeros(shapes.pop())
        whole[places] = picked[0]
        return (whole, *more) if isinstance(result, tuple) else whole

    layers = getattr(get_transformers_model(model).get_decoder(), "layers", None)
    with ExitStack() as stack:
        if layers and (block := getattr(layers[-1], "mlp", None)) is not None:
            stack.enter_context(block.register_forward_pre_hook(gather_scored_positions))
            stack.enter_context(block.register_forward_hook(scatter_mlp_output_to_all_positions))
        yield


def put_ids_on_input_device(model: Any, values: Sequence[Any]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.long, device=get_input_device(model))


def compute_logprobs_at_positions(
    model: Any, rows: Sequence[int], positions: Sequence[int], **inputs: Any
) -> torch.Tensor:
    """Return the log-probabilities of the whole vocabulary after each (row, position)."""
    logits = _compute_logits_at_positions(model, rows, positions, **inputs)
    if logits.shape[:2] != (1, len(rows)):
        raise RuntimeError("the model does not call its output layer in the usual way")
    return torch.log_softmax(logits[0].float(), dim=-1)


def fill_kv_cache(model: Any, **inputs: Any) -> None:
    """Run the model only to fill the key-value cache in `inputs`, computing no logits."""
    # No output is needed, but the last layer's MLP is still run at one position, because some MLPs
    # fail on an empty input.
    with limit_last_mlp_to_positions(model, [0], [0]):
        _compute_logits_at_positions(model, [], [], **inputs)


def _compute_logits_at_positions(
    model: Any, rows: Sequence[int], positions: Sequence[int], **inputs: Any
) -> Any:
    def pick_scored_hidden_states(
        _module: Any, args: tuple[torch.Tensor, ...]
    ) -> tuple[torch.Tensor, ...]:
        return (args[0][list(rows), list(positions)][None], *args[1:])

    with (
        use_fastest_matmul(get_input_device(model)),
        model.get_output_embeddings().register_forward_pre_hook(pick_scored_hidden_states),
        run_output_layer_in_float32(model),
    ):
        return model(**inputs).logits
