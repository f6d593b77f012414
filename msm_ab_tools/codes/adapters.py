"""Findings about adapters."""

from msm_ab_tools.codes.code import cannot_run, error

SECTIONS = {
    "Adapters": {
        "adapter-unavailable": cannot_run(
            "The adapter cannot be read.", "Give a folder or hub id that holds adapter_config.json."
        ),
        "adapter-mismatch": error(
            "The adapter's tensors do not all fit the model.",
            "Use the base model that the adapter was trained on.",
        ),
        "adapter-tokenizer": error(
            "The adapter's own tokenizer gives other tokens than the one in use.",
            "Use --model msmab, or pass tokenizer=ADAPTER in --model_args.",
        ),
    },
}
