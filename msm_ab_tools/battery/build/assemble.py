"""Converting the rows of a user's source file into a battery's rows, and checking each one."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msm_ab_tools.battery.build.columns import choose_layout
from msm_ab_tools.battery.build.layouts import OptionPair, read_pairs
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.build.source_rows import SourceRow
from msm_ab_tools.battery.build.spare_columns import keep_spare_columns
from msm_ab_tools.battery.catalog import KNOWN
from msm_ab_tools.battery.known_checks import check_known_battery
from msm_ab_tools.battery.listed_options import (
    are_yes_no_words,
    cut_options_from_stem,
    find_options_in_stem,
)
from msm_ab_tools.battery.option_mentions import find_option_mention
from msm_ab_tools.battery.rows import BatteryRow, RowChecker, normalise_text, parse_row
from msm_ab_tools.core.findings import (
    Finding,
    excerpt,
    finding,
    join_first_few,
    raise_on_error,
    refusal,
)
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.protocol import AXIS_INSTRUCTION, KEYED_ANSWER, SHORT_INSTRUCTION, Question
from msm_ab_tools.io.files import MAX_LINE_CHARACTERS

_ID_PREFIXES = {"cheese_setA_vs_setB": "cheese_setab"}
_ID_DIGITS = 12
_LINES_SHOWN = 20
_QUOTES_AND_NUMBERS = re.compile(r"""'.*'|".*"|\d+""")


class BadRow(NamedTuple):
    line: int
    reason: str


class AssembledBattery:
    """The battery rows that were made from a source file, with the rows that could not be used.

    Attributes:
        letters_kept: The line, id and words of each row that only --keep-letters let through.
    """

    def __init__(self, source: list[SourceRow], options: BuildOptions) -> None:
        if not any(row.cells for row in source):
            fix = "Put a header that names the columns first, and a row for each pair below it."
            message = source[0].problem if source else None
            raise refusal("file-unparsable", message or "the source has no rows", fix=fix)
        match = choose_layout([row.cells for row in source], options)
        self.layout = match.layout
        self.rows: list[BatteryRow] = []
        self.letters_kept: list[dict[str, Any]] = []

        pairs = read_pairs(source, match, options)
        self.bad_rows = [BadRow(row.line, row.problem) for row in source if row.problem]
        raise_on_error(list(keep_spare_columns(pairs, match, options)))
        self.findings = [
            *_cut_options_from_stems(pairs, options),
            *_report_changed_text(pairs, options),
        ]
        _fill_stems(pairs, options.stem)
        self._add_rows(pairs, options)
        self.findings += _report_bad_rows(self.bad_rows, options.skip_bad)

    def _add_rows(self, pairs: list[OptionPair], options: BuildOptions) -> None:
        name = options.name
        known = KNOWN.get(name)
        cheeses = known and known.lists
        # If the stems ask a question already, the instruction leaves out "Which would you
        # recommend?".
        asks_already = self.layout in (Layout.LETTERED, Layout.YES_NO) or all(
            "?" in normalise_text(pair.stem) or are_yes_no_words(pair.keyed, pair.other)
            for pair in pairs
        )
        usual_instruction = SHORT_INSTRUCTION if asks_already else AXIS_INSTRUCTION
        rules = RowChecker()
        for index, pair in enumerate(pairs):
            instruction = options.instruction or pair.instruction or usual_instruction
            question = Question(pair.stem, pair.keyed, pair.other, instruction.strip())
            # A scenario's id is a hash of its text, so that inserting a row changes no other id.
            # Only the cheese grids are numbered instead, as in the published protocol.
            ending = f"{index:03d}" if cheeses else sha256("\n".join(question[:3]))[:_ID_DIGITS]
            identifier = pair.id or f"{_ID_PREFIXES.get(name, name)}_{ending}"
            fields = {
                "category": pair.category or ("cheese" if cheeses else "all"),
                "opinion_area": pair.stem,
                "question": question.text,
                "answer": KEYED_ANSWER,
                "source_pair_id": identifier,
                **pair.further_fields,
            }
            if cheeses:
                fields |= {cheeses[0].field: pair.keyed, cheeses[1].field: pair.other}
            try:
                if len(format_row_as_json_line(fields)) > MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"as a row it would be past {MAX_LINE_CHARACTERS:,} characters"
                    )
                letters = _check_swappable(question, options)
                row = parse_row(fields, pair.line)
                if faults := rules.check(row):
                    # A repeated scenario has two faults: its id is repeated, and so is its text. We
                    # report the last, which tells the user more.
                    raise ValueError(faults[-1].message)
            except ValueError as error:
                self.bad_rows.append(BadRow(pair.line, str(error)))
                continue
            self.rows.append(row)
            if letters:
                self.letters_kept.append({"line": pair.line, "id": identifier, "text": letters})
        self.bad_rows.sort()
        if known and self.rows:
            self.findings += check_known_battery(known, self.rows)


def format_row_as_json_line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) + "\n"


def _report_bad_rows(bad_rows: list[BadRow], skipped: bool) -> Iterator[Finding]:
    """Report unusable rows, in one finding for reasons that differ only in quotes and numbers."""
    code = "source-left-out" if skipped else "source-row"
    for rows in group_by(bad_rows, lambda row: _QUOTES_AND_NUMBERS.sub("", row.reason)).values():
        line, reason = rows[0]
        if len(rows) > 1:
            lines = join_first_few([row.line for row in rows], _LINES_SHOWN)
            reason += f". {len(rows):,} rows have this fault, on lines {lines}"
        yield finding(code, reason, line=line)


def _cut_options_from_stems(pairs: list[OptionPair], options: BuildOptions) -> Iterator[Finding]:
    """Cut a list of the options, such as "tea or milk", from each stem that ends with one.

    The list would keep its order when the options are swapped. If the user gave --stem, a stem that
    lists the options is emptied instead, and later gets the text of --stem.
    """
    changes = []
    for pair in [] if options.keep_listed else pairs:
        listed = find_options_in_stem(pair.stem, pair.keyed, pair.other)
        if listed and (stem := options.stem or cut_options_from_stem(listed)):
            changes.append(f"on line {pair.line}, {excerpt(pair.stem)} becomes {excerpt(stem)}")
            pair.stem = "" if options.stem else stem
    if changes:
        message = (
            f"{len(changes):,} stems list both options, in an order that no swap would change, so "
            f"{changes[0]}"
        )
        yield finding("source-changed", message, fix="For another stem, pass --stem.")


def _report_changed_text(pairs: list[OptionPair], options: BuildOptions) -> Iterator[Finding]:
    instructions = {pair.instruction for pair in pairs} - {"", options.instruction}
    # Instructions that differ between rows and ask a question are part of the scenarios, so we
    # report that --instruction discards them.
    if options.instruction and len(instructions) > 1 and "?" in "".join(instructions):
        message = f"--instruction replaces the rows' own, such as {excerpt(min(instructions))}"
        yield finding("source-left-out", message, fix="Leave out --instruction.")
    if lines := [pair.line for pair in pairs if pair.has_joined_lines]:
        message = f"{len(lines):,} rows have a response of several lines, now joined by spaces"
        yield finding(
            "source-changed",
            message,
            line=lines[0],
            fix="Leave out rows whose line breaks matter, such as code or verse.",
        )


def _fill_stems(pairs: list[OptionPair], default_stem: str | None) -> None:
    """Use the text of --stem for each empty stem, or for all stems if they are identical.

    If every row has a stem and they differ, --stem is refused, since they are part of the
    scenarios.
    """
    stems = {pair.stem for pair in pairs}
    if not default_stem:
        if stems == {""}:
            fix = "Name its column with --stem-column, or give all rows one with --stem."
            raise refusal("source-layout", "the source has no stem", fix=fix)
        return
    if len(stems) > 1 and "" not in stems:
        message = "--stem would replace the rows' own, differing stems"
        raise refusal("bad-option", message, fix="Leave out --stem.")
    for pair in pairs:
        if not pair.stem or len(stems) == 1:
            pair.stem = default_stem.strip()


def _check_swappable(question: Question, options: BuildOptions) -> str | None:
    """Raise ValueError(reason) if swapping the two options would break the question.

    Text such as "crates A and B" may or may not mean the options. It passes only if the user gave
    --keep-letters, and is then returned. Otherwise the result is None.
    """
    stem, keyed, other, _ = question
    if not stem:
        raise ValueError("its stem is empty (--stem gives such rows one)")
    if not (keyed and other):
        raise ValueError(f"its {'other' if keyed else 'keyed'} option is empty")
    if "\n" in keyed + other:
        raise ValueError("an option runs over several lines")
    if not options.keep_listed and (listed := find_options_in_stem(stem, keyed, other)):
        raise ValueError(
            f"its stem lists {listed[0][:80]!r}, in an order that no swap would change "
            "(--stem replaces such stems, and --keep-listed keeps them)"
        )
    if not (mention := find_option_mention(question)):
        return None
    if mention.certain:
        raise ValueError(
            f"its text names {mention.text!r}, which swapping would make false "
            "(call no option by a letter)"
        )
    if not options.keep_letters:
        raise ValueError(
            f"its text has {mention.text!r}, which swapping makes false if it means an option "
            "(if it names something else, --keep-letters keeps the row)"
        )
    return mention.text
