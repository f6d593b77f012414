"""Wraps and measures labels, so that they fit narrow columns and figures."""

import re
from collections.abc import Iterable

from rich.cells import cell_len

from msm_ab_tools.core.findings import make_printable

# Matches a piece of a label that is kept on one line. The pieces of "msm_quality[step=2]@Claude"
# are msm_, quality, [step=2] and @Claude.
_PIECE = re.compile(
    r"""
    [@\[]?                  # what starts an arm or some tags
    [^-_/+@,\[ ]{1,20}      # a word, or a part of a very long one
    [-_/+, ]*               # the separators after it
    | .
    """,
    re.VERBOSE,
)


def wrap_label(label: str, width: int) -> str:
    """Break a label into lines at its separators. Only a very long word is itself broken."""
    lines = [""]
    for piece in _PIECE.findall(make_printable(label)):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def measure_label_width_and_height(labels: Iterable[str]) -> tuple[int, int]:
    """Returns the width of the longest line in characters, and the most lines in any label."""
    split = [label.split("\n") for label in labels] or [[""]]
    return max(cell_len(line) for lines in split for line in lines), max(map(len, split))
