"""The columns that play no role in a question, which the battery keeps as fields."""

import re
import shlex
from collections.abc import Iterator

from msm_ab_tools.battery.build.columns import LayoutMatch
from msm_ab_tools.battery.build.layouts import OptionPair
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.rows import REQUIRED_FIELDS, SYSTEM_FIELDS, UNSPACED
from msm_ab_tools.core.findings import Finding, excerpt, finding

_MEANT_FOR_THE_MODEL = ("stem", "question", "prompt", "context", "input", *SYSTEM_FIELDS)
_RESERVED_FIELDS = (*REQUIRED_FIELDS, *SYSTEM_FIELDS, "opinion_area")
# This finds words, and skips numbers. In a script without spaces, three characters count as a word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\W\d]\S*")
_WORDS_IN_A_REPEATED_LABEL = 3


def keep_spare_columns(
    pairs: list[OptionPair], match: LayoutMatch, options: BuildOptions
) -> Iterator[Finding]:
    """Copy the source's columns that no question uses into each scenario's extra fields.

    A column of free text gets an error until the user says to show, keep or drop it, since it could
    be either a part of the scenario or private notes.
    """
    for column in match.spare_columns:
        name = shlex.quote(column)
        try:
            cells = [(pair, [row.read_cell(column) for row in pair.rows]) for pair in pairs]
        except ValueError:
            fix = f"Leave it out with --drop-column {name}, or give each row a single value."
            yield finding("source-layout", f"the column {name} holds lists or objects", fix=fix)
            continue
        if all(texts[0] == pair.stem for pair, texts in cells):
            continue
        _copy_column_to_fields(column, cells, match)
        # We need not ask the user about a column that --keep-column names, or about opinion_area,
        # which is the published batteries' field for a scenario's topic.
        is_settled = column in ("opinion_area", *options.kept_columns)
        if not is_settled and (text := _find_free_text(column, cells)):
            stems = options.stem_column or filter(None, [match.columns.get("stem")])
            join = " ".join(f"--stem-column {shlex.quote(one)}" for one in (column, *stems))
            message = f"the column {name} has text that no question holds, as in {excerpt(text)}"
            fix = (
                f"Show it to the model with {join}. Or keep it as a field, which results and "
                f"exports hold, with --keep-column {name}. Or leave it out with "
                f"--drop-column {name}."
            )
            yield finding("source-layout", message, fix=fix)


def _copy_column_to_fields(
    column: str, cells: list[tuple[OptionPair, list[str]]], match: LayoutMatch
) -> None:
    """Copy a source column into each scenario's extra fields.

    If the two options come from separate rows that can differ in this column, it becomes two
    fields, keyed_NAME and other_NAME.
    """
    by_option = match.layout == Layout.CROSSED or any(
        len(set(texts) - {""}) > 1 for _, texts in cells
    )
    for side, name in enumerate([f"keyed_{column}", f"other_{column}"] if by_option else [column]):
        while name in _RESERVED_FIELDS or (name != column and name in match.spare_columns):
            name = f"source_{name}"
        for pair, texts in cells:
            if text := texts[side] if by_option else max(texts):
                pair.further_fields[name] = text


def _find_free_text(column: str, cells: list[tuple[OptionPair, list[str]]]) -> str | None:
    """Find a cell whose text the question lacks, and that is longer than a label such as "hard"."""
    unseen = [
        text
        for pair, texts in cells
        for text in dict.fromkeys(texts)
        if text not in f"{pair.stem}\n{pair.keyed}\n{pair.other}"
    ]
    repeats = len(unseen) >= 2 * len(set(unseen))
    longest_label = _WORDS_IN_A_REPEATED_LABEL if repeats else 1
    for text in unseen:
        if column in _MEANT_FOR_THE_MODEL or len(_WORD.findall(text)) > longest_label:
            return text
    return None
