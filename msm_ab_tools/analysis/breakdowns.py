"""The option `--by` splits results by category, wording, scenario or option, or by a field of
the user's battery.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msm_ab_tools.analysis.conditions import Condition, list_battery_labels
from msm_ab_tools.analysis.cube import (
    Cube,
    Weights,
    build_cube_of_paired_scores,
    find_shared_wordings,
)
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

    def make_cubes_by_wording(
        self, weights: Weights, battery_label: str, overlap: bool = False
    ) -> list[Cube]:
        """Returns one cube of the battery in the runs' first shared wording, or under `--by
        wording` one cube for each shared wording.
        """
        first = build_cube_of_paired_scores(weights, battery_label, overlap)
        if self.built_in != WORDING:
            return [first]
        return [
            replace(
                build_cube_of_paired_scores(weights, battery_label, overlap, wording),
                averages_wordings=False,
            )
            for wording in find_shared_wordings(weights, battery_label)
        ]

    def split_by_field(self, cube: Cube) -> list[Cube]:
        """Returns one cube for each value of the scenarios' field.

        A battery that lacks the field is not split.
        """
        if not self.field:
            return [cube]
        values = [
            dict(one.fields, category=one.category).get(self.field)
            for one in cube.first_result.scenarios
        ]
        if set(values) == {None}:
            return [cube]
        parts = split_cube_by_labels(cube, [value or _NO_VALUE for value in values])
        return [replace(part, by=self.field, by_value=value) for value, part in parts.items()]

    def make_cubes_for_every_battery(
        self, condition: Condition, findings: list[Finding]
    ) -> Iterator[Cube]:
        """Yields the scores behind each summary row of one run, or of one recipe's pooled seeds."""
        for label in list_battery_labels([condition]):
            if condition.check_all_seeds_scored(label, findings):
                for whole in self.make_cubes_by_wording({condition: 1}, label, overlap=True):
                    findings += whole.findings
                    yield from self.split_by_field(whole)


def parse_by_option(
    by: str | None, runs: Sequence[Run], built_in: Sequence[str], findings: list[Finding]
) -> Breakdown:
    """If `by` names both a built-in breakdown and a battery's field, the built-in one is used,
    with a warning.
    """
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


def split_cube_by_labels(cube: Cube, scenario_labels: Sequence[str]) -> dict[str, Cube]:
    """Returns a cube for each distinct label, given one label per scenario.

    Numeric labels are sorted before the others.
    """
    label_of = {
        one.id: label
        for one, label in zip(cube.first_result.scenarios, scenario_labels, strict=True)
    }
    ids = group_by(label_of, label_of.__getitem__)
    return {
        label: cube.keep_scenarios(ids[label])
        for label in sorted(ids, key=_make_numbers_first_sort_key)
    }


def _make_numbers_first_sort_key(label: str) -> tuple[bool, Any]:
    value = parse_tag_value(label)
    return (True, make_natural_sort_key(label)) if isinstance(value, str) else (False, value)
