"""The columns that the rows of summaries, leaderboards and comparisons have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from msm_ab_tools.analysis.breakdowns import CATEGORY
from msm_ab_tools.analysis.conditions import Condition, find_shared_tags, list_runs_in_conditions
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.display import DisplayNames
from msm_ab_tools.battery.catalog import make_display_sort_key
from msm_ab_tools.core.naming import Tag

Value = TypeVar("Value")


@dataclass(kw_only=True)
class Row:
    """Which runs and which scenarios a row is about.

    Attributes:
        run: the run's label, `name@arm`.
        model, adapter, arm: the names of its parts; `adapter` is None for a base model. In a row
            about several runs, each is None unless they share it.
        recipe: the name without the arm and the tags' values, which seeds and checkpoints share.
        tags: the run's tags; of several runs, those that they share.
        battery: the battery's name, with its edition in brackets if it has several.
        battery_name: its name alone.
        battery_set: "bundled", "balanced", "balanced-1", "published" or "custom".
        battery_sha256: the hash of the battery's file.
        kind: "axis"; "in-domain" for a check that the fine-tuning took; or "probe" for a battery
            that carries no value.
        keyed_pole, other_pole: what a P(keyed) of 1 and of 0 stand for.
        wording: the wording that the row's own numbers are in.
        by, by_value: the field that the battery was split by, and this part's value.
        category: the part's category, under `by="category"`.
        marks: what the audit found, such as "partial" or "low-mass".
        display: what tables and figures call its runs and its battery.
    """

    run: str
    model: str | None
    adapter: str | None
    arm: str
    recipe: str | None
    tags: dict[str, Tag]
    battery: str
    battery_name: str
    battery_set: str
    battery_sha256: str
    kind: str
    keyed_pole: str
    other_pole: str
    wording: str
    by: str | None
    by_value: str | None
    category: str | None
    marks: list[str]
    display: DisplayNames = field(repr=False, compare=False)

    main_columns: ClassVar[Sequence[str]] = ("run", "model", "adapter", "arm", "battery")
    """These columns come first in JSON, CSV and DataFrames, and are those that a notebook shows."""


def build_run_and_battery_columns(cube: Cube, subjects: Sequence[Condition] = ()) -> Row:
    """Returns the columns that name a row's runs and battery.

    `subjects` are the runs to name; by default, all of the cube's.
    """
    subjects = subjects or list(cube.weights)
    battery, first, runs = cube.first_result.battery, subjects[0], list_runs_in_conditions(subjects)
    return Row(
        run=first.label,
        model=_find_value_if_all_equal(run.model for run in runs),
        adapter=_find_value_if_all_equal(run.adapter for run in runs),
        arm=_find_value_if_all_equal(run.arm for run in runs),  # type: ignore[arg-type]
        recipe=_find_value_if_all_equal(side.name_parts.family for side in subjects),
        tags=find_shared_tags(runs),
        battery=cube.label,
        battery_name=battery.name,
        battery_set=battery.edition,
        battery_sha256=battery.sha256,
        kind=battery.kind,
        keyed_pole=battery.keyed_pole,
        other_pole=battery.other_pole,
        wording=cube.first_result.wording_name.label,
        by=cube.by,
        by_value=cube.by_value,
        category=cube.by_value if cube.by == CATEGORY else None,
        marks=sorted(cube.audit_marks),
        display=DisplayNames(first.titles.batteries.get(cube.label, ""), [first.title]),
    )


def _find_value_if_all_equal(values: Iterable[Value]) -> Value | None:
    first, *others = set(values)
    return None if others else first


def list_battery_labels_in_display_order(rows: Iterable[Row]) -> list[str]:
    """The labels of the rows' batteries, in the order in which they are shown."""
    places = {(make_display_sort_key(row.battery_name), row.battery) for row in rows}
    return [label for _, label in sorted(places)]
