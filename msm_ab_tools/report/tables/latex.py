"""A table as a LaTeX float that pdflatex compiles, with the packages booktabs and graphicx."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msm_ab_tools.report.labels import wrap_label
from msm_ab_tools.report.tables.table import WIDTH, Cell, Table, split_columns_to_fit_width

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_MATHS = {
    "●": r"\bullet",
    "◐": r"\circ",
    "≈": r"\approx",
    "†": r"^\dagger",
    "±": r"\pm",
    "≥": r"\geq",
    "≤": r"\leq",
    "≠": r"\neq",
    "\N{MULTIPLICATION SIGN}": r"\times",
    "→": r"\rightarrow",
}
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take these as arguments
    **{character: rf"\ensuremath{{{command}}}" for character, command in _MATHS.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
# Matches the characters that pdflatex can print in its default font encoding.
_PLAIN = re.compile(r"[ -~À-ÏÑ-Ýß-ïñ-ýÿ\u2013\u2014\u2018\u2019\u201c\u201d…]")
# Matches the hyphen in "-0.25", and not the one in "checkpoint-2".
_MINUS_SIGN = re.compile(r"(?<![\w.])-(?=\d)")
# This shrinks a tabular only if it is wider than the line.
_FIT_TO_LINE = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def _escape_character(character: str) -> str:
    if character in _ESCAPES or _PLAIN.match(character):
        return _ESCAPES.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{name.lower() if character.islower() else name.title()}}}"
    if unicodedata.decomposition(character).startswith("<super>"):
        return rf"\textsuperscript{{{_escape_latex(unicodedata.normalize('NFKC', character))}}}"
    # pdflatex would fail on a character that is not handled above, so its Unicode code point is
    # printed instead.
    return f"{{[U+{ord(character):04X}]}}"


def _escape_latex(text: str) -> str:
    return "".join(map(_escape_character, _MINUS_SIGN.sub("--", text)))


def format_as_latex(table: Table) -> str:
    """The title is the caption, and the notes go below. A wide table is split as in a terminal."""
    label = re.sub(r"[^a-z0-9]+", "-", table.title.lower()).strip("-")
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.title)}.}}\label{{tab:{label}}}",
        r"\small\setlength{\tabcolsep}{4pt}",
    ]
    for places in split_columns_to_fit_width(table):
        lines += _write_tabular(table, places)
    lines.append(rf"\par\smallskip\footnotesize\raggedright {_escape_latex(' '.join(table.notes))}")
    return "\n".join([*lines, r"\end{table}"])


def _write_tabular(table: Table, indices: Sequence[int]) -> Iterator[str]:
    def write_row(row: list[Cell]) -> Iterator[str]:
        """Each line of a cell gets a row of the tabular, so no further package is needed."""
        cells = (
            "\n".join(wrap_label(line, table.columns[place].max_width) for line in row[place])
            for place in indices
        )
        for texts in zip_longest(*map(str.splitlines, cells), fillvalue=""):
            yield " & ".join(map(_escape_latex, texts)) + r" \\"

    alignment = "".join("r" if table.columns[place].numeric else "l" for place in indices)
    yield rf"\par\smallskip{_FIT_TO_LINE}{{\begin{{tabular}}{{{alignment}}}\toprule"
    yield from write_row(table.headers)
    for heading, rows in table.groups.items():
        yield r"\midrule"
        for line in wrap_label(heading, WIDTH).splitlines():
            yield rf"\multicolumn{{{len(indices)}}}{{l}}{{\emph{{{_escape_latex(line)}}}}} \\"
        for row in rows:
            yield from write_row(row)
    yield r"\bottomrule\end{tabular}}"
