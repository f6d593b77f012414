"""Recognising that memory has run out, which each device and library says in its own way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from msm_ab_tools.core.findings import cause, refusal


def is_out_of_memory(error: BaseException) -> bool:
    # cuBLAS and cuDNN say CUBLAS_STATUS_ALLOC_FAILED and the like.
    says_so = re.search("out of memory|can(no|')t allocate memory|alloc_failed", str(error).lower())
    return bool(says_so) or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def loading_weights(source: str) -> Iterator[None]:
    """Refuse if memory runs out, so that the files are not blamed for it."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise refusal(
            "out-of-memory",
            cause(error),
            source,
            fix="Use a smaller dtype, or spread the model over devices with the model argument "
            "device_map=auto.",
        ) from error
