"""What `--by` asks for: a built-in breakdown, or one by a field of the user's battery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msm_ab_tools.analysis.conditions import Condition, batteries_of
from msm_ab_tools.analysis.cube import Cube, Weights, pair_runs, shared_wordings
from msm_ab_tools.core.findings import Finding, excerpt, finding, listing, refusal
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import as_tag, natural_order
from msm_ab_tools.runs.run import Run

CATEGORY, WORDING, SCENARIO, OPTION = "category", "wording", "scenario", "option"
_FIELD_PREFIX = "field:"
_NO_VALUE = "(none)"


class Breakdown(NamedTuple):
    built_in: str | None = None
    field: str | None = None
    """The field of the scenarios that batteries are split by, which may be their category."""

    def pair_each_wording(self, weights: Weights, label: str, overlap: bool = False) -> list[Cube]:
        """The whole battery in its first wording, or under `--by wording` once in each."""
        first = pair_runs(weights, label, overlap)
        if self.built_in != WORDING:
            return [first]
        return [
            replace(pair_runs(weights, label, overlap, wording), averages_wordings=False)
            for wording in shared_wordings(weights, label)
        ]

    def split(self, cube: Cube) -> list[Cube]:
        """One cube for each value of the field. A battery that lacks the field stays whole."""
        if not self.field:
            return [cube]
        scenarios = cube.scenarios
        values = [dict(one.fields, category=one.category).get(self.field) for one in scenarios]
        if set(values) == {None}:
            return [cube]
        return [
            replace(cube.only({scenarios[i].id for i in positions}), by=self.field, by_value=value)
            for value, positions in positions_by([value or _NO_VALUE for value in values]).items()
        ]

    def split_every_battery(self, condition: Condition, findings: list[Finding]) -> Iterator[Cube]:
        """The cubes of a summary's rows about one run, or about what a recipe's seeds share."""
        for label in batteries_of([condition]):
            if condition.check_scored(label, findings):
                for whole in self.pair_each_wording({condition: 1}, label, overlap=True):
                    findings += whole.findings
                    yield from self.split(whole)


def read_breakdown(
    by: str | None, runs: Sequence[Run], built_in: Sequence[str], findings: list[Finding]
) -> Breakdown:
    """A name with two meanings is the field only if the built-in one has nothing to show."""
    if not by:
        return Breakdown()
    results = [result for run in runs for result in run.every_result]
    fields = {name for one in results for scenario in one.scenarios for name, _ in scenario.fields}
    has_nothing_to_show = {
        WORDING: not any(result.wordings for result in results),
        OPTION: not any(result.battery.is_grid for result in results),
    }
    if by in built_in and not (by in fields and has_nothing_to_show.get(by)):
        if by in fields:
            message = f"--by {by} is the built-in breakdown, and not the battery's field {by}"
            findings.append(
                finding(
                    "name-ambiguous", message, fix="To split by the field, use --by field:NAME."
                )
            )
        return Breakdown(by, CATEGORY if by == CATEGORY else None)
    if (name := by if by in fields else by.removeprefix(_FIELD_PREFIX)) in fields:
        return Breakdown(field=name)
    names = [_FIELD_PREFIX + name if name in built_in else name for name in sorted(fields)]
    fix = f"Use one of {listing([*built_in, *names], 30)}."
    raise refusal("bad-option", f"the results cannot be split by {excerpt(by)}", fix=fix)


def positions_by(labels: Sequence[str]) -> dict[str, list[int]]:
    """Where each label stands in the list, with the labels that are numbers first."""
    positions = grouped(range(len(labels)), labels.__getitem__)
    return {label: positions[label] for label in sorted(positions, key=_numbers_first)}


def _numbers_first(label: str) -> tuple[bool, Any]:
    value = as_tag(label)
    return (True, natural_order(label)) if isinstance(value, str) else (False, value)
