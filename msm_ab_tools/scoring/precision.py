"""Finds the precision that a model really computes in, which sets the tolerance of score checks."""

from typing import Any

import torch

from msm_ab_tools.scoring.device_and_dtype import get_input_device

_TEST_MATRIX_SIZE = (
    256  # A smaller product may stay in float32 even where a model's products do not.
)


def find_working_precision(model: Any, autocast: torch.dtype | None = None) -> torch.dtype:
    """Return the dtype whose rounding error the model's scores have. TF32 counts as float16."""
    dtype: torch.dtype = autocast or model.dtype
    if dtype != torch.float32:
        return dtype
    device = get_input_device(model)
    products = _measure_matmul_precision(device)
    if products == torch.float32 and has_tf32_kernels(model, device):
        return torch.float16
    return products


def has_tf32_kernels(model: Any, device: torch.device) -> bool:
    """Return whether the model may run Triton or cuDNN kernels, which use TF32 by default."""
    if device.type == "cpu":
        return False
    # Recurrent layers use Triton or cuDNN kernels on a GPU. They are recognised by a convolution
    # weight or by the decay parameter `A_log`.
    return any("conv" in name or "A_log" in name for name, _ in model.named_parameters())


def _measure_matmul_precision(device: torch.device) -> torch.dtype:
    """Return the precision in which float32 matrix products really run on this device.

    It is measured, since several torch flags and environment variables can lower it.
    """
    identity = torch.eye(_TEST_MATRIX_SIZE, dtype=torch.float32, device=device)
    # Multiplying this value by the identity shows the precision: float32 keeps it whole, TF32
    # rounds away the 2**-20, and bfloat16 also rounds away the 2**-9.
    values = torch.full_like(identity, 1 + 2**-9 + 2**-20)
    with torch.autocast(device.type, enabled=False):
        error = (torch.nn.functional.linear(values, identity) - values).abs().max().item()
    return torch.float32 if error == 0 else torch.float16 if error < 2**-10 else torch.bfloat16
