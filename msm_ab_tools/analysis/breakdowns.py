"""What `--by` asks for: a built-in breakdown, or one by a field of the user's battery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msm_ab_tools.analysis.conditions import Condition, batteries_of
from msm_ab_tools.analysis.cube import Cube, Weights, pair_runs, shared_wordings
from msm_ab_tools.core.findings import Finding, excerpt, finding, join_first_few, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import make_natural_sort_key, parse_tag_value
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
        values = [
            dict(one.fields, category=one.category).get(self.field) for one in cube.first.scenarios
        ]
        if set(values) == {None}:
            return [cube]
        parts = split_by_label(cube, [value or _NO_VALUE for value in values])
        return [replace(part, by=self.field, by_value=value) for value, part in parts.items()]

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
    """A name with two meanings is the built-in one."""
    if not by:
        return Breakdown()
    results = (result for run in runs for result in run.every_result)
    fields = {name for one in results for scenario in one.scenarios for name, _ in scenario.fields}
    if by in built_in:
        if by in fields:
            message = f"--by {by} is the built-in breakdown, and not the battery's field {by}"
            fix = "To split by the field, use --by field:NAME."
            findings.append(finding("name-ambiguous", message, fix=fix))
        return Breakdown(by, CATEGORY if by == CATEGORY else None)
    if (name := by if by in fields else by.removeprefix(_FIELD_PREFIX)) in fields:
        return Breakdown(field=name)
    names = [_FIELD_PREFIX + name if name in built_in else name for name in sorted(fields)]
    fix = f"Use one of {join_first_few([*built_in, *names], 30)}."
    raise refusal("bad-option", f"the results cannot be split by {excerpt(by)}", fix=fix)


def split_by_label(cube: Cube, labels: Sequence[str]) -> dict[str, Cube]:
    """`labels` has one for each scenario. Those that are numbers come first."""
    label_of = {one.id: label for one, label in zip(cube.first.scenarios, labels, strict=True)}
    ids = group_by(label_of, label_of.__getitem__)
    return {label: cube.only(ids[label]) for label in sorted(ids, key=_numbers_first)}


def _numbers_first(label: str) -> tuple[bool, Any]:
    value = parse_tag_value(label)
    return (True, make_natural_sort_key(label)) if isinstance(value, str) else (False, value)
