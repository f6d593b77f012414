"""Fitting labels into little room while keeping them distinct."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from msm_ab_tools.core.findings import printable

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


def shortened(labels: Iterable[str], limit: int) -> dict[str, str]:
    """Map each label to one within `limit`, by dropping the parts that most labels share."""
    pieces = {label: tuple(_PIECE.findall(printable(label))) for label in labels}
    uses = Counter(piece for parts in pieces.values() for piece in set(parts))
    gaps = Counter(_gap(parts, place) for parts in pieces.values() for place in range(len(parts)))
    short = {}
    for label, parts in pieces.items():
        # A piece is kept if another label differs from this one in that piece alone.
        spare = [place for place in range(len(parts)) if gaps[_gap(parts, place)] == 1]
        spare.sort(key=lambda place: (uses[parts[place]], -abs(place - len(parts) / 2)))
        kept = list(parts)
        while spare and cell_len(_joined(kept)) > limit:
            kept[spare.pop()] = "…"
        short[label] = _joined(kept)
    repeats = Counter(short.values())
    return {k: text if repeats[text] == 1 else printable(k) for k, text in short.items()}


def _gap(pieces: tuple[str, ...], place: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return pieces[:place], pieces[place + 1 :]


def _joined(pieces: Sequence[str]) -> str:
    return re.sub("…+", "…", "".join(pieces))


def wrapped(label: str, width: int) -> str:
    """Break a label into lines at its separators. Only a very long word is itself broken."""
    lines = [""]
    for piece in _PIECE.findall(printable(label)):
        if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)


def size_of(labels: Iterable[str]) -> tuple[int, int]:
    """The most characters in a line, and the most lines in a label."""
    split = [label.split("\n") for label in labels] or [[""]]
    return max(cell_len(line) for lines in split for line in lines), max(map(len, split))
