"""How every command ends: results on standard output, findings on standard error, a status."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any, NoReturn

import typer

from msm_ab_tools.findings import Finding, MsmAbError, describe, exit_status, finding, unique
from msm_ab_tools.report.data_formats import to_csv, to_json
from msm_ab_tools.report.tables import Table, to_latex, to_markdown, to_terminal


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit with status 1 on a warning.")]

_WRITERS = {Format.TABLE: to_terminal, Format.MARKDOWN: to_markdown, Format.LATEX: to_latex}


def make_app(description: str) -> typer.Typer:
    # Rich tracebacks print local variables, which may hold a token.
    return typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def say(text: str, *, to_stderr: bool = False) -> None:
    """Print text, even where the terminal's encoding lacks some of its characters."""
    stream = sys.stderr if to_stderr else sys.stdout
    if text:
        encoding = stream.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show_tables(tables: Sequence[Table], output_format: Format) -> None:
    say("\n\n".join(map(_WRITERS[output_format], tables)))


def finish(
    findings: Sequence[Finding],
    output_format: Format = Format.TABLE,
    strict: bool = False,
    *,
    lists: Mapping[str, Sequence[Any]] | None = None,
    csv_rows: Sequence[Any] = (),
    tables: Callable[[], Sequence[Table]] = list,
) -> NoReturn:
    findings = unique(findings)
    if output_format == Format.JSON:
        say(to_json(findings, lists or {}))
    elif output_format == Format.CSV:
        say(to_csv(csv_rows))
    else:
        show_tables(tables(), output_format)
    say(describe(findings), to_stderr=True)
    raise typer.Exit(exit_status(findings, strict))


@contextmanager
def expected_failures(output_format: Format = Format.TABLE, *list_names: str) -> Iterator[None]:
    """End the command with a refusal's findings, and no traceback."""
    empty: dict[str, list[Any]] = {name: [] for name in list_names}
    try:
        yield
    except MsmAbError as error:
        finish(error.findings, output_format, lists=empty)
    except OSError as error:
        if error.filename is None:
            raise
        problem = finding("file-unreadable", f"cannot use it: {error.strerror}", error.filename)
        finish([problem], output_format, lists=empty)
