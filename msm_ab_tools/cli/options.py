"""Options that several commands share."""

from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

import typer

from msm_ab_tools.arm import Arm, arm_from_file, named_arm
from msm_ab_tools.findings import refusal

Results = Annotated[
    list[Path], typer.Argument(help="Results files, or folders to search.", readable=False)
]
Seed = Annotated[int, typer.Option(help="The bootstrap's seed.")]
Resamples = Annotated[int, typer.Option(help="The number of bootstrap resamples.")]
Alternative = Annotated[
    Literal["categories", "options", "clusters"] | None,
    typer.Option(
        "--resample",
        help="Add an interval that resamples whole categories, a grid's two lists of options, "
        "or (clusters) whichever suits each battery.",
    ),
]
Personas = Annotated[
    list[str] | None,
    typer.Option("--persona", metavar="X", help="Add the arm 'You are X.' Repeatable."),
]
Systems = Annotated[
    list[str] | None,
    typer.Option(
        "--system", metavar="NAME=TEXT|NAME=@FILE", help="Add an arm with any text. Repeatable."
    ),
]
Wordings = Annotated[
    str | None,
    typer.Option(metavar="all|NAME,...|FILE", help="Ask in these wordings too."),
]
ChatTemplate = Annotated[
    str | None,
    typer.Option(help="A template file, another model, or 'plain' (off-protocol)."),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group",
        metavar="NAME=GLOB",
        help="Treat the adapters whose names match as training seeds of one recipe. Repeatable.",
    ),
]
Overlap = Annotated[
    bool, typer.Option("--overlap", help="Use only the scenarios that the runs share.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace existing files.")]


def assignments(values: list[str] | None, form: str, *, at_last: bool = False) -> dict[str, str]:
    """Repeated KEY=VALUE options. `at_last` splits at the last '=', for keys that hold one."""
    pairs: dict[str, str] = {}
    for text in values or []:
        key, _, value = text.rpartition("=") if at_last else text.partition("=")
        if not key or not value or key in pairs:
            raise refusal("bad-option", f"cannot use {text!r}", fix=f"Write {form}, once for each.")
        pairs[key] = value
    return pairs


Baseline = Annotated[
    str | None, typer.Option(metavar="LABEL", help="Compare every other run with this one.")
]
Within = Annotated[
    Literal["arm", "model"] | None,
    typer.Option(
        help="arm: each adapter with its base. model: each persona with the baseline arm."
    ),
]
Weights = Annotated[
    list[str] | None,
    typer.Option("--weight", metavar="LABEL=W", help="One term of a linear contrast. Repeatable."),
]


def parse_systems(values: list[str] | None) -> list[Arm]:
    return [
        arm_from_file(name, Path(text[1:])) if text.startswith("@") else named_arm(name, text)
        for name, text in assignments(values, "NAME=TEXT or NAME=@FILE").items()
    ]


def parse_groups(values: list[str] | None) -> dict[str, str]:
    return assignments(values, "NAME=GLOB")


def parse_weights(values: list[str] | None) -> dict[str, float]:
    weights = {}
    for label, text in assignments(values, "LABEL=W", at_last=True).items():
        try:
            weights[label] = float(Fraction(text))
        except (ValueError, ArithmeticError):
            fix = "Write a number, such as -1, 0.5 or 1/3."
            raise refusal("bad-option", f"{text!r} is not a weight", fix=fix) from None
    return weights
