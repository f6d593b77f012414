"""Detects a LoRA that continued training from a lower one in its stack, which would count twice.

A LoRA's factor B starts at zero. A stage that goes on training it starts from the earlier B, and a
fresh stage does not. Both may learn what the earlier stage learnt, so B's strong directions prove
nothing. Its weakest directions are mostly the noise of its training, which only a continued stage
inherits. The factor A proves nothing either, since one random seed gives two stages the same A.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import median

import torch

from msm_ab_tools.core.findings import Finding, finding
from msm_ab_tools.models.formats.saved import SavedAdapter
from msm_ab_tools.scoring.adapters.multimodal import strip_multimodal_and_compile_prefixes

# A LoRA that contains at least CONTINUED of an earlier LoRA's weights in its stack is taken to be
# trained on from that one. From DOUBTFUL up, it may be. benchmarks/stages.py measures this share
# for continued and fresh LoRAs; see docs/evidence/accuracy.md.
CONTINUED, DOUBTFUL = 0.75, 0.4
_MOST_LAYERS = 64
_MOST_EXPERTS = 4
_LEAST_COSINE_OF_A = 0.1
_WEAKEST_BEYOND_ROUNDING = 1e-3
# These initialisations give a LoRA's matrix B nonzero starting values. Two LoRAs may then look
# alike although neither was trained on from the other.
_INITS_WITH_NONZERO_B = ("pissa", "olora", "orthogonal", "mica")


def find_continued_loras(stack: Sequence[SavedAdapter]) -> Iterator[Finding]:
    for lower, upper in combinations(stack, 2):
        share = measure_share_of_lower_lora_in_upper(lower, upper)
        start = str(upper.settings.get("init_lora_weights")).lower()
        what = (
            f"hold those of {lower.source} (inherited share {share:.2f}), which the stack would "
            "apply twice"
        )
        if share >= CONTINUED and not start.startswith(_INITS_WITH_NONZERO_B):
            fix = (
                "Give the upper adapter alone. If it really is a fresh LoRA, trained on the merged "
                "first stage, give that merged model as --model."
            )
            yield finding("adapter-mismatch", f"its weights already {what}", upper.source, fix=fix)
        elif share >= DOUBTFUL:
            fix = (
                "If it went on training the lower adapter, give it alone. If it is a fresh LoRA, "
                "trained on the merged first stage, the stack is right."
            )
            yield finding("adapter-doubtful", f"its weights may {what}", upper.source, fix=fix)


def measure_share_of_lower_lora_in_upper(lower: SavedAdapter, upper: SavedAdapter) -> float:
    """Return how much of an earlier LoRA's weights a later LoRA in the stack contains.

    It is about 1 if `upper` was trained on from `lower`, and about 0 if it started afresh.
    """
    below, above = _pair_lora_factors(lower), _pair_lora_factors(upper)
    layers = sorted(below.keys() & above.keys())
    layers = layers[:: len(layers) // _MOST_LAYERS + 1]
    shares = []
    for layer in layers:
        (a, b), (upper_a, upper_b) = (
            map(_limit_experts_and_zero_non_finite_values, below[layer]),
            map(_limit_experts_and_zero_non_finite_values, above[layer]),
        )
        if a.shape == upper_a.shape and b.shape == upper_b.shape:
            cosine = torch.cosine_similarity(a.flatten(), upper_a.flatten(), dim=0)
            upper_b = upper_b * (cosine > _LEAST_COSINE_OF_A)
        elif a.shape[:-2] == upper_a.shape[:-2] and b.shape[:-1] == upper_b.shape[:-1]:
            # The two LoRAs differ in rank, as after adapters are concatenated. To compare their B
            # matrices, the later LoRA's update B @ A is projected onto the earlier one's A.
            upper_b = (
                upper_b
                @ (upper_a @ torch.linalg.pinv(a))
                * _compute_lora_scale(upper)
                / _compute_lora_scale(lower)
            )
        else:
            continue
        shares += _measure_shares_of_weakest_singular_values(b, upper_b)
    return median(shares or [0.0])


def _measure_shares_of_weakest_singular_values(
    b: torch.Tensor, upper_b: torch.Tensor
) -> list[float]:
    """Return how much of `b` is in `upper_b`, along the singular vectors where `b` is smallest.

    Both are LoRA B matrices. For the smallest quarter of `b`'s nonzero singular values, `upper_b`
    is projected onto that value's singular vectors and divided by the value, so 1 means all of it.
    """
    left, strengths, right = torch.linalg.svd(b, full_matrices=False)
    shares = torch.diagonal(left.mT @ upper_b @ right.mT, dim1=-2, dim2=-1) / strengths
    is_used = strengths > _WEAKEST_BEYOND_ROUNDING * strengths[..., :1]
    is_weak = torch.arange(strengths.shape[-1]) >= is_used.sum(-1, keepdim=True) * 3 // 4
    return list(shares[is_used & is_weak].tolist())


def _pair_lora_factors(saved: SavedAdapter) -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    tensors = {
        strip_multimodal_and_compile_prefixes(key): tensor for key, tensor in saved.tensors.items()
    }
    return {
        key: (a, tensors[partner])
        for key, a in tensors.items()
        if ".lora_A." in key and (partner := key.replace(".lora_A.", ".lora_B.")) in tensors
    }


def _limit_experts_and_zero_non_finite_values(factor: torch.Tensor) -> torch.Tensor:
    """Return a LoRA matrix in float32, with only its first few experts and 0 for NaN or infinity.

    An adapter whose training diverged holds NaN, which is reported later, when its scores are
    checked.
    """
    return (factor[:_MOST_EXPERTS] if factor.ndim == 3 else factor).float().nan_to_num(0, 0, 0)


def _compute_lora_scale(saved: SavedAdapter) -> float:
    rank, alpha = saved.settings.get("r", 8), saved.settings.get("lora_alpha") or 8
    return float(alpha / (rank**0.5 if saved.settings.get("use_rslora") else rank))
