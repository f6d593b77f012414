"""Keeping a quantised model's weights as they were loaded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from msm_ab_tools.core.replacing import temporarily_replace

_REPACKS = "support_avx512bf16_for_cpu"


@contextmanager
def prevent_4_bit_repacking(model: Any) -> Iterator[None]:
    """Stop bitsandbytes from rearranging 4-bit weights in place, as it does on some CPUs.

    Otherwise the next `state_dict()`, which loading an adapter calls, would corrupt them.
    """
    with ExitStack() as stack:
        for module in model.modules():
            if vars(module).get(_REPACKS):
                stack.enter_context(temporarily_replace(module, _REPACKS, False))
        yield
