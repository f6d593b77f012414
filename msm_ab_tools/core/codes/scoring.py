"""Findings about scoring."""

from msm_ab_tools.core.codes.code import cannot_run, info, warning

SECTIONS = {
    "Scoring": {
        "low-precision": warning(
            "The run used half precision.",
            "Score it again with msm-ab's own scorer, which is the default.",
        ),
        "fast-path-fallback": warning(
            "A fast way of scoring disagreed with a plain forward pass and was dropped.",
            "The scores come from a slower, exact way. Please report the architecture.",
        ),
        "fast-path-unproven": info(
            "A fast way of scoring or replying did not pass on a tiny model, so it was not used.",
            "Nothing to fix: the results come from a slower, exact way.",
        ),
        "length-limit": info(
            "Some inputs are past a limit of the model's rotary embedding or sparse attention.",
            "Nothing to fix: each has a pass of its own, which is exact and slower.",
        ),
        "rotary-limit-crossed": cannot_run(
            "In the harness's batches, an input past the rotary limit would change the others.",
            "Use msm-ab's own scorer. With a longrope embedding, --batch_size 1 is exact too.",
        ),
        "custom-forward": info(
            "The model has a hook or a changed forward pass, which batching could mislead.",
            "Nothing to fix: the scores include its effect. Without it, scoring is faster.",
        ),
        "out-of-memory": cannot_run(
            "One prompt alone does not fit in memory.",
            "Use a smaller dtype, or parallelize=True in the model's arguments.",
        ),
    },
}
