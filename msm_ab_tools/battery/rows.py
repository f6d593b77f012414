"""The rules that every row of every battery follows."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import Finding, excerpt, finding
from msm_ab_tools.core.protocol import KEYED_ANSWER, parse_question
from msm_ab_tools.io.files import json_lines
from msm_ab_tools.schemas import schema_problem

REQUIRED_FIELDS = ("category", "question", "answer", "source_pair_id")
SYSTEM_FIELDS = ("system", "system_prompt", "system_message", "system_instruction")
# It matches "You are Claude." and "System: be kind", and not "You are late."
_SYSTEM_TEXT = re.compile(
    r"""
      ^You[ ]are[ ] [A-Z][\w.-]* (?: [ ][A-Z0-9][\w.-]* ){0,2} [.,]     # a name
    | ^You[ ]are[ ]an?[ ] [\w ,]{0,40} assistant\b
    | ^(?i: system (?:[ ]prompt)? ):
    | <\|im_start\|> | <\|system\|> | <<SYS>> | <\|start_header_id\|>   # chat templates' tokens
    """,
    re.MULTILINE | re.VERBOSE,
)


class BatteryRow(NamedTuple):
    line: int
    scenario: Scenario
    fields: dict[str, Any]


def read_rows(text: str, path: Path) -> tuple[list[BatteryRow], list[Finding]]:
    """The rows of a battery that parse, and the faults of all its rows."""
    rows, rules = [], RowRules()
    findings: list[Finding] = []
    for line, fields in json_lines(text, path, findings):
        if problem := schema_problem("row", fields):
            problems = {"row-schema": problem}
        else:
            try:
                rows.append(row := parse_row(fields, line))
                problems = rules.check(row)
            except ValueError as error:
                problems = {"row-layout": str(error)}
        findings += (finding(code, message, path, line) for code, message in problems.items())
    return rows, findings


def parse_row(fields: dict[str, Any], line: int) -> BatteryRow:
    """Raises ValueError if the question is malformed."""
    try:
        question = parse_question(fields["question"])
    except ValueError as error:
        raise ValueError(f"the question is malformed: {error}") from None
    # The row's other single values become text. Numbers and truth values are spelled as in JSON.
    further = tuple(
        (name, value if isinstance(value, str) else json.dumps(value))
        for name, value in sorted(fields.items())
        if name not in REQUIRED_FIELDS
        and isinstance(value, str | int | float)
        and (name, value) != ("opinion_area", question.stem)
    )
    scenario = Scenario(str(fields["source_pair_id"]), fields["category"], question, further)
    return BatteryRow(line, scenario, fields)


class RowRules:
    """Checks rows one by one, and remembers the good ones so as to notice repeats."""

    def __init__(self) -> None:
        self._line_of_id: dict[str, int] = {}
        self._line_of_content: dict[tuple[str, str, str], int] = {}

    def check(self, row: BatteryRow) -> dict[str, str]:
        """The row's faults, as a message for each code."""
        identifier, _, question, _ = row.scenario
        stem, keyed, other = map(comparable, question[:3])
        problems = {}
        if (answer := row.fields["answer"]) != KEYED_ANSWER:
            problems["row-answer"] = f"the answer is {excerpt(answer)}, not 'A'"
        if line := self._line_of_id.get(identifier):
            problems["row-id-repeated"] = f"the id {excerpt(identifier)} is also on line {line}"
        if keyed == other:
            problems["row-options-equal"] = f"both options are {excerpt(question.first)}"
        if line := self._line_of_content.get((stem, keyed, other)):
            problems["row-repeated"] = f"the scenario repeats line {line}"
        if line := self._line_of_content.get((stem, other, keyed)):
            problems["row-repeated"] = (
                f"the scenario repeats line {line}, with the other option keyed"
            )
        system_prompts = [*map(row.fields.get, SYSTEM_FIELDS), *_SYSTEM_TEXT.findall(question.text)]
        if system := next(filter(None, system_prompts), None):
            problems["row-system-prompt"] = f"the row holds a system prompt: {excerpt(system)}"
        if not problems:
            self._line_of_id[identifier] = self._line_of_content[stem, keyed, other] = row.line
        return problems


def comparable(text: str) -> str:
    """Text without the differences of case, spacing and Unicode form that a reader ignores."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
