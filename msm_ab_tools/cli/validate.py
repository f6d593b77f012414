"""`msmab-validate`, which is also `msmab validate`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import (
    Format,
    StrictOption,
    expected_failures,
    make_app,
    say,
    show_tables,
)
from msm_ab_tools.findings import Finding, describe, exit_status, printable
from msm_ab_tools.report.data_formats import to_csv, to_json
from msm_ab_tools.report.tables import Column, make_table

if TYPE_CHECKING:
    from msm_ab_tools.validation import Validation

app = make_app("Check batteries, tokenizers and runs.")

FINDING_COLUMNS: list[Column[Finding]] = [
    Column("severity", lambda item: item.severity),
    Column("code", lambda item: item.code),
    Column("file", lambda item: item.path or ""),
    Column("line", lambda item: str(item.line or ""), numeric=True),
    Column("message", lambda item: item.message),
    Column("fix", lambda item: item.fix),
]


@app.command()
def validate(
    paths: Annotated[
        list[Path],
        typer.Argument(help="Battery files, folders of them, or harness output.", readable=False),
    ],
    tokenizer: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="Check every prompt's tokens with it. Repeatable."),
    ] = None,
    persona: options.Personas = None,
    chat_template: options.ChatTemplate = None,
    show_prompt: Annotated[
        bool, typer.Option("--show-prompt", help="Print one whole rendered prompt for each arm.")
    ] = False,
    value_words: Annotated[
        Path | None, typer.Option(help="Your own list of value words, one a line.")
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a tokenizer run its own code.")
    ] = False,
    output_format: Annotated[
        Literal["table", "json", "csv", "markdown"], typer.Option("--format")
    ] = "table",
    strict: StrictOption = False,
) -> None:
    """Check batteries, tokenizers and runs before they become a number."""
    from msm_ab_tools import validation

    with expected_failures(Format(output_format), "checked", "tokenizers"):
        result = validation.validate(
            paths,
            tokenizers=tokenizer or (),
            personas=persona or (),
            chat_template=chat_template,
            value_words=value_words,
            trust_remote_code=trust_remote_code,
        )
    status = exit_status(result.findings, strict)
    if output_format == Format.JSON:
        say(to_json(result.findings, {"checked": result.checked, "tokenizers": result.tokenizers}))
    elif output_format == Format.CSV:
        say(to_csv(result.findings))
    elif output_format == Format.MARKDOWN:
        table = make_table(_verdict(result, status), FINDING_COLUMNS, result.findings)
        show_tables([table], Format.MARKDOWN)
    else:
        _show_checked(result, show_prompt)
        say(describe(result.findings))
        say(_verdict(result, status))
    raise typer.Exit(status)


def _show_checked(result: "Validation", show_prompt: bool) -> None:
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


def _verdict(result: "Validation", status: int) -> str:
    counts = Counter(item.severity for item in result.findings)
    tally = f"{counts['error']} errors, {counts['warning']} warnings"
    return f"{'FAILED' if status else 'Passed'}: {len(result.checked)} checked, {tally}"
