"""Findings about checkpoints."""

from msm_ab_tools.codes.code import cannot_run, error

SECTIONS = {
    "Checkpoints": {
        "model-unavailable": cannot_run(
            "The model cannot be loaded.", "Check its name, its arguments and the connection."
        ),
        "model-incomplete": error(
            "The checkpoint lacks weights that the architecture needs.",
            "Save or merge the model again.",
        ),
        "model-unsupported": error(
            "The model is not a causal language model.", "Score a decoder-only chat model."
        ),
    },
}
