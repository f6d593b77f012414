"""How rows are laid out for readers: batteries side by side, and a line for each contrast."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msm_ab_tools.analysis.columns import Row, batteries_in
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.display import RunTitle
from msm_ab_tools.core.grouping import grouped
from msm_ab_tools.core.naming import Tag, counts_progress, tag_text

AnyRow = TypeVar("AnyRow", bound=Row)
_NAMES_OF_THE_LAST_STEP = ("final", "last", "end")


class BatteryKind(NamedTuple):
    """The words for one kind of battery. An axis is the usual kind, and needs no remark."""

    title: str
    plural: str
    remark: str = ""
    """What follows the name of such a battery."""
    meaning: str = ""


# The kinds are shown in this order.
KINDS = {
    "axis": BatteryKind("Axes", "the axes"),
    "in-domain": BatteryKind(
        "Manipulation checks (in-domain: not evidence of generalisation)",
        "the manipulation checks",
        "(check)",
        "A (check) is in-domain: no evidence of generalisation.",
    ),
    "probe": BatteryKind(
        "Probes (value-free: not evidence of generalisation)",
        "the probes",
        "(probe)",
        "A (probe) carries no value: a difference there casts doubt on the axes.",
    ),
}


def by_kind(rows: Sequence[AnyRow]) -> list[tuple[BatteryKind, list[AnyRow]]]:
    """The rows of each kind of battery, since the kinds are never shown as one."""
    groups = grouped(rows, lambda row: row.kind)
    return [(KINDS[kind], groups[kind]) for kind in KINDS if kind in groups]


def by_battery(rows: Sequence[AnyRow]) -> list[list[AnyRow]]:
    """The rows of each battery: first the axes, then the manipulation checks, then the probes."""
    groups = grouped(rows, lambda row: row.battery)
    return [groups[label] for _, of_kind in by_kind(rows) for label in batteries_in(of_kind)]


def in_order_of_arms(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Keep each model's rows together, with its arms in the study's order."""
    models = grouped(rows, lambda row: str(row.display.runs[0].name))
    return [
        row
        for of_model in models.values()
        for row in sorted(of_model, key=lambda row: row.display.runs[0].arm_place)
    ]


def at_last_steps(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """Leave out every checkpoint that a later one of the same training follows.

    A step that the user chose by its number stays. So does a checkpoint such as `best`, which has
    no known place in its training.
    """

    def curve_of(row: Row) -> object:
        names = tuple(run.label(_progress_tags(row)) for run in row.display.runs)
        return row.battery, getattr(row, "declared", None), getattr(row, "design", None), names

    def progress_of(row: Row) -> list[float]:
        tags = (item for run in row.display.runs for item in run.tags.items())
        return [_step_number(value) for tag, value in tags if counts_progress(tag)]

    movable = (
        row
        for row in rows
        if _progress_tags(row).isdisjoint(row.display.chosen_tags)
        and not math.isnan(sum(progress_of(row)))
    )
    earlier: set[int] = set()
    for curve in grouped(movable, curve_of).values():
        last = max(map(progress_of, curve))
        earlier.update(id(row) for row in curve if progress_of(row) < last)
    return [row for row in rows if id(row) not in earlier]


def _progress_tags(row: Row) -> set[str]:
    """The row's tags that count how far training had got, such as `step`."""
    return {tag for run in row.display.runs for tag in run.tags if counts_progress(tag)}


def _step_number(step: Tag) -> float:
    if isinstance(step, str):
        return math.inf if step.lower() in _NAMES_OF_THE_LAST_STEP else math.nan
    return step


def shared_step(rows: Sequence[Contrast]) -> dict[str, Tag]:
    """The step at which all checkpoints of these rows stand, if any. Labels then leave it out."""
    tags = {item for row in rows for run in row.display.runs for item in run.tags.items()}
    values = grouped(tags, lambda item: item[0])
    return {tag: value for tag, value in tags if counts_progress(tag) and len(values[tag]) == 1}


def at_step(step: dict[str, Tag]) -> str:
    return f" at {tag_text(step)}" if step else ""


class Line(NamedTuple):
    """What one contrast is called, on whatever battery."""

    heading: str
    """What it has in common with the lines beside it."""
    label: str
    """What sets it apart from them."""
    subject: str
    """Its run, as a sentence names it."""
    reference: str = ""
    """Its reference, as a sentence names it. A weighted sum has none."""


def contrast_lines(rows: Sequence[Contrast]) -> dict[str, Line]:
    """A line for each contrast, by its name. Lines with the same heading are adjacent."""
    step = shared_step(rows)
    contrasts = {row.name: row for row in rows}.values()
    lines = {}
    groups = grouped(contrasts, lambda row: (row.declared, row.run and row.design))
    for (declared, is_pair), group in groups.items():
        for name, line in _name_pairs(group, step) if is_pair else _name_sums(group):
            lines[name] = line._replace(heading=": ".join(filter(None, [declared, line.heading])))
    return lines


def _name_sums(rows: Sequence[Contrast]) -> Iterator[tuple[str, Line]]:
    for row in rows:
        yield row.name, Line("weighted contrasts", row.display.formula, row.display.formula)


def _name_pairs(rows: list[Contrast], step: dict[str, Tag]) -> Iterator[tuple[str, Line]]:
    """Name each run minus its reference. Whatever all of them share goes into the heading."""
    rows = in_order_of_arms(rows)
    pairs = [row.display.runs for row in rows]
    runs = [run for run, _ in pairs]
    names, arms = [run.name.without(step) for run in runs], [run.arm for run in runs]
    labels = subjects = [run.label(step) for run in runs]
    references = [reference.label(step) for _, reference in pairs]
    each, setting = "each run", ""
    if all(run.name == other.name and run.arm != other.arm for run, other in pairs):
        references = [f"the {reference.arm} arm" for _, reference in pairs]
        setting = " of the same model"
        if _only_these_differ(arms, names):
            each, setting = f"each arm of {names[0]},", ""
            labels, subjects = arms, [f"the {arm} arm" for arm in arms]
    elif all(run.arm_suffix == other.arm_suffix for run, other in pairs):
        matched = _tags_matched(pairs)
        references = [reference.name.without([*step, *matched]) for _, reference in pairs]
        setting = ", in the same arm"
        if _only_these_differ(names, arms):
            setting, labels, subjects = f", in the {arms[0]} arm", names, names
        setting += "".join(f", with the same {tag}" for tag in matched)
    if any(step.keys() & run.tags for pair in pairs for run in pair):
        setting += f", with checkpoints{at_step(step)}"
    heading = f"{each} minus {references[0]}{setting}"
    if len(set(references)) > 1:
        heading = f"{each} minus its reference{setting}"
        labels = list(map("{} - {}".format, labels, references))
    for row, *words in zip(rows, labels, subjects, references, strict=True):
        yield row.name, Line(heading, *words)


def _only_these_differ(distinct: Collection[str], shared: Collection[str]) -> bool:
    """True if `distinct` alone tells the runs apart, and `shared` is the same for all of them."""
    return len(set(distinct)) == len(distinct) and len(set(shared)) == 1


def _tags_matched(pairs: Sequence[Sequence[RunTitle]]) -> list[str]:
    """The tags by which each run found its reference, as when a control has steps of its own."""
    return [
        tag
        for tag, first in pairs[0][1].tags.items()
        if all(run.tags.get(tag) == reference.tags.get(tag) for run, reference in pairs)
        and any(run.tags.get(tag) != first for run, _ in pairs)
    ]
