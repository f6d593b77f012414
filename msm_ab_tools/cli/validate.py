"""`msmab-validate`, which is also `msmab validate`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import make_dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from msm_ab_tools.cli.output import StrictOption
from msm_ab_tools.cli.terminal import handle_closed_or_full_streams, print_text
from msm_ab_tools.core.findings import (
    choose_exit_status,
    collect_errors,
    format_findings,
    make_printable,
)
from msm_ab_tools.core.naming import parse_key_value_pairs
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.report.data_formats import format_as_csv, format_as_json
from msm_ab_tools.report.tables.table import format_as_markdown, format_for_terminal, make_table
from msm_ab_tools.validation.checks import Validation
from msm_ab_tools.validation.checks import validate as run_checks
from msm_ab_tools.validation.tables import FINDING_COLUMNS, make_audit_tables, make_corpus_tables

COMMAND_SETTINGS = {"help_option_names": ["-h", "--help"]}


class _StreamSafeTyperApp(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with handle_closed_or_full_streams():
            return super().__call__(*arguments, **options)


def make_typer_app(description: str | None = None) -> typer.Typer:
    """Make a typer app with the settings that `msmab` and `msmab-validate` share."""
    return _StreamSafeTyperApp(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they can print local variables, such as a token
        rich_markup_mode=None,
    )


def validate(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH", help="Battery files, folders, a set's name, or harness output."
        ),
    ],
    tokenizer: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Check every prompt. Repeatable.")
    ] = None,
    # The next five flags are written out here. `msmab run` generates them from its pydantic
    # settings, but importing pydantic would slow the validator's start.
    persona: Annotated[
        list[str] | None, typer.Option(metavar="X", help="Add the arm 'You are X.' Repeatable.")
    ] = None,
    system: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT|NAME=@FILE", help="Add an arm with any text. Repeatable."),
    ] = None,
    conversation: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILE",
            help="Add an arm whose earlier turns are in a JSON file. Repeatable.",
        ),
    ] = None,
    wordings: Annotated[
        str | None, typer.Option(metavar="all|NAME,...|FILE", help="Ask in these wordings too.")
    ] = None,
    chat_template: Annotated[
        str | None, typer.Option(help="A template file, another model, or 'plain' (off-protocol).")
    ] = None,
    show_prompt: Annotated[
        bool, typer.Option("--show-prompt", help="Print one whole prompt for each arm.")
    ] = False,
    value_words: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own value words, one a line.", readable=False),
    ] = None,
    trust_remote_code: Annotated[
        bool, typer.Option("--trust-remote-code", help="Let a tokenizer run its own code.")
    ] = False,
    audit: Annotated[
        bool,
        typer.Option("--audit", help="Look for what, other than the value, could give a score."),
    ] = False,
    corpus: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Training text to look for the items in: text, JSON Lines or Parquet, or a "
            "folder of them. Repeatable.",
        ),
    ] = None,
    output_format: Annotated[
        Literal["table", "json", "csv", "markdown"],
        typer.Option("--format", help="How to print the result."),
    ] = "table",
    strict: StrictOption = False,
) -> None:
    """Check batteries, tokenizers and runs before they become a number."""
    result = Validation()
    with collect_errors(result.findings):
        result = run_checks(
            paths,
            tokenizers=tokenizer or (),
            personas=persona or (),
            systems=parse_key_value_pairs(system, "NAME=TEXT or NAME=@FILE"),
            conversations=parse_key_value_pairs(conversation, "NAME=FILE"),
            wordings=wordings,
            chat_template=chat_template,
            value_words=value_words,
            trust_remote_code=trust_remote_code,
            audit=audit,
            corpus=corpus or (),
        )
    status = choose_exit_status(result.findings, strict)
    counts = Counter(item.severity for item in result.findings)
    verdict = (
        f"{'FAILED' if status else 'Passed'}: {len(result.checked)} checked, "
        f"{counts['error']} errors, {counts['warning']} warnings"
    )
    print_text(_format_validation(result, output_format, verdict, show_prompt))
    raise typer.Exit(status)


def main() -> None:
    """The script `msmab-validate`, which starts without loading the other commands."""
    app = make_typer_app()
    app.command(context_settings=COMMAND_SETTINGS)(validate)
    app()


def _format_validation(
    result: Validation, output_format: str, verdict: str, show_prompt: bool
) -> str:
    findings, audit, corpus = result.findings, result.audit, result.corpus
    figures = {name: rows for part in (audit, corpus) if part for name, rows in vars(part).items()}
    if output_format == "json":
        return format_as_json(
            findings, {"checked": result.checked, "tokenizers": result.tokenizers, **figures}
        )
    if output_format == "csv":
        return format_as_csv(
            _merge_lists_for_csv(findings=findings, **figures) if figures else findings
        )
    tables = make_audit_tables(audit, every_suspect=output_format != "table") if audit else []
    tables += make_corpus_tables(corpus) if corpus else []
    tables = [table for table in tables if table.groups]
    if output_format == "markdown":
        tables.insert(0, make_table(verdict, FINDING_COLUMNS, findings))
        return "\n\n".join(map(format_as_markdown, tables))
    checked = "\n".join(map(make_printable, _describe_checked_inputs(result, show_prompt)))
    grids = "".join(f"\n{format_for_terminal(table)}\n" for table in tables)
    return "\n".join(filter(None, [checked, grids, format_findings(findings), verdict]))


def _merge_lists_for_csv(**lists: list[Any]) -> list[Any]:
    """Merge findings and statistics into one table. The `list` column has each row's kind."""
    rows = [vars(item) | {"list": name} for name, items in lists.items() for item in items]
    flat = make_dataclass("Flat", [(name, Any, None) for name in dict.fromkeys(chain(*rows))])
    return [flat(**row) for row in rows]


def _describe_checked_inputs(result: Validation, show_prompt: bool) -> Iterator[str]:
    for item in result.checked:
        yield (
            f"{item.kind} {item.name} [{item.battery_set}]: "
            f"{item.scenarios} scenarios in {item.path}"
        )
    for corpus in result.corpus.corpora if result.corpus else ():
        yield f"corpus {corpus.path}: {corpus.words:,} words in {corpus.files} files"
    for boundary in result.tokenizers:
        wording = "" if boundary.wording == PROTOCOL.name else f", wording {boundary.wording}"
        yield (
            f"tokenizer {boundary.tokenizer}, {boundary.arm} arm{wording}: "
            f"{boundary.prompts} prompts pass, the longest of {boundary.longest} tokens"
        )
        yield f"  last tokens: {boundary.last_tokens}"
        yield "  letter ids: A={}, B={}".format(*boundary.letter_ids)
        if show_prompt:
            yield from boundary.example.split("\n")
