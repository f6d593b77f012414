"""How rows are laid out for readers: batteries side by side, and a line for each contrast."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msm_ab_tools.analysis.columns import Row, batteries_in
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import Tag, format_tags, is_training_progress_tag
from msm_ab_tools.stats.verdicts import MOVED

AnyRow = TypeVar("AnyRow", bound=Row)
_NAMES_OF_THE_LAST_STEP = ("final", "last", "end")


class BatteryKind(NamedTuple):
    """The words for one kind of battery. An axis is the usual kind, and needs no remark."""

    plural: str
    remark: str = ""
    """What follows the name of such a battery."""
    meaning: str = ""


# The kinds are shown in this order.
KINDS = {
    "axis": BatteryKind("the axes"),
    "in-domain": BatteryKind(
        "the checks", "(check)", "A (check) is in-domain: no evidence of generalisation."
    ),
    "probe": BatteryKind(
        "the probes",
        "(probe)",
        "A (probe) carries no value: a difference there casts doubt on the axes.",
    ),
}


def join_distinct(values: Iterable[object], between: str) -> str:
    """Join the values in their order, without repeats and without those that are empty."""
    return between.join(map(str, dict.fromkeys(filter(None, values))))


def find_shared(values: Iterable[str]) -> str:
    """The text that all of them have, or "" if they differ."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else ""


def by_kind(rows: Sequence[AnyRow]) -> list[list[AnyRow]]:
    """The rows of each kind of battery, since the kinds are never shown as one."""
    groups = group_by(rows, lambda row: row.kind)
    return [groups[kind] for kind in KINDS if kind in groups]


def by_battery(rows: Sequence[AnyRow]) -> list[list[AnyRow]]:
    """The rows of each battery: first the axes, then the in-domain ones, then the probes."""
    groups = group_by(rows, lambda row: row.battery)
    return [groups[label] for of_kind in by_kind(rows) for label in batteries_in(of_kind)]


def qualify_pole(row: Row) -> str:
    """What follows the name of the keyed pole, as in "on placebo (probe)". Usually it is empty."""
    battery = row.display.battery
    return join_distinct([battery and f"on {battery}", KINDS[row.kind].remark], " ")


def name_measure(row: Row) -> str:
    """As in "P(privacy)"."""
    is_of_answers = isinstance(row, Contrast) and row.scale == ANSWERS
    measure = f"pick rate of {row.keyed_pole}" if is_of_answers else f"P({row.keyed_pole})"
    return f"{measure} {qualify_pole(row)}".rstrip()


def name_poles(row: Row) -> str:
    """As in "privacy over convenience"."""
    return f"{row.keyed_pole} over {row.other_pole} {qualify_pole(row)}".rstrip()


def head_battery(row: Row) -> tuple[str, ...]:
    """The lines above a battery's column or panel."""
    return f"P({row.keyed_pole})", f"over {row.other_pole}", qualify_pole(row)


def in_order_of_arms(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Keep each model's rows together, with its arms in the study's order."""
    models = group_by(rows, lambda row: str(row.display.runs[0].name))
    return [
        row
        for of_model in models.values()
        for row in sorted(of_model, key=lambda row: row.display.runs[0].arm_place)
    ]


def at_last_steps(rows: Sequence[Contrast]) -> list[Contrast]:
    """Leave out every checkpoint that a later one of the same training follows."""
    places = list(map(_place_on_curve, rows))
    last = dict(sorted(places, key=lambda place: place[1]))
    return [row for row, (curve, steps) in zip(rows, places, strict=True) if steps == last[curve]]


def _place_on_curve(row: Contrast) -> tuple[Hashable, list[float]]:
    """The row's curve, and how far the training of each side had got.

    A step that the user chose by its number stands alone. So does a checkpoint such as `best`,
    which has no known place in its training.
    """
    runs = row.display.runs
    progress = [
        item for run in runs for item in run.tags.items() if is_training_progress_tag(item[0])
    ]
    tags, steps = dict(progress).keys(), [_step_number(value) for _, value in progress]
    if tags & row.display.chosen_tags or math.isnan(sum(steps)):
        return row.name, []
    return (row.battery, row.declared, row.design, *(run.label(tags) for run in runs)), steps


def _step_number(step: Tag) -> float:
    if isinstance(step, str):
        return math.inf if step.lower() in _NAMES_OF_THE_LAST_STEP else math.nan
    return step


def choose_main_rows(rows: Sequence[Contrast]) -> list[Contrast]:
    """The rows that answer each contrast's question: on its axes if any, at its last step."""
    groups = group_by(at_last_steps(rows), lambda row: row.declared).values()
    return [row for group in groups for row in by_kind(group)[0]]


def sort_by_interest(rows: Sequence[Contrast]) -> list[Contrast]:
    """Moves come first, and then larger differences."""
    return sorted(rows, key=lambda row: (row.verdict != MOVED, -abs(difference_in_level(row))))


def difference_in_level(row: Contrast) -> float:
    """In P(keyed) or in the pick rate, even if the row's own scale is log-odds."""
    return row.probability_difference or row.difference


def shared_step(rows: Sequence[Contrast]) -> dict[str, Tag]:
    """The step at which all checkpoints of these rows stand, if any. Labels then leave it out."""
    tags = {item for row in rows for run in row.display.runs for item in run.tags.items()}
    values = group_by(tags, lambda item: item[0])
    return {
        tag: value for tag, value in tags if is_training_progress_tag(tag) and len(values[tag]) == 1
    }


class Sides(NamedTuple):
    """The names of a run and its reference, without what they have in common."""

    setting: str
    """What they have in common: an arm or a model. It is empty if they differ in both."""
    run: str
    reference: str
    match: str = ""
    """How the reference was chosen, as in ", in the same arm"."""


def name_sides(row: Contrast, step: dict[str, Tag]) -> Sides:
    """`row` is one run minus another. The names leave out the `step`."""
    run, reference = row.display.runs
    if run.name == reference.name and run.arm != reference.arm:
        return Sides(run.name.without(step), f"the {run.arm} arm", f"the {reference.arm} arm")
    if run.arm_suffix != reference.arm_suffix:
        return Sides("", run.label(step), reference.label(step))
    # A control with checkpoints of its own is paired step by step, and keeps one name.
    same = [tag for tag in reference.tags if run.tags.get(tag) == reference.tags[tag]]
    match = ", in the same arm" + "".join(f", with the same {t}" for t in same if t not in step)
    names = run.name.without(step), reference.name.without([*step, *same])
    return Sides(f"the {run.arm} arm", *names, match)


class Line(NamedTuple):
    """What one contrast is called, on whatever battery."""

    heading: str
    """What it has in common with the lines beside it."""
    label: str
    """What sets it apart from them."""


def contrast_lines(rows: Sequence[Contrast]) -> dict[str, Line]:
    """A line for each contrast, by its name. Lines with the same heading are adjacent."""
    step = shared_step(rows)
    contrasts = {row.name: row for row in rows}.values()
    lines = {}
    groups = group_by(contrasts, lambda row: (row.declared, row.run and row.design))
    for (declared, is_pair), group in groups.items():
        sums = ((row.name, Line("weighted sums", row.display.formula)) for row in group)
        for name, line in _name_pairs(group, step) if is_pair else sums:
            lines[name] = line._replace(heading=join_distinct([declared, line.heading], ": "))
    return lines


def _name_pairs(rows: list[Contrast], step: dict[str, Tag]) -> Iterator[tuple[str, Line]]:
    """Name each run minus its reference. Whatever all of them share goes into the heading."""
    rows = in_order_of_arms(rows)
    runs = [row.display.runs[0] for row in rows]
    names, arms = [run.name.without(step) for run in runs], [run.arm for run in runs]
    subject, labels = "each run", [run.label(step) for run in runs]
    if find_shared(names) and len(set(arms)) == len(runs):
        subject, labels = f"each arm of {names[0]}" if runs[1:] else names[0], arms
    elif find_shared(arms) and len(set(names)) == len(runs):
        subject, labels = f"each run in the {arms[0]} arm", names
    references = [row.display.runs[1].label(step) for row in rows]
    sides = (name_sides(row, step) for row in rows)
    reference = find_shared(one.reference + one.match for one in sides) or find_shared(references)
    if not reference:
        reference, labels = "its reference", list(map("{} - {}".format, labels, references))
    heading = f"{subject} minus {reference}"
    if any(step.keys() & run.tags for row in rows for run in row.display.runs):
        heading += f", at {format_tags(step)}"
    for row, label in zip(rows, labels, strict=True):
        yield row.name, Line(heading, label)
