"""What all figures share: their style, their caption and how they are saved."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure

from msm_ab_tools.core.findings import Finding, finding, join_first_few, make_printable

FILE_TYPES = ("svg", "pdf", "png")
PAGE_INCHES = 7.0
CHARACTER_INCHES = 0.066
LINE_INCHES = 0.135

# matplotlib takes each character from the first of these fonts that has it. The first two come with
# matplotlib, and the others are used if they are installed.
_FONTS = (
    "DejaVu Sans",
    "STIXGeneral",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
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
    "lines.linewidth": 1,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # a $ in a label must not start a formula
    "text.usetex": False,
    "savefig.dpi": 200,
    "svg.hashsalt": "msm-ab",
    "pdf.fonttype": 42,  # publishers refuse matplotlib's usual Type 3 fonts
}
OWN_MARK = "[written by msm-ab, which may replace this file]"
"""This text is in every figure and report, and marks the file as safe to overwrite.

It is long, since a user's own files may also mention msm-ab.
"""
_METADATA = {
    "svg": {"Date": None, "Creator": OWN_MARK},
    "pdf": {"CreationDate": None, "Creator": OWN_MARK},
    "png": {"Software": OWN_MARK},
}

# Every function that draws a figure is decorated with `@figure_style()`.
figure_style = partial(matplotlib.rc_context, _STYLE)


class PaperFigure(Figure):
    """A matplotlib figure that keeps its style when it is saved, and that a notebook shows.

    Attributes:
        caption: the text to print beside it. It is not drawn.
        findings: what a reader should know about the figure and its runs.
    """

    def __init__(
        self, width: float, height: float, notes: Iterable[str], omissions: Sequence[str]
    ) -> None:
        """The size is in inches.

        The caption is the notes, followed by the remarks on what was not drawn.
        """
        super().__init__(figsize=(width, height), layout="constrained")
        self.caption = make_printable(" ".join(filter(None, [*notes, *omissions])))
        self.findings: list[Finding] = [finding("figure-incomplete", text) for text in omissions]

    @figure_style()
    def savefig(self, *arguments: Any, **options: Any) -> None:
        super().savefig(*arguments, **options)

    def as_file(self, file_type: str = "png") -> bytes:
        """The figure as a file. It has no date, so the same figure always gives the same bytes."""
        buffer = io.BytesIO()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            self.savefig(buffer, format=file_type, metadata=_METADATA[file_type])
        # For a character that no font has, matplotlib warns "Glyph 27169 (...) missing", with the
        # character's code point.
        code_points = re.findall(r"Glyph (\d+)", " ".join(map(str, warned)))
        if missing := {chr(int(code_point)) for code_point in code_points}:
            message = f"no font has {join_first_few(sorted(missing))}, so a figure shows boxes"
            self.findings.append(finding("font-missing", message))
        return buffer.getvalue()

    _repr_png_ = as_file

    def as_files(self, *paths: Path) -> dict[Path, bytes]:
        """Returns the bytes to write to each path, in the format that its suffix names, and
        those of the caption for NAME.caption.txt.
        """
        files = {path: self.as_file(path.suffix[1:].lower()) for path in paths}
        caption = f"{self.caption}\n\n{OWN_MARK}\n"
        return files | {paths[0].with_suffix(".caption.txt"): caption.encode()}
