"""The settings of the commands and functions that analyse results."""

# ruff: noqa: RUF012 (pydantic copies a default that is a list)

from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import Field

from msm_ab_tools.core.findings import refusal
from msm_ab_tools.core.naming import parse_key_value_pairs
from msm_ab_tools.core.options import Flag, OneOrMany, Options
from msm_ab_tools.core.protocol import MARGIN, RESAMPLES, SEED

TagValues = OneOrMany[Annotated[str, Field(min_length=0)] | int | float]


def _parse_weights(texts: list[str], form: str) -> dict[str, float]:
    weights = {}
    # We split at the last '=', since a run's label, such as curve[step=20], may hold one too.
    for label, text in parse_key_value_pairs(texts, form, str.rpartition).items():
        try:
            weights[label] = float(Fraction(text))
        except (ValueError, ArithmeticError):
            fix = "Write a number, such as -1, 0.5 or 1/3."
            raise refusal("bad-option", f"{text!r} is not a weight", fix=fix) from None
    return weights


def _parse_tag_filters(texts: list[str], form: str) -> dict[str, list[str]]:
    """Parse the TAG=VALUE texts of --where. A tag that is given twice matches either value."""
    where: dict[str, list[str]] = {}
    for text in texts:
        tag, value = parse_key_value_pairs([text], form).popitem()
        where.setdefault(tag, []).append(value)
    return where


class PoolingOptions(Options):
    groups: Annotated[
        Mapping[str, str | list[str]], Flag("NAME=GLOB", "--group", parse_key_value_pairs)
    ] = {}
    """A name for each recipe, with a glob of the adapters that are its training seeds. A study file
    may list their names instead."""
    pool: Annotated[str | None, Flag("TAG")] = None
    """Treat runs that differ only in this tag as training seeds."""


class ContrastSpec(PoolingOptions):
    """The options of msmab compare, for one contrast."""

    baseline: Annotated[str | None, Flag("LABEL")] = None
    """Every other run minus this one."""
    within: Literal["arm", "model"] | None = None
    """arm: each adapter minus its base. model: each arm minus the baseline arm."""
    control: Annotated[str | None, Flag("NAME")] = None
    """Each other adapter minus this one, arm by arm."""
    name_swap: Annotated[
        Mapping[str, str], Flag("PERSONA=ADAPTER", parse=parse_key_value_pairs)
    ] = Field(default={}, min_length=2, max_length=2)
    """Two personas, each with the adapter that ties the value to it. Gives the value's effect and
    the name's."""
    weights: Annotated[Mapping[str, float], Flag("LABEL=W", "--weight", _parse_weights)] = {}
    """One linear contrast, as a weight for each run's label."""
    ceiling: Annotated[str | None, Flag("LABEL")] = None
    """Add the share of the gap to this run that each contrast closes."""
    scale: Literal["probability", "log-odds", "answers"] | None = None
    """What to take differences in. By default, probability."""
    margin: float | None = Field(default=None, gt=0, lt=1)
    """The largest negligible difference in P(keyed); 0.05 unless set."""
    only: Annotated[OneOrMany[str], Flag("BATTERY")] = []
    """Compare on just these batteries. It narrows the family that is corrected for."""
    arms: Annotated[OneOrMany[str], Flag("ARM", "--arm")] = []
    """Compare just the runs in these arms. It narrows the family that is corrected for."""
    where: Annotated[Mapping[str, TagValues], Flag("TAG=VALUE", parse=_parse_tag_filters)] = {}
    """Compare just the runs with these values of tags. It narrows the family that is corrected
    for."""

    @property
    def run_names(self) -> list[str]:
        """The names and labels of all the runs that this contrast's settings mention."""
        swap = self.name_swap
        swapped = (f"{adapter}@{persona}" for adapter in swap.values() for persona in swap)
        names = self.control, self.baseline, self.ceiling, *self.weights, *swapped
        return list(filter(None, names))


class BootstrapOptions(Options):
    resamples: int = Field(default=RESAMPLES, ge=40, le=1_000_000)
    """The number of bootstrap resamples."""
    seed: int = Field(default=SEED, ge=0)
    """The bootstrap's seed."""


class ScenarioOverlapOptions(BootstrapOptions):
    overlap: bool = False
    """Use only the scenarios that runs share, where they scored different ones."""


class SummaryOptions(BootstrapOptions, PoolingOptions):
    by: Annotated[str | None, Flag("category|wording|scenario|option|FIELD")] = None
    """Break each battery down by category, wording, scenario, option (for crossed grids) or a
    field of your own. field:NAME is always a field."""


class LeaderboardOptions(ScenarioOverlapOptions, PoolingOptions):
    sort: Annotated[str | None, Flag("BATTERY")] = None
    """Order the runs by this battery."""
    peers: bool = False
    """Add the open models whose scores ship with msm-ab."""


class ComparisonOptions(ScenarioOverlapOptions, ContrastSpec):
    """The options for comparing runs that `compare`, `plot` and `write_report` all accept."""


class CompareOptions(ComparisonOptions):
    by: Annotated[str | None, Flag("category|wording|FIELD")] = None
    """Break each battery down by category, wording or a field of your own. field:NAME is always a
    field."""


class PlanOptions(ScenarioOverlapOptions, ContrastSpec):
    effect: float = Field(default=MARGIN, gt=-1, lt=1)
    """The true difference in P(keyed), other than 0. Negative is away from the keyed pole."""


class PlotOptions(ComparisonOptions):
    x: Annotated[str | None, Flag("adapter|arm|TAG")] = None
    """What goes along x: adapter, arm or a tag. A numeric tag gives curves. By default adapters,
    or the arms where there is only one model."""
    hue: Annotated[str | None, Flag("arm|adapter|TAG")] = None
    """What the colours stand for: arm (the default), adapter or a tag."""
    map: bool = False
    """Draw contrasts by batteries, coloured by difference and marked by verdict."""
    forest: bool = False
    """Draw each contrast's interval and verdict, in a panel for each battery."""
    zoom: Annotated[OneOrMany[float], Flag("LOW HIGH", type=tuple[float, float])] = []
    """The ends of the P(keyed) axis; 0 and 1 unless set."""
    only: Annotated[OneOrMany[str], Flag("BATTERY")] = []
    """Draw just these batteries. It changes no number or verdict."""
    runs: Annotated[OneOrMany[str], Flag("GLOB", "--run")] = []
    """Draw just the runs whose labels or names match. It changes no number or verdict."""
