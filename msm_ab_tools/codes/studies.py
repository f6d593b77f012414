"""Findings about planning and running a study."""

from msm_ab_tools.codes.code import warning

SECTIONS = {
    "Studies": {
        "template-unknown": warning(
            "A cached hub adapter may have a template or tokenizer that is not in the cache.",
            "Run once with a connection, or name the template with --chat-template.",
        ),
    },
}
