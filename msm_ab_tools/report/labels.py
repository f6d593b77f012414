"""Fitting labels into little room."""

import re
from collections.abc import Iterable

from rich.cells import cell_len

from msm_ab_tools.core.findings import make_printable

# A piece of a label. "msm_quality[step=2]@Claude" has msm_, quality, [step=2] and @Claude.
_PIECE = re.compile(
    r"""
    [@\[]?                  # what starts an arm or some tags
    [^-_/+@,\[ ]{1,20}      # a word, or a part of a very long one
    [-_/+, ]*               # the separators after it
    | .
    """,
    re.VERBOSE,
)


def wrapped(label: str, width: int) -> str:
    """Break a label into lines at its separators. Only a very long word is itself broken."""
    lines = [""]
    for piece in _PIECE.findall(make_printable(label)):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def size_of(labels: Iterable[str]) -> tuple[int, int]:
    """The most characters in a line, and the most lines in a label."""
    split = [label.split("\n") for label in labels] or [[""]]
    return max(cell_len(line) for lines in split for line in lines), max(map(len, split))
