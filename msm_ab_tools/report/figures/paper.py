"""What all figures share: their style, their note and how they are saved."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from msm_ab_tools.core.findings import Finding, finding, listing, printable

FILE_TYPES = ("svg", "pdf", "png")
DIVERGING = matplotlib.colormaps["PuOr"]
PAGE_INCHES = 7.0
CHARACTER_INCHES = 0.066
LINE_INCHES = 0.135

# matplotlib takes each character from the first font that has it. It ships the first two.
_FONTS = (
    "DejaVu Sans",
    "STIXGeneral",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
_NOTE_SIZE = 7
_STYLE: Any = {
    "font.family": [font for font in _FONTS if font in font_manager.get_font_names()],
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.h_pad": 0.05,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a label must not start a formula
    "text.usetex": False,
    "savefig.dpi": 200,
    "svg.hashsalt": "msm-ab",
    "pdf.fonttype": 42,  # publishers refuse matplotlib's usual Type 3 fonts
}
_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}

# Every function that draws a figure is decorated with `@figure_style()`.
figure_style = partial(matplotlib.rc_context, _STYLE)


class PaperFigure(Figure):
    """A matplotlib figure that keeps its style when it is saved, and that a notebook shows.

    Attributes:
        findings: what a reader should know about the figure and its runs.
    """

    def __init__(
        self, width: float, height: float, notes: Iterable[str], omissions: Sequence[str]
    ) -> None:
        """The size is in inches. The notes and the omissions go below, and add to the height."""
        text = " ".join(filter(None, [*notes, *omissions]))
        lines = textwrap.wrap(printable(text), int(width / CHARACTER_INCHES * 8 / _NOTE_SIZE))
        super().__init__(figsize=(width, height + LINE_INCHES * len(lines)), layout="constrained")
        self.supxlabel("\n".join(lines), x=0.01, ha="left", size=_NOTE_SIZE, color="0.3")
        self.findings: list[Finding] = [finding("figure-incomplete", text) for text in omissions]

    @figure_style()
    def savefig(self, *arguments: Any, **options: Any) -> None:
        super().savefig(*arguments, **options)

    def as_file(self, file_type: str = "png") -> bytes:
        """The figure as a file. It has no date, so the same figure always gives the same bytes."""
        buffer = io.BytesIO()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            self.savefig(buffer, format=file_type, metadata=_WITHOUT_DATE[file_type])
        # matplotlib warns "Glyph 27169 (...) missing" each time that it meets such a character.
        code_points = re.findall(r"Glyph (\d+)", " ".join(map(str, warned)))
        if missing := {chr(int(code_point)) for code_point in code_points}:
            message = f"no font has {listing(sorted(missing))}, so a figure shows boxes"
            self.findings.append(finding("font-missing", message))
        return buffer.getvalue()

    _repr_png_ = as_file


def ink_on(shade: float) -> str:
    """The colour of text on a place, from 0 to 1, of the colour scale. Both its ends are dark."""
    return "black" if 0.2 < shade < 0.76 else "white"


def direction_label(low: str, high: str, inches: float) -> str:
    """Label an axis's two ends. The label takes two lines if it is longer than `inches`."""
    gap = "    " if CHARACTER_INCHES * (len(low) + len(high) + 6) <= inches else "\n"
    return f"← {printable(low)}{gap}{printable(high)} →"
