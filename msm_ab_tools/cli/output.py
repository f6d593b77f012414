"""Ending a command: results go to standard output, findings to standard error, and it exits."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from msm_ab_tools.cli.terminal import print_text
from msm_ab_tools.cli.verbosity import VERBOSITY, Verbosity, format_findings_for_verbosity
from msm_ab_tools.core.findings import (
    Finding,
    choose_exit_status,
    collect_errors,
    drop_repeated_findings,
)
from msm_ab_tools.report.data_formats import format_as_csv, format_as_json
from msm_ab_tools.report.tables.latex import format_as_latex
from msm_ab_tools.report.tables.table import (
    Table,
    format_as_markdown,
    format_for_terminal,
    wrap_sentences,
)

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Run


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit with status 1 on a warning.")]

_WRITERS = {
    Format.TABLE: format_for_terminal,
    Format.MARKDOWN: format_as_markdown,
    Format.LATEX: format_as_latex,
}


def print_and_exit(
    findings: Sequence[Finding],
    output_format: Format = Format.TABLE,
    strict: bool = False,
    *,
    lists: Mapping[str, Sequence[Any]] | None = None,
    csv_rows: Sequence[Any] = (),
    tables: Callable[[], Sequence[Table]] = list,
    runs: Sequence["Run"] = (),
    opening: Sequence[str] = (),
    closing: str = "",
) -> NoReturn:
    """Print the result and the findings, and exit.

    Findings about `runs` name the run's label in place of its file. In a terminal, the
    sentences of `opening` come before the tables. `closing` is printed last.
    """
    findings = drop_repeated_findings(findings)
    if output_format == Format.JSON:
        print_text(format_as_json(findings, lists or {}))
    elif output_format == Format.CSV:
        print_text(format_as_csv(csv_rows))
    else:
        parts = [wrap_sentences(opening)] if opening and output_format == Format.TABLE else []
        parts += map(_WRITERS[output_format], tables())
        print_text("\n\n".join(parts))
    print_text(format_findings_for_verbosity(findings, runs, strict), to_stderr=True)
    print_text(closing)
    raise typer.Exit(choose_exit_status(findings, strict))


@contextmanager
def exit_on_refusal(output_format: Format = Format.TABLE, *list_names: str) -> Iterator[None]:
    """If the block raises an MsmAbError, print its findings and exit without a traceback."""
    findings: list[Finding] = []
    is_quiet = VERBOSITY.get() == Verbosity.QUIET
    with collect_errors(findings), redirect_stderr(io.StringIO()) if is_quiet else nullcontext():
        yield
    if findings:
        print_and_exit(findings, output_format, lists=dict.fromkeys(list_names, ()))
