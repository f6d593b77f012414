"""Every finding code, with its severity, meaning and fix, as in docs/reference/findings.md."""

from msm_ab_tools.core.codes import (
    adapters,
    answers,
    batteries,
    checkpoints,
    comparisons,
    figures,
    files,
    prompts,
    runs,
    scoring,
    studies,
)

_AREAS = (
    files,
    batteries,
    prompts,
    checkpoints,
    adapters,
    scoring,
    studies,
    runs,
    answers,
    comparisons,
    figures,
)

SECTIONS = {title: codes for area in _AREAS for title, codes in area.SECTIONS.items()}
CODES = {name: code for section in SECTIONS.values() for name, code in section.items()}
