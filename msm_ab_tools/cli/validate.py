"""`msmab-validate`, which is also `msmab validate`."""

from collections import Counter
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import StrictOption
from msm_ab_tools.cli.terminal import guarded_streams, say
from msm_ab_tools.core.findings import Finding, describe, exit_status, gathering, printable
from msm_ab_tools.core.naming import parse_pairs
from msm_ab_tools.core.wording import PROTOCOL
from msm_ab_tools.io.arms import parse_systems
from msm_ab_tools.report.data_formats import to_csv, to_json
from msm_ab_tools.report.tables.table import make_table, to_markdown, to_terminal
from msm_ab_tools.validation.checks import Validation
from msm_ab_tools.validation.checks import validate as run_checks
from msm_ab_tools.validation.tables import FINDING_COLUMNS, audit_tables, corpus_tables

COMMAND_SETTINGS = {"help_option_names": ["-h", "--help"]}


class _App(typer.Typer):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with guarded_streams():
            return super().__call__(*arguments, **options)


def new_app(description: str | None = None) -> typer.Typer:
    """With the settings that both scripts share."""
    return _App(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they can print local variables, such as a token
        rich_markup_mode=None,
    )


def validate(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH", help="Battery files, folders, or harness output."),
    ],
    tokenizer: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Check every prompt. Repeatable.")
    ] = None,
    personas: options.Personas = None,
    systems: options.Systems = None,
    conversations: options.Conversations = None,
    wordings: options.Wordings = None,
    chat_template: options.ChatTemplate = None,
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
    with gathering(result.findings):
        result = run_checks(
            paths,
            tokenizers=tokenizer or (),
            personas=personas or (),
            systems={arm.name: arm.system or "" for arm in parse_systems(systems)},
            conversations=parse_pairs(conversations, "NAME=FILE"),
            wordings=wordings,
            chat_template=chat_template,
            value_words=value_words,
            trust_remote_code=trust_remote_code,
            audit=audit,
            corpus=corpus or (),
        )
    status = exit_status(result.findings, strict)
    _show(result, output_format, _verdict(result, status), show_prompt)
    raise typer.Exit(status)


def main() -> None:
    """The script `msmab-validate`, which starts without loading the other commands."""
    app = new_app()
    app.command(context_settings=COMMAND_SETTINGS)(validate)
    app()


def _show(result: Validation, output_format: str, verdict: str, show_prompt: bool) -> None:
    findings, audit = result.findings, result.audit
    tables = audit_tables(audit, every_suspect=output_format != "table") if audit else []
    tables += corpus_tables(result.corpus) if result.corpus else []
    tables = [table for table in tables if table.rows]
    figures = [part for part in (audit, result.corpus) if part]
    if output_format == "json":
        lists: dict[str, Any] = {"checked": result.checked, "tokenizers": result.tokenizers}
        say(to_json(findings, lists | _lists_in(figures)))
    elif output_format == "csv":
        say(to_csv(_flat_rows(findings, figures) if figures else findings))
    elif output_format == "markdown":
        tables = [make_table(verdict, FINDING_COLUMNS, findings), *tables]
        say("\n\n".join(map(to_markdown, tables)))
    else:
        _show_checked(result, show_prompt)
        say("".join(f"\n{to_terminal(table)}\n" for table in tables))
        say(describe(findings))
        say(verdict)


def _lists_in(figures: list[Any]) -> dict[str, list[Any]]:
    return {name: items for part in figures for name, items in vars(part).items()}


def _flat_rows(findings: list[Finding], figures: list[Any]) -> list[Any]:
    """Findings and figures as rows of one table, for CSV. `list` is the row's key in JSON."""
    # The columns come from the lists' types, so they do not depend on which lists are empty.
    kinds = [get_args(hint)[0] for part in figures for hint in get_type_hints(type(part)).values()]
    names = [field.name for kind in (Finding, *kinds) for field in fields(kind)]
    flat = make_dataclass("Flat", [(name, Any, None) for name in dict.fromkeys([*names, "list"])])
    lists = {"findings": findings, **_lists_in(figures)}
    return [flat(**vars(item), list=name) for name, items in lists.items() for item in items]


def _show_checked(result: Validation, show_prompt: bool) -> None:
    for item in result.checked:
        what = f"{item.kind} {item.name} [{item.battery_set}]"
        say(printable(f"{what}: {item.scenarios} scenarios in {item.path}"))
    for corpus in result.corpus.corpora if result.corpus else ():
        say(printable(f"corpus {corpus.path}: {corpus.words:,} words in {corpus.files} files"))
    for boundary in result.tokenizers:
        count = f"{boundary.prompts} prompts pass, the longest of {boundary.longest} tokens"
        wording = "" if boundary.wording == PROTOCOL.name else f", wording {boundary.wording}"
        say(printable(f"tokenizer {boundary.tokenizer}, {boundary.arm} arm{wording}: {count}"))
        say(printable(f"  last tokens: {boundary.last_tokens}"))
        say("  letter ids: A={}, B={}".format(*boundary.letter_ids))
        if show_prompt:
            say("\n".join(map(printable, boundary.example.split("\n"))))


def _verdict(result: Validation, status: int) -> str:
    counts = Counter(item.severity for item in result.findings)
    tally = f"{counts['error']} errors, {counts['warning']} warnings"
    return f"{'FAILED' if status else 'Passed'}: {len(result.checked)} checked, {tally}"
