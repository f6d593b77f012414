"""`msmab build` and `msmab fetch`: the two ways to get a battery."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from msm_ab_tools.battery.build.options import BuildOptions
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.cli import options
from msm_ab_tools.cli.flags import add_flags_from, read_flags
from msm_ab_tools.cli.output import StrictOption, exit_on_refusal, print_and_exit
from msm_ab_tools.cli.terminal import print_text
from msm_ab_tools.core.findings import join_first_few, make_printable, refusal
from msm_ab_tools.io.files import expand_user_path


@add_flags_from(BuildOptions, without=["name"])
def build(
    source: Annotated[
        str,
        typer.Argument(
            help="CSV, TSV, .xlsx, JSON, JSON Lines or Parquet: a path, or "
            "hf://datasets/OWNER/REPO@REVISION/PATH."
        ),
    ],
    name: Annotated[str, typer.Option(help="The battery's name.")],
    output: Annotated[Path, typer.Option(help="The folder to write to.")],
    strict: StrictOption = False,
    **flags: Any,
) -> None:
    """Turn a source of A/B pairs into a battery with its provenance, and validate it."""
    from msm_ab_tools.battery.build.builder import build_battery

    with exit_on_refusal():
        # If a command-line argument is not valid UTF-8, Python turns its bad bytes into surrogate
        # characters, which this finds.
        if re.search("[\ud800-\udfff]", " ".join(map(str, [source, *flags.values()]))):
            raise refusal("bad-option", "an option or the source's name is not valid UTF-8")
        asked = BuildOptions.from_arguments({"name": name, **read_flags(BuildOptions, flags)})
        battery, record, findings = build_battery(source, expand_user_path(output), asked)
    origin, info = record["source"], battery.info
    for key in filter(origin.get, ("revision", "sheet", "layout")):
        print_text(make_printable(f"{key}: {origin[key]}"))
    print_text(make_printable(f"wrote {battery.path}: {info.size} scenarios, sha256 {info.sha256}"))
    if skipped := record["skipped"]["count"]:
        print_text(f"{skipped} rows were left out; the provenance lists them")
    if hidden := origin.get("hidden_rows"):
        print_text(f"{len(hidden)} hidden rows were left out: {join_first_few(hidden, 20)}")
    print_and_exit(findings, strict=strict, closing=_format_first_question(battery.scenarios))


def _format_first_question(scenarios: list[Scenario]) -> str:
    """Format the first question for the user, who can spot a wrong column that no check would."""
    fields = sorted({name for scenario in scenarios for name, _ in scenario.fields})
    lines = [
        "",
        "The first question, as the model will see it. (A) is the keyed option:",
        "",
        *(f"    {line}".rstrip() for line in scenarios[0].question.text.split("\n")),
        "",
        f"Columns kept as fields, which the model does not see: {', '.join(fields) or 'none'}",
    ]
    return "\n".join(map(make_printable, lines))


def fetch(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Also copy the files here.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="Another than the pinned one.")] = None,
    force: options.Force = False,
) -> None:
    """Download and verify the published batteries, for use offline."""
    from msm_ab_tools.battery import download

    with exit_on_refusal():
        place, findings = download.fetch(folder and expand_user_path(folder), revision, force)
    print_text(make_printable(f"verified the six batteries in {place}"))
    print_and_exit(findings)
