"""Recognising that memory has run out, which each device and library says in its own way."""

import re

import torch

from msm_ab_tools.core.findings import refusal, summarise_error


def is_out_of_memory(error: BaseException) -> bool:
    # cuBLAS and cuDNN say CUBLAS_STATUS_ALLOC_FAILED and the like.
    says_so = re.search("out of memory|can(no|')t allocate memory|alloc_failed", str(error).lower())
    return bool(says_so) or isinstance(error, MemoryError | torch.OutOfMemoryError)


def refuse_if_out_of_memory(error: BaseException, source: str) -> None:
    """If loading weights failed for lack of memory, say so, and do not blame the files."""
    if is_out_of_memory(error):
        fix = (
            "Use a smaller dtype, or spread the model over devices with the model argument "
            "device_map=auto."
        )
        raise refusal("out-of-memory", summarise_error(error), source, fix=fix) from error
