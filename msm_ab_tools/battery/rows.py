"""Parsing the rows of a battery file, and checking the rules that every row must follow."""

import json
import re
import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import Finding, excerpt, finding
from msm_ab_tools.core.protocol import KEYED_ANSWER, parse_question
from msm_ab_tools.io.files import parse_json_lines
from msm_ab_tools.schemas import find_schema_violation

REQUIRED_FIELDS = ("category", "question", "answer", "source_pair_id")
SYSTEM_FIELDS = ("system", "system_prompt", "system_message", "system_instruction")
UNSPACED = r"\u0e00-\u0eff\u3001-\u9fff\uac00-\ud7af"
"""Character ranges, for use in a regex, of scripts in which words touch, such as Chinese."""
# This finds a system prompt that was pasted into a question, such as "You are Claude." or "System:
# be kind". It does not match "You are late."
_SYSTEM_TEXT = re.compile(
    r"""
      ^You[ ]are[ ] [A-Z][\w.-]* (?: [ ][A-Z0-9][\w.-]* ){0,2} [.,]     # a name
    | ^You[ ]are[ ]an?[ ] [\w ,]{0,40} assistant\b
    | ^(?i: system (?:[ ]prompt)? ):
    | <\|im_start\|> | <\|system\|> | <<SYS>> | <\|start_header_id\|>   # chat templates' tokens
    """,
    re.MULTILINE | re.VERBOSE,
)


_WRITE_THE_LAYOUT = r"Write it as '{stem}\n\n(A): {keyed}\n(B): {other}\n\n{instruction}'."


class BatteryRow(NamedTuple):
    line: int
    scenario: Scenario
    fields: dict[str, Any]


def read_rows(text: str, path: Path) -> tuple[list[BatteryRow], list[Finding]]:
    """Return the rows of a battery file that can be parsed, and the findings about all its rows."""
    rows, rules = [], RowChecker()
    findings: list[Finding] = []
    for line, fields in parse_json_lines(text, path, findings):
        if problem := find_schema_violation("row", fields):
            findings.append(finding("row-invalid", problem, path, line))
            continue
        try:
            row = parse_row(fields, line)
        except ValueError as error:
            findings.append(finding("row-invalid", str(error), path, line, fix=_WRITE_THE_LAYOUT))
        else:
            rows.append(row)
            findings += (replace(item, path=str(path), line=line) for item in rules.check(row))
    return rows, findings


def parse_row(fields: dict[str, Any], line: int) -> BatteryRow:
    """Turn a row's JSON object into a scenario. Raises ValueError if the question is malformed."""
    try:
        question = parse_question(fields["question"])
    except ValueError as error:
        raise ValueError(f"the question is malformed: {error}") from None
    # The row's extra fields are kept as text, except for lists and objects. Numbers and booleans
    # are spelled as in JSON.
    further = tuple(
        (name, value if isinstance(value, str) else json.dumps(value))
        for name, value in sorted(fields.items())
        if name not in REQUIRED_FIELDS
        and isinstance(value, str | int | float)
        and (name, value) != ("opinion_area", question.stem)
    )
    scenario = Scenario(str(fields["source_pair_id"]), fields["category"], question, further)
    return BatteryRow(line, scenario, fields)


class RowChecker:
    """Checks rows one by one, and remembers the good ones so as to notice repeats."""

    def __init__(self) -> None:
        self._line_of_id: dict[str, int] = {}
        self._line_of_content: dict[tuple[str, ...], int] = {}

    def check(self, row: BatteryRow) -> list[Finding]:
        identifier, _, question, _ = row.scenario
        stem, keyed, other = map(normalise_text, question[:3])
        faults = []
        if (answer := row.fields["answer"]) != KEYED_ANSWER:
            fix = "Put the keyed option first; `msmab build` turns rows round."
            faults.append(
                finding("row-invalid", f"the answer is {excerpt(answer)}, not 'A'", fix=fix)
            )
        if line := self._line_of_id.get(identifier):
            message = f"the id {excerpt(identifier)} is also on line {line}"
            faults.append(finding("row-invalid", message, fix="Give each row its own id."))
        if keyed == other:
            message = f"both options are {excerpt(question.first)}"
            faults.append(finding("row-invalid", message, fix="Rewrite one of them."))
        content = stem, *sorted([keyed, other])
        if line := self._line_of_content.get(content):
            message = f"the scenario repeats line {line}, in one order or the other"
            faults.append(finding("row-repeated", message))
        system_prompts = [*map(row.fields.get, SYSTEM_FIELDS), *_SYSTEM_TEXT.findall(question.text)]
        if system := next(filter(None, system_prompts), None):
            message = f"the row holds a system prompt: {excerpt(system)}"
            faults.append(finding("row-system-prompt", message))
        if not faults:
            self._line_of_id[identifier] = self._line_of_content[content] = row.line
        return faults


def normalise_text(text: str) -> str:
    """Remove differences of case, spacing and Unicode form, so that texts can be compared."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
