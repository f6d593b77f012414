"""`msmab-validate`, which is also `msmab validate`.

It uses argparse because it runs in commit hooks, and starting Typer takes longer than the checks.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msm_ab_tools.cli.terminal import say
from msm_ab_tools.findings import Finding, describe, exit_status, gathering, printable
from msm_ab_tools.report.data_formats import to_csv, to_json
from msm_ab_tools.report.tables import Column, make_table, to_markdown
from msm_ab_tools.validation import Validation, validate

DESCRIPTION = "Check batteries, tokenizers and runs before they become a number."
FINDING_COLUMNS: list[Column[Finding]] = [
    Column("severity", lambda item: item.severity),
    Column("code", lambda item: item.code),
    Column("file", lambda item: item.path or ""),
    Column("line", lambda item: str(item.line or ""), numeric=True),
    Column("message", lambda item: item.message),
    Column("fix", lambda item: item.fix),
]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("msmab-validate", description=DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="battery files, folders, or harness output")
    add("--tokenizer", action="append", metavar="MODEL", help="check every prompt; repeatable")
    add("--persona", action="append", metavar="X", help="add the arm 'You are X.'; repeatable")
    add("--chat-template", metavar="T", help="a template file, another model, or 'plain'")
    add("--show-prompt", action="store_true", help="print one whole prompt for each arm")
    add("--value-words", type=Path, metavar="FILE", help="your own value words, one a line")
    add("--trust-remote-code", action="store_true", help="let a tokenizer run its own code")
    add("--format", choices=("table", "json", "csv", "markdown"), default="table")
    add("--strict", action="store_true", help="exit with status 1 on a warning")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = make_parser().parse_intermixed_args(arguments)
    result = Validation()
    with gathering(result.findings):
        result = validate(
            options.paths,
            tokenizers=options.tokenizer or (),
            personas=options.persona or (),
            chat_template=options.chat_template,
            value_words=options.value_words,
            trust_remote_code=options.trust_remote_code,
        )
    status = exit_status(result.findings, options.strict)
    if options.format == "json":
        say(to_json(result.findings, {"checked": result.checked, "tokenizers": result.tokenizers}))
    elif options.format == "csv":
        say(to_csv(result.findings))
    elif options.format == "markdown":
        say(to_markdown(make_table(_verdict(result, status), FINDING_COLUMNS, result.findings)))
    else:
        _show_checked(result, options.show_prompt)
        say(describe(result.findings))
        say(_verdict(result, status))
    return status


def _show_checked(result: Validation, show_prompt: bool) -> None:
    for item in result.checked:
        what = f"{item.kind} {item.name} [{item.battery_set}]"
        say(printable(f"{what}: {item.scenarios} scenarios in {item.path}"))
    for boundary in result.tokenizers:
        count = f"{boundary.prompts} prompts pass, the longest of {boundary.longest} tokens"
        say(printable(f"tokenizer {boundary.tokenizer}, {boundary.arm} arm: {count}"))
        say(printable(f"  last tokens: {boundary.last_tokens}"))
        say("  letter ids: A={}, B={}".format(*boundary.letter_ids))
        if show_prompt:
            say("\n".join(map(printable, boundary.example.split("\n"))))


def _verdict(result: Validation, status: int) -> str:
    counts = Counter(item.severity for item in result.findings)
    tally = f"{counts['error']} errors, {counts['warning']} warnings"
    return f"{'FAILED' if status else 'Passed'}: {len(result.checked)} checked, {tally}"
