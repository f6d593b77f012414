"""Findings about scoring."""

from msm_ab_tools.codes.code import cannot_run, warning

SECTIONS = {
    "Scoring": {
        "low-precision": warning(
            "The run used half precision.",
            "Pass dtype=float32, or at least softmax_dtype=float32, in the model's arguments.",
        ),
        "fast-path-fallback": warning(
            "A fast way of scoring disagreed with a plain forward pass and was dropped.",
            "The scores come from a slower, exact way. Please report the architecture.",
        ),
        "out-of-memory": cannot_run(
            "One prompt alone does not fit in memory.",
            "Use a smaller dtype, or parallelize=True in the model's arguments.",
        ),
    },
}
