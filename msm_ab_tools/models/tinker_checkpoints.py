"""Adapters that are on Tinker: one checkpoint, or those of the cookbook's checkpoints.jsonl."""

import re
from pathlib import Path

from msm_ab_tools.core.findings import Finding, raise_on_error, refusal
from msm_ab_tools.core.naming import Tag, parse_tag_value
from msm_ab_tools.io.files import parse_json_lines, read_text

TINKER = "tinker"
ON_TINKER = re.compile(r"^tinker://|\.jsonl$")


def read_checkpoint_log(path: Path) -> dict[Tag, str]:
    """Read tinker-cookbook's checkpoints.jsonl, and return each checkpoint's path by its name.

    The name is the training step, or `final`. The field `batch` is not used, since it restarts in
    each epoch. If resumed training repeated a step, the later checkpoint counts.
    """
    paths: dict[Tag, str] = {}
    errors: list[Finding] = []
    for _, row in parse_json_lines(read_text(path), path, errors):
        match row:  # Other rows hold training state alone, which cannot be sampled.
            case {"sampler_path": str(sampler_path)}:
                name = row.get("name") or Path(sampler_path).name
                paths[parse_tag_value(str(name))] = sampler_path
    raise_on_error(errors)
    if not paths:
        fix = "Give the checkpoints.jsonl of a training that saved sampler weights."
        raise refusal("adapter-unavailable", "no line has a sampler_path", path, fix=fix)
    return paths
