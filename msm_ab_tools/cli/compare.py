"""`msmab compare`, `msmab leaderboard`, and the result with which `msmab run` ends."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import (
    Format,
    FormatOption,
    StrictOption,
    exit_on_refusal,
    print_and_exit,
)
from msm_ab_tools.core.analysis_options import CompareOptions, ComparisonOptions, LeaderboardOptions
from msm_ab_tools.core.findings import Finding, collect_errors, refusal

if TYPE_CHECKING:
    from msm_ab_tools.runs.run import Study


@add_flags_from(CompareOptions)
def compare(
    results: options.Results,
    details: Annotated[
        bool,
        typer.Option("--details", help="Every step and battery, the bootstrap, and reasons."),
    ] = False,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Paired differences between runs, each with an interval and a verdict."""
    from msm_ab_tools.analysis.contrasts import compare as contrasts
    from msm_ab_tools.analysis.overview import compare_adapters_with_base_in_domain
    from msm_ab_tools.report.sentences import describe_contrasts
    from msm_ab_tools.report.tables.comparison import make_comparison_tables
    from msm_ab_tools.runs.load import load_runs

    with exit_on_refusal(output_format, "contrasts"):
        study, asked = load_runs(results), read_flags(CompareOptions, flags)
        comparison = contrasts.compare(study, **asked)
    rows, in_terminal = comparison.contrasts, output_format == Format.TABLE
    checks = (
        compare_adapters_with_base_in_domain(study, rows, CompareOptions.from_arguments(asked))
        if in_terminal
        else []
    )
    print_and_exit(
        comparison.findings,
        output_format,
        strict,
        lists={"contrasts": rows},
        csv_rows=rows,
        tables=lambda: make_comparison_tables(rows, details, in_terminal),
        runs=study.runs,
        opening=describe_contrasts(rows, checks),
    )


@add_flags_from(LeaderboardOptions)
def leaderboard(
    results: options.ResultsOrPeers = None,
    output_format: FormatOption = Format.TABLE,
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Runs by batteries, with intervals and ranks that show near ties as ties."""
    from msm_ab_tools.analysis.levels import leaderboard as ranking
    from msm_ab_tools.report.layout import sort_by_model_and_arm
    from msm_ab_tools.report.tables.leaderboard import make_leaderboard_table

    with exit_on_refusal(output_format, "entries"):
        study = options.load_study(results, flags.pop("peers"))
        board = ranking.leaderboard(study, **read_flags(LeaderboardOptions, flags))
        if not board.entries and not any(run.results for run in study.runs):
            fix = "Use `msmab summarize`, or `msmab compare --scale answers`."
            raise refusal("nothing-to-check", "the runs have generated answers only", fix=fix)
    entries = board.entries
    print_and_exit(
        board.findings,
        output_format,
        strict,
        lists={"entries": entries},
        csv_rows=entries,
        tables=lambda: [
            make_leaderboard_table(entries if flags["sort"] else sort_by_model_and_arm(entries))
        ],
        runs=study.runs,
    )


def print_study_result_and_exit(
    study: "Study", findings: list[Finding], output_format: Format, strict: bool
) -> NoReturn:
    """End `msmab run` by printing the study file's contrasts, or else each run's mean P(keyed)."""
    from msm_ab_tools.analysis.contrasts import compare as contrasts
    from msm_ab_tools.analysis.levels import leaderboard as ranking
    from msm_ab_tools.analysis.levels.answers import build_answer_levels
    from msm_ab_tools.analysis.overview import compare_adapters_with_base_in_domain
    from msm_ab_tools.report.sentences import describe_contrasts
    from msm_ab_tools.report.tables.comparison import make_comparison_tables
    from msm_ab_tools.report.tables.levels import make_answer_tables, make_level_tables

    # A study file's contrast may need runs that are not scored yet. Errors from comparing are
    # therefore shown as warnings, so that `msmab run` does not fail after scoring well.
    obstacles: list[Finding] = []
    rows = []
    with collect_errors(obstacles):
        if study.contrasts:
            comparison = contrasts.compare(study)
            rows, findings = comparison.contrasts, findings + comparison.findings
    findings += (
        replace(item, severity="warning") for item in obstacles if item.severity == "error"
    )
    with exit_on_refusal(output_format, "entries"):
        board, answers = ranking.leaderboard(study), build_answer_levels(study)
    print_and_exit(
        board.findings + findings,
        output_format,
        strict,
        lists={"entries": board.entries, "answers": answers, "contrasts": rows},
        csv_rows=board.entries or answers,
        tables=lambda: (
            make_comparison_tables(rows, details=False, in_terminal=output_format == Format.TABLE)
            or make_level_tables(board.entries) + make_answer_tables(answers)
        ),
        runs=study.runs,
        opening=describe_contrasts(
            rows, compare_adapters_with_base_in_domain(study, rows, ComparisonOptions())
        ),
    )
