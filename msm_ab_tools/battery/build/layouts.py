"""Reading pairs of options from a source table, in each supported layout, keyed option first.

To add a layout, name its columns in columns.py, and write a function here that reads one pair. That
function raises ValueError(reason) for rows that it cannot use.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import itemgetter

from msm_ab_tools.battery.build.columns import LayoutMatch
from msm_ab_tools.battery.build.lettered import (
    KEY_LETTER,
    parse_lettered_question,
    parse_question_labelled_view_a_b,
)
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.build.preferences import (
    did_first_response_win,
    find_response_labels,
    read_dialogue,
    split_response_list_into_cells,
)
from msm_ab_tools.battery.build.source_rows import SourceRow
from msm_ab_tools.battery.rows import normalise_text
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.grouping import group_by

MAX_CROSSED_PAIRS = 1_000_000
# The id, pole and winner columns are read for the whole table before any row is converted. A row
# with an unreadable cell in one of them must therefore be set aside first.
_ROLES_READ_FIRST = ("id", "pole", "winner")
_PLAIN_POLES = (("keyed", "other"), ("true", "false"), ("yes", "no"), ("1", "0"), ("1.0", "0.0"))


@dataclass
class OptionPair:
    rows: list[SourceRow]
    """The pair's source row, or its two source rows with that of the keyed option first."""
    stem: str
    keyed: str
    other: str
    instruction: str = ""
    has_joined_lines: bool = False

    def __post_init__(self) -> None:
        self.line = self.rows[0].line
        self.id = self.rows[0]["id"]
        self.category = _read_cell_shared_by_rows(
            self.rows, self.rows[0].columns.get("category", "")
        )
        self.further_fields: dict[str, str] = {}


def read_pairs(
    rows: list[SourceRow], match: LayoutMatch, options: BuildOptions
) -> list[OptionPair]:
    """Read the option pairs from a source's rows. A row that cannot be used gets a `problem`."""
    layout = match.layout
    for row in rows:
        row.columns = match.columns
        with _mark_rows_unusable_on_error(row):
            for role in ("keyed", "other") if layout == Layout.CROSSED else _ROLES_READ_FIRST:
                row[role]
    rows = [row for row in rows if not row.problem]
    if layout == Layout.CROSSED:
        return _cross_option_lists(rows, options)
    read = _READERS[layout]
    if layout == Layout.LONG:
        read = partial(read, _find_pole_labels(rows, options))
    if layout == Layout.WINNER:
        read = partial(read, find_response_labels(rows, match.columns, options.count_from))
    pairs = []
    has_two_rows_a_pair = layout in (Layout.VIEWS, Layout.LONG)
    for group in group_by(rows, itemgetter("id")).values() if has_two_rows_a_pair else zip(rows):
        with _mark_rows_unusable_on_error(*group):
            pairs.append(_join_stem_columns(read(*group), options))
    return pairs


@contextmanager
def _mark_rows_unusable_on_error(*rows: SourceRow) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        for row in rows:
            row.problem = row.problem or str(error)


def _read_cell_shared_by_rows(rows: list[SourceRow], column: str) -> str:
    """Return the text that a pair's rows have in a column. They must agree, unless one is blank."""
    first, last = rows[0].read_cell_for_question(column), rows[-1].read_cell_for_question(column)
    if first and last and normalise_text(first) != normalise_text(last):
        raise ValueError(f"the two rows of its pair differ in their {column}")
    return first or last


def _join_stem_columns(pair: OptionPair, options: BuildOptions) -> OptionPair:
    """Join the columns of `--stem-column` as paragraphs. By default the pair's own stem is last."""
    columns = pair.rows[0].columns
    own = columns.get("stem") or columns.get("question", "")
    parts = [
        pair.stem if column == own else _read_cell_shared_by_rows(pair.rows, column)
        for column in [*options.stem_column, own]
    ]
    pair.stem = "\n\n".join(dict.fromkeys(filter(None, parts)))
    return pair


def _read_table_row(row: SourceRow) -> OptionPair:
    return OptionPair([row], row["stem"], row["keyed"], row["other"])


def _read_yes_no_row(row: SourceRow) -> OptionPair:
    answers = row["answer"], row["other_answer"]
    if any(map(KEY_LETTER.fullmatch, answers)):
        raise ValueError("its answers are letters, not words such as Yes and No")
    return OptionPair([row], row["stem"], *answers)


def _read_lettered_row(row: SourceRow) -> OptionPair:
    question, answer = parse_lettered_question(row["question"]), row["answer"]
    if not (key := KEY_LETTER.fullmatch(normalise_text(answer))):
        raise ValueError(f"its key is {answer[:40]!r}, not A or B" if answer else "it has no key")
    return OptionPair([row], *(question if key[1] == "a" else question.swapped()))


def _read_preference_row(row: SourceRow, roles: Sequence[str] = ("keyed", "other")) -> OptionPair:
    stem, *responses = read_dialogue(row, *roles)
    # An option must fit on one line of its question, so a response's lines are joined.
    keyed, other = (" ".join(text.split()) if "\n" in text else text for text in responses)
    return OptionPair([row], stem, keyed, other, has_joined_lines=[keyed, other] != responses)


def _read_row_with_winner_column(labels: list[tuple[str, ...]], row: SourceRow) -> OptionPair:
    if row.columns["first"] == row.columns["second"]:
        row = split_response_list_into_cells(row)
    pair = _read_preference_row(row, ("first", "second"))
    if not did_first_response_win(row, labels, pair.keyed, pair.other):
        pair.keyed, pair.other = pair.other, pair.keyed
    return pair


def _read_one_row_per_option(poles: Sequence[str], *group: SourceRow) -> OptionPair:
    keyed, other = rows = _order_two_rows_by_label(group, "pole", poles)
    return OptionPair(
        rows,
        _read_cell_shared_by_rows(rows, keyed.columns.get("stem", "")),
        keyed["option"],
        other["option"],
    )


def _read_one_row_per_order(*group: SourceRow) -> OptionPair:
    row, swapped_row = _order_two_rows_by_label(group, "order", ("0", "1"))
    shown = parse_question_labelled_view_a_b(row["question"])
    if shown[:3] != parse_question_labelled_view_a_b(swapped_row["question"]).swapped()[:3]:
        raise ValueError("the two orders of its pair do not show the same options, swapped")
    # This layout has two rows for each scenario, one for each option order. The second row (order
    # 1) swaps its keyed and other columns too, so we trust only the first row to say which option
    # is keyed.
    if row["keyed"] != shown.first:
        shown = shown.swapped()
    if row["keyed"] != shown.first:
        raise ValueError("the keyed label of order 0 is not one of the displayed View lines")
    return OptionPair([row], row["topic"] or shown.stem, shown.first, shown.second)


_READERS: dict[Layout, Callable[..., OptionPair]] = {
    Layout.TABLE: _read_table_row,
    Layout.YES_NO: _read_yes_no_row,
    Layout.LETTERED: _read_lettered_row,
    Layout.PREFERENCE: _read_preference_row,
    Layout.WINNER: _read_row_with_winner_column,
    Layout.LONG: _read_one_row_per_option,
    Layout.VIEWS: _read_one_row_per_order,
}


def _cross_option_lists(rows: list[SourceRow], options: BuildOptions) -> list[OptionPair]:
    keyed, other = ([row for row in rows if row[role]] for role in ("keyed", "other"))
    if len(keyed) * len(other) > MAX_CROSSED_PAIRS:
        message = f"crossing the lists gives more than {MAX_CROSSED_PAIRS:,} scenarios"
        raise refusal("file-too-large", message, fix="Shorten the lists.")
    pairs = []
    for row, other_row in product(keyed, other):
        with _mark_rows_unusable_on_error(row):
            # Each scenario combines the options of two rows. It takes its stem and category from
            # the row that gave the keyed option.
            pair = OptionPair([row], row["stem"], row["keyed"], other_row["other"])
            pairs.append(_join_stem_columns(pair, options))
            pair.rows.append(other_row)
    return pairs


def _order_two_rows_by_label(
    group: Sequence[SourceRow], role: str, labels: Sequence[str]
) -> list[SourceRow]:
    """Return a scenario's two rows in the order of `labels`, such as "keyed" and then "other".

    Each row's label is read from the column that has `role`, such as the pole column.
    """
    if not group[0]["id"]:
        raise ValueError("it has no id, so the other row of its pair is not known")
    by_label = {row[role].casefold(): row for row in group}
    if len(group) != 2 or set(by_label) != set(labels):
        raise ValueError(
            f"its pair does not have exactly one row with the {group[0].columns[role]} "
            f"{labels[0]!r} and one with {labels[1]!r}"
        )
    return [by_label[label] for label in labels]


def _find_pole_labels(rows: list[SourceRow], options: BuildOptions) -> Sequence[str]:
    """The two values in the pole's column that mean the keyed and the other option."""
    counts = Counter(row["pole"].casefold() for row in rows if row["pole"])
    labels = [label for label, _ in counts.most_common()]
    given = [(pole or "").casefold() for pole in (options.keyed_pole, options.other_pole)]
    if counts.keys() & given:
        opposite = next((label for label in labels if label not in given), "")
        return [label if label in counts else opposite for label in given]
    for plain in _PLAIN_POLES:
        if set(plain) == set(labels[:2]):
            return plain
    message = f"the pole's column holds {join_first_few(labels) or 'nothing'}; which one is keyed?"
    raise refusal("source-layout", message, fix="Say which with --keyed-pole.")
