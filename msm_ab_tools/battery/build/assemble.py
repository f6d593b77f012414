"""From a source's rows to a battery's, under the same rules that the validator applies."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from msm_ab_tools.battery.build.columns import LayoutMatch, require_layouts
from msm_ab_tools.battery.build.layouts import Pair, read_pairs
from msm_ab_tools.battery.build.options import BuildOptions, Layout
from msm_ab_tools.battery.build.source_rows import SourceRow
from msm_ab_tools.battery.build.spare_columns import keep_spare_columns
from msm_ab_tools.battery.catalog import CHEESE_STEM, KNOWN
from msm_ab_tools.battery.known_checks import check_known
from msm_ab_tools.battery.listed_options import are_verdicts, listed_options, question_before
from msm_ab_tools.battery.option_mentions import mention_of_an_option
from msm_ab_tools.battery.rows import BatteryRow, RowRules, parse_row
from msm_ab_tools.core.codes import CODES
from msm_ab_tools.core.findings import Finding, excerpt, finding, listing, raise_on_error, refusal
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.core.protocol import AXIS_INSTRUCTION, KEYED_ANSWER, SHORT_INSTRUCTION, Question
from msm_ab_tools.io.files import MAX_LINE_CHARACTERS

_ID_PREFIXES = {"cheese_setA_vs_setB": "cheese_setab"}
_ID_DIGITS = 12
_BAD_ROWS_LISTED_ONE_BY_ONE = 3
_LINES_SHOWN = 20
_QUOTES_AND_NUMBERS = re.compile(r"""'.*'|".*"|\d+""")


class BadRow(NamedTuple):
    line: int
    reason: str
    remedy: str = ""
    """A sentence with the flag that would keep the row, if there is one."""


class Assembly:
    """What becomes of a source's rows when they are read in one layout.

    Attributes:
        options: The user's options, with the poles' names added if the source gives them.
        letters_kept: The line, id and words of each row that only --keep-letters let through.
    """

    def __init__(self, source: list[SourceRow], match: LayoutMatch, options: BuildOptions) -> None:
        match.refuse_rivals()
        self.layout = match.layout
        self.rows: list[BatteryRow] = []
        self.letters_kept: list[dict[str, Any]] = []
        self.findings: list[Finding] = []

        source = [replace(row, columns=match.columns) for row in source]
        pairs, self.options = read_pairs(source, match, options)
        self.bad_rows = [BadRow(row.line, row.problem) for row in source if row.problem]
        raise_on_error(list(keep_spare_columns(pairs, match, options)))
        if not options.keep_listed:
            self.findings += _cut_listed_options(pairs, options.stem)
        self.findings += _report_changed_text(pairs, options)
        _fill_stems(pairs, options)
        self._add_rows(pairs)

    def _add_rows(self, pairs: list[Pair]) -> None:
        name = self.options.name
        known = KNOWN.get(name)
        cheeses = known and known.lists
        fixed_instruction = self.options.instruction or (known and known.instruction)
        # A pair that is a question already needs no "Which would you recommend?".
        asks_already = self.layout in (Layout.LETTERED, Layout.YES_NO) or all(
            "?" in pair.stem or are_verdicts(pair.keyed, pair.other) for pair in pairs
        )
        usual_instruction = SHORT_INSTRUCTION if asks_already else AXIS_INSTRUCTION
        rules = RowRules()
        for index, pair in enumerate(pairs):
            instruction = fixed_instruction or pair.instruction or usual_instruction
            question = Question(pair.stem, pair.keyed, pair.other, instruction.strip())
            # An id follows its text, so that it survives a row being inserted above. Only the
            # cheese grids are numbered, as the protocol has them.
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
                if len(row_line(fields)) > MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"as a row it would be past {MAX_LINE_CHARACTERS:,} characters"
                    )
                letters = _check_swappable(question, self.options)
                row = parse_row(fields, pair.line)
                if faults := rules.check(row):
                    # A repeated scenario repeats its id too, which is the earlier fault.
                    raise ValueError(faults[-1].message)
            except ValueError as error:
                self.bad_rows.append(BadRow(pair.line, *error.args))
                continue
            self.rows.append(row)
            if letters:
                self.letters_kept.append({"line": pair.line, "id": identifier, "text": letters})
        self.bad_rows.sort()
        if known and self.rows:
            self.findings += check_known(known, self.rows)


def row_line(fields: dict[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) + "\n"


def assemble(source: list[SourceRow], options: BuildOptions) -> Assembly:
    """Read the source in the likeliest layout that its columns fit."""
    if not source:
        fix = "Put a header that names the columns first, and a row for each pair below it."
        raise refusal("file-unparsable", "the source has no rows", fix=fix)
    if not (header := list(dict.fromkeys(column for row in source for column in row.cells))):
        raise refusal("source-layout", f"no row can be read: {source[0].problem}")
    likeliest, *others = require_layouts(header, options)
    assembly = Assembly(source, likeliest, options)
    if assembly.rows or not others:
        return assembly
    # These layouts have a question and an answer too, so only the cells tell them from lettered.
    looks_lettered = others[0].layout in (Layout.YES_NO, Layout.WINNER) or options.stem_column
    if likeliest.layout == Layout.LETTERED and looks_lettered:
        second = Assembly(source, others[0], options)
        if second.rows:
            return second
    remedy = f"The columns also fit --layout {others[0].layout}."
    assembly.bad_rows = [row._replace(remedy=row.remedy or remedy) for row in assembly.bad_rows]
    return assembly


def report_bad_rows(bad_rows: list[BadRow], skipped: bool) -> Iterator[Finding]:
    """Rows whose reasons differ only in quoted text and numbers have one fault, and one message."""
    code = "source-left-out" if skipped else "source-row"
    by_fault = grouped(bad_rows, lambda row: (_QUOTES_AND_NUMBERS.sub("", row.reason), row.remedy))
    for rows in by_fault.values():
        if len(rows) > _BAD_ROWS_LISTED_ONE_BY_ONE:
            line, reason, remedy = rows[0]
            lines = listing([row.line for row in rows], _LINES_SHOWN)
            reason += f". {len(rows):,} rows have this fault, on lines {lines}"
            rows = [BadRow(line, reason, remedy)]
        for line, reason, remedy in rows:
            yield finding(code, reason, line=line, fix=f"{CODES[code].fix} {remedy}".strip())


def _cut_listed_options(pairs: list[Pair], given_stem: str | None) -> Iterator[Finding]:
    """Take the options out of the stems that list them, or leave those stems to `--stem`."""
    changes = []
    for pair in pairs:
        listed = listed_options(pair.stem, pair.keyed, pair.other)
        if listed and (stem := given_stem or question_before(listed)):
            changes.append((pair.line, f"{excerpt(pair.stem)} becomes {excerpt(stem)}"))
            pair.stem = "" if given_stem else stem
    if changes:
        line, example = changes[0]
        message = (
            f"{len(changes):,} stems list both options, in an order that no swap would change, so "
            f"{example}"
        )
        yield finding("source-changed", message, line=line, fix="For another stem, pass --stem.")


def _report_changed_text(pairs: list[Pair], options: BuildOptions) -> Iterator[Finding]:
    instructions = {pair.instruction for pair in pairs} - {"", options.instruction}
    # Questions that differ from row to row are part of the scenarios.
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


def _fill_stems(pairs: list[Pair], options: BuildOptions) -> None:
    """Apply `--stem`, which fills empty stems or replaces one that all rows share.

    It may not replace stems that differ, because those are part of the scenarios.
    """
    given, known = options.stem, KNOWN.get(options.name)
    default = given or (CHEESE_STEM if known and known.lists else "")
    stems = {pair.stem for pair in pairs}
    if given and len(stems) > 1 and "" not in stems:
        message = "--stem would replace the rows' own, differing stems"
        raise refusal("bad-option", message, fix="Leave out --stem.")
    if stems == {""} and not default:
        fix = "Name its column with --stem-column, or give all rows one with --stem."
        raise refusal("source-layout", "the source has no stem", fix=fix)
    for pair in pairs:
        if not pair.stem or (given and len(stems) == 1):
            pair.stem = default.strip()


def _check_swappable(question: Question, options: BuildOptions) -> str | None:
    """Raise ValueError(reason, remedy) if the options cannot be swapped. The remedy is optional.

    Returns the doubtful words that only --keep-letters let through, if there are any.
    """
    stem, keyed, other, _ = question
    if not stem:
        raise ValueError("its stem is empty", "--stem gives such rows a stem.")
    if not (keyed and other):
        raise ValueError(f"its {'other' if keyed else 'keyed'} option is empty")
    if "\n" in keyed + other:
        raise ValueError("an option runs over several lines")
    if not options.keep_listed and (listed := listed_options(stem, keyed, other)):
        reason = f"its stem lists {listed[0][:80]!r}, in an order that no swap would change"
        raise ValueError(reason, "--stem replaces such stems, and --keep-listed keeps them.")
    if not (mention := mention_of_an_option(question)):
        return None
    if mention.certain:
        reason = f"its text names {mention.text!r}, which swapping would make false"
        raise ValueError(reason, "Call no option by a letter.")
    if not options.keep_letters:
        reason = f"its text has {mention.text!r}, which swapping makes false if it means an option"
        raise ValueError(reason, "If such words name other things, --keep-letters keeps the row.")
    return mention.text
