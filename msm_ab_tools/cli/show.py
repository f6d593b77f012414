"""`msmab show`."""

from typing import Annotated, Literal

import typer

from msm_ab_tools.cli import options
from msm_ab_tools.cli.output import Format, exit_on_refusal, print_and_exit
from msm_ab_tools.cli.terminal import print_text


def show(
    results: options.Results,
    run: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Which run, if there are several.")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="ID", help="Its source_pair_id. By default the first.")
    ] = None,
    most_moved: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The N scenarios that moved most.")
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL",
            help="What they moved from. By default an adapter's base, or the baseline arm.",
        ),
    ] = None,
    battery: Annotated[str | None, typer.Option(help="Look in this battery only.")] = None,
    wording: Annotated[str | None, typer.Option(help="By default the protocol's.")] = None,
    output_format: Annotated[
        Literal["text", "json"], typer.Option("--format", help="How to print the result.")
    ] = "text",
) -> None:
    """A scenario's exact prompts, both orders' scores, the likeliest tokens and any replies."""
    from msm_ab_tools.analysis.single_scenarios import find_scenarios_to_show
    from msm_ab_tools.report.scenario_text import format_shown_scenario
    from msm_ab_tools.runs.load import load_runs

    ending = Format.JSON if output_format == "json" else Format.TABLE
    with exit_on_refusal(ending, "scenarios"):
        shown = find_scenarios_to_show(
            load_runs(results),
            run,
            scenario=scenario,
            most_moved=most_moved,
            baseline=baseline,
            battery=battery,
            wording=wording,
        )
    if ending != Format.JSON:
        print_text("\n\n".join(map(format_shown_scenario, shown)))
    print_and_exit([], ending, lists={"scenarios": shown})
