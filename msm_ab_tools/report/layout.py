"""Groups, sorts and labels levels and contrasts for tables, sentences and figures."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msm_ab_tools.analysis.columns import Row, list_battery_labels_in_display_order
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import Tag, format_tags, is_training_progress_tag
from msm_ab_tools.stats.verdicts import MOVED

AnyRow = TypeVar("AnyRow", bound=Row)
_NAMES_OF_THE_LAST_STEP = ("final", "last", "end")


class BatteryKindText(NamedTuple):
    """The text that tables print for one kind of battery: axis, in-domain or probe."""

    plural: str
    remark: str = ""
    """The text after such a battery's name, as in "(probe)". An axis has none."""
    meaning: str = ""


# Tables and figures show the kinds of battery in this order.
KINDS = {
    "axis": BatteryKindText("the axes"),
    "in-domain": BatteryKindText(
        "the checks", "(check)", "A (check) is in-domain: no evidence of generalisation."
    ),
    "probe": BatteryKindText(
        "the probes",
        "(probe)",
        "A (probe) carries no value: a difference there casts doubt on the axes.",
    ),
}


def join_distinct(values: Iterable[object], between: str) -> str:
    """Join the values in their order, without repeats and without those that are empty."""
    return between.join(map(str, dict.fromkeys(filter(None, values))))


def find_text_if_all_equal(values: Iterable[str]) -> str:
    """Returns the text if all the values are equal, and otherwise ""."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else ""


def group_by_battery_kind(rows: Sequence[AnyRow]) -> list[list[AnyRow]]:
    """Splits the rows into axes, in-domain batteries and probes, which are always shown apart."""
    groups = group_by(rows, lambda row: row.kind)
    return [groups[kind] for kind in KINDS if kind in groups]


def group_by_battery(rows: Sequence[AnyRow]) -> list[list[AnyRow]]:
    """The rows of each battery: first the axes, then the in-domain ones, then the probes."""
    groups = group_by(rows, lambda row: row.battery)
    return [
        groups[label]
        for of_kind in group_by_battery_kind(rows)
        for label in list_battery_labels_in_display_order(of_kind)
    ]


def format_battery_suffix(row: Row) -> str:
    """Returns the text that follows the keyed pole's name to identify the battery, as in "on
    placebo (probe)". Usually it is empty.
    """
    battery = row.display.battery
    return join_distinct([battery and f"on {battery}", KINDS[row.kind].remark], " ")


def format_measure_name(row: Row) -> str:
    """Returns the name of what a row measures, as in "P(privacy)"."""
    is_of_answers = isinstance(row, Contrast) and row.scale == ANSWERS
    measure = f"pick rate of {row.keyed_pole}" if is_of_answers else f"P({row.keyed_pole})"
    return f"{measure} {format_battery_suffix(row)}".rstrip()


def format_pole_pair(row: Row) -> str:
    """Returns the battery's two poles, as in "privacy over convenience"."""
    return f"{row.keyed_pole} over {row.other_pole} {format_battery_suffix(row)}".rstrip()


def format_battery_header(row: Row) -> tuple[str, ...]:
    """Returns the lines of the header above a battery's column or panel."""
    return f"P({row.keyed_pole})", f"over {row.other_pole}", format_battery_suffix(row)


def sort_by_model_and_arm(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Keep each model's rows together, with its arms in the study's order."""
    models = group_by(rows, lambda row: str(row.display.runs[0].name))
    return [
        row
        for of_model in models.values()
        for row in sorted(of_model, key=lambda row: row.display.runs[0].arm_position)
    ]


def keep_last_checkpoints(rows: Sequence[Contrast]) -> list[Contrast]:
    """Keeps only the contrasts at the last scored step of each training run."""
    places = list(map(_locate_on_training_curve, rows))
    last = dict(sorted(places, key=lambda place: place[1]))
    return [row for row, (curve, steps) in zip(rows, places, strict=True) if steps == last[curve]]


def _locate_on_training_curve(row: Contrast) -> tuple[Hashable, list[float]]:
    """Returns a key for the training curve that the row is on, and the step of each compared run.

    A row counts as a curve of its own if the user chose its step with --where, or if its checkpoint
    has a name such as `best`, which gives no step.
    """
    runs = row.display.runs
    progress = [
        item for run in runs for item in run.tags.items() if is_training_progress_tag(item[0])
    ]
    tags, steps = dict(progress).keys(), [_convert_step_to_number(value) for _, value in progress]
    if tags & row.display.chosen_tags or math.isnan(sum(steps)):
        return row.name, []
    return (row.battery, row.declared, row.design, *(run.format_label(tags) for run in runs)), steps


def _convert_step_to_number(step: Tag) -> float:
    if isinstance(step, str):
        return math.inf if step.lower() in _NAMES_OF_THE_LAST_STEP else math.nan
    return step


def choose_headline_contrasts(rows: Sequence[Contrast]) -> list[Contrast]:
    """Returns the rows to report first: those at the last training step, and only those on axes
    if there are any.
    """
    groups = group_by(keep_last_checkpoints(rows), lambda row: row.declared).values()
    return [row for group in groups for row in group_by_battery_kind(group)[0]]


def sort_moved_and_largest_first(rows: Sequence[Contrast]) -> list[Contrast]:
    """Rows with the verdict `moved` come first, and within each group larger differences come
    first.
    """
    return sorted(
        rows, key=lambda row: (row.verdict != MOVED, -abs(get_difference_in_probability(row)))
    )


def get_difference_in_probability(row: Contrast) -> float:
    """Returns the difference in P(keyed) or in the pick rate, even if the row's own scale is
    log-odds.
    """
    return row.probability_difference or row.difference


def find_shared_training_step(rows: Sequence[Contrast]) -> dict[str, Tag]:
    """Returns the training step's tag and value if all checkpoints in these rows have the same
    one, so that labels can leave it out.
    """
    tags = {item for row in rows for run in row.display.runs for item in run.tags.items()}
    values = group_by(tags, lambda item: item[0])
    return {
        tag: value for tag, value in tags if is_training_progress_tag(tag) and len(values[tag]) == 1
    }


class RunAndReferenceNames(NamedTuple):
    """The names of a run and its reference, without what they have in common."""

    setting: str
    """The arm or the model that the run and its reference share.

    It is empty if they differ in both.
    """
    run: str
    reference: str
    match: str = ""
    """How the reference was chosen, as in ", in the same arm"."""


def name_run_and_reference(row: Contrast, shared_step: dict[str, Tag]) -> RunAndReferenceNames:
    """Returns short names for the two sides of a contrast, which must be one run minus another.

    `shared_step` is the training step that all the shown rows have, such as {"step": 200}. The
    names leave it out.
    """
    run, reference = row.display.runs
    if run.name == reference.name and run.arm != reference.arm:
        return RunAndReferenceNames(
            run.name.format_without_tags(shared_step),
            f"the {run.arm} arm",
            f"the {reference.arm} arm",
        )
    if run.arm_suffix != reference.arm_suffix:
        return RunAndReferenceNames(
            "", run.format_label(shared_step), reference.format_label(shared_step)
        )
    # The reference's name leaves out the tags that it shares with the run. So a control that is
    # paired with the run at each training step has the same name in every row.
    same = [tag for tag in reference.tags if run.tags.get(tag) == reference.tags[tag]]
    match = ", in the same arm" + "".join(
        f", with the same {t}" for t in same if t not in shared_step
    )
    names = (
        run.name.format_without_tags(shared_step),
        reference.name.format_without_tags([*shared_step, *same]),
    )
    return RunAndReferenceNames(f"the {run.arm} arm", *names, match)


class ContrastLabel(NamedTuple):
    """A contrast's name in a table or a figure, split into a group's heading and its own label."""

    heading: str
    """The part of the name that is shared with the neighbouring contrasts."""
    label: str
    """The part of the name that tells this contrast from the others under its heading."""


def label_contrasts(rows: Sequence[Contrast]) -> dict[str, ContrastLabel]:
    """Returns each contrast's heading and label, by the contrast's name.

    Contrasts with the same heading are adjacent.
    """
    step = find_shared_training_step(rows)
    contrasts = {row.name: row for row in rows}.values()
    lines = {}
    groups = group_by(contrasts, lambda row: (row.declared, row.run and row.design))
    for (declared, is_pair), group in groups.items():
        sums = ((row.name, ContrastLabel("weighted sums", row.display.formula)) for row in group)
        for name, line in _label_run_minus_reference_rows(group, step) if is_pair else sums:
            lines[name] = line._replace(heading=join_distinct([declared, line.heading], ": "))
    return lines


def _label_run_minus_reference_rows(
    rows: list[Contrast], shared_step: dict[str, Tag]
) -> Iterator[tuple[str, ContrastLabel]]:
    """Name each run minus its reference. Whatever all of them share goes into the heading."""
    rows = sort_by_model_and_arm(rows)
    runs = [row.display.runs[0] for row in rows]
    names, arms = (
        [run.name.format_without_tags(shared_step) for run in runs],
        [run.arm for run in runs],
    )
    subject, labels = "each run", [run.format_label(shared_step) for run in runs]
    if find_text_if_all_equal(names) and len(set(arms)) == len(runs):
        subject, labels = f"each arm of {names[0]}" if runs[1:] else names[0], arms
    elif find_text_if_all_equal(arms) and len(set(names)) == len(runs):
        subject, labels = f"each run in the {arms[0]} arm", names
    references = [row.display.runs[1].format_label(shared_step) for row in rows]
    sides = (name_run_and_reference(row, shared_step) for row in rows)
    reference = find_text_if_all_equal(
        one.reference + one.match for one in sides
    ) or find_text_if_all_equal(references)
    if not reference:
        reference, labels = "its reference", list(map("{} - {}".format, labels, references))
    heading = f"{subject} minus {reference}"
    if any(shared_step.keys() & run.tags for row in rows for run in row.display.runs):
        heading += f", at {format_tags(shared_step)}"
    for row, label in zip(rows, labels, strict=True):
        yield row.name, ContrastLabel(heading, label)
