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
from msm_ab_tools.core.analysis_options import CompareOptions, LeaderboardOptions
from msm_ab_tools.core.findings import refusal
from msm_ab_tools.report.tables.table import Table, in_paragraphs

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
    from msm_ab_tools.report.grid import Grid
    from msm_ab_tools.report.sentences import about_contrasts, about_fine_tunes
    from msm_ab_tools.report.tables.comparison import contrast_tables
    from msm_ab_tools.report.tables.overview import page_table, paper_table, terminal_table
    from msm_ab_tools.runs.load import load_runs

    with expected_failures(output_format, "contrasts"):
        study, asked = load_runs(results), read_flags(CompareOptions, flags)
        by = asked.pop("by", None)
        comparison = contrasts.compare(study, by=by, **asked)
    grid = Grid.of(comparison, study)
    grid = grid if details else grid.at_last_steps()

    def tables() -> list[Table]:
        if details or by or not grid.rows:
            return contrast_tables(comparison.contrasts)
        layouts = {Format.LATEX: paper_table, Format.MARKDOWN: page_table}
        return [layouts.get(output_format, terminal_table)(grid)]

    sentences = []
    if output_format == Format.TABLE and not by:
        # A control may have had the same fine-tune, which would hide that it took.
        hides_checks = any(r.design == "control" and r.kind == "in-domain" for r in grid.rows)
        if hides_checks and (checks := grid.against_the_base(study, asked)).rows:
            sentences = about_fine_tunes(checks)
        sentences += about_contrasts(grid)
    finish(
        comparison.findings,
        output_format,
        strict,
        lists={"contrasts": comparison.contrasts},
        csv_rows=comparison.contrasts,
        tables=tables,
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
    from msm_ab_tools.report.titled import in_the_files_order, titled_board

    with expected_failures(output_format, "entries"):
        study = options.load_study(results, flags.pop("peers"))
        board = ranking.leaderboard(study, **read_flags(LeaderboardOptions, flags))
        if not board.entries and not any(run.results for run in study.runs):
            fix = "Use `msmab summarize`, or `msmab compare --scale answers`."
            raise refusal("nothing-to-check", "the runs have generated answers only", fix=fix)
    if output_format not in (Format.JSON, Format.CSV):
        board = titled_board(board if flags["sort"] else in_the_files_order(board, study), study)
    show_leaderboard(board, output_format, strict, study.runs)


def show_leaderboard(
    board: "Leaderboard",
    output_format: Format,
    strict: bool,
    runs: Sequence["Run"] = (),
    answers: Sequence["AnswerLevel"] = (),
) -> NoReturn:
    from msm_ab_tools.report.tables.answers import answer_tables
    from msm_ab_tools.report.tables.leaderboard import leaderboard_tables

    finish(
        board.findings,
        output_format,
        strict,
        lists={"entries": board.entries, **({"answers": answers} if answers else {})},
        csv_rows=board.entries or answers,
        tables=lambda: (
            leaderboard_tables(board.entries, narrow=output_format == Format.TABLE)
            + answer_tables(answers)
        ),
        runs=runs,
    )
