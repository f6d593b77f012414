"""`msmab compare` and `msmab leaderboard`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import read_flags, with_flags
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    expected_failures,
    finish,
)
from msm_ab_tools.core.analysis_options import CompareOptions, ComparisonOptions, LeaderboardOptions
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.report.tables.table import in_paragraphs

if TYPE_CHECKING:
    from msm_ab_tools.analysis.levels.answers import AnswerLevel
    from msm_ab_tools.analysis.levels.leaderboard import Leaderboard
    from msm_ab_tools.runs.run import Run


@with_flags(CompareOptions)
def compare(
    results: options.Results,
    details: Annotated[
        bool,
        typer.Option("--details", help="A table for each contrast and step, with its p-values."),
    ] = False,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Paired differences between runs, each with an interval and a verdict."""
    from msm_ab_tools.analysis.contrasts import compare as contrasts
    from msm_ab_tools.analysis.overview import check_fine_tunes
    from msm_ab_tools.report.layout import at_last_steps
    from msm_ab_tools.report.sentences import (
        describe_contrasts,
        describe_fine_tunes,
    )
    from msm_ab_tools.report.tables.comparison import comparison_tables
    from msm_ab_tools.runs.load import load_runs

    with expected_failures(output_format, "contrasts"):
        study, asked = load_runs(results), read_flags(CompareOptions, flags)
        by = asked.pop("by", None)
        comparison = contrasts.compare(study, by=by, **asked)
    rows, in_terminal = comparison.contrasts, output_format == Format.TABLE
    sentences = []
    if in_terminal and not by:
        # A control may have had the same fine-tune, which would hide that it took.
        hides_checks = any(row.design == "control" and row.kind == "in-domain" for row in rows)
        if hides_checks and (checks := check_fine_tunes(study, rows, ComparisonOptions.of(asked))):
            sentences = describe_fine_tunes(checks)
        sentences += describe_contrasts(rows if details else at_last_steps(rows))
    finish(
        comparison.findings,
        output_format,
        strict,
        lists={"contrasts": comparison.contrasts},
        csv_rows=comparison.contrasts,
        tables=lambda: comparison_tables(rows, details or bool(by), in_terminal),
        runs=study.runs,
        closing=f"\n{in_paragraphs(sentences)}" if sentences else "",
    )


@with_flags(LeaderboardOptions)
def leaderboard(
    results: options.ResultsOrPeers = None,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Runs by batteries, with intervals and ranks that show near ties as ties."""
    from msm_ab_tools.analysis.levels import leaderboard as ranking
    from msm_ab_tools.report.layout import in_order_of_arms

    with expected_failures(output_format, "entries"):
        study = options.load_study(results, flags.pop("peers"))
        board = ranking.leaderboard(study, **read_flags(LeaderboardOptions, flags))
        if not board.entries and not any(run.results for run in study.runs):
            fix = "Use `msmab summarize`, or `msmab compare --scale answers`."
            raise refusal("nothing-to-check", "the runs have generated answers only", fix=fix)
    if output_format not in (Format.JSON, Format.CSV) and not flags["sort"]:
        board.entries[:] = in_order_of_arms(board.entries)
    show_leaderboard(board, output_format, strict, study.runs)


def show_leaderboard(
    board: "Leaderboard",
    output_format: Format,
    strict: bool,
    runs: Sequence["Run"] = (),
    answers: Sequence["AnswerLevel"] = (),
) -> NoReturn:
    from msm_ab_tools.report.tables.leaderboard import leaderboard_tables
    from msm_ab_tools.report.tables.summary import answer_tables

    finish(
        board.findings,
        output_format,
        strict,
        lists={"entries": board.entries, **({"answers": answers} if answers else {})},
        csv_rows=board.entries or answers,
        tables=lambda: (
            leaderboard_tables(board.entries, has_intervals=output_format != Format.TABLE)
            + answer_tables(answers)
        ),
        runs=runs,
    )
