"""Narrowing a comparison with `only`, `arms` and `where`, which narrows its family too."""

from collections.abc import Collection, Iterable, Sequence

from msm_ab_tools.analysis.conditions import Condition, batteries_of, runs_of
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.battery.catalog import battery_name
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import MsmAbError, listing, refusal
from msm_ab_tools.core.naming import Tag, as_tag, tag_order
from msm_ab_tools.runs.editions import labels_in_order


def describe_focus(spec: ContrastSpec) -> str:
    """It is empty if nothing is left out."""
    tags = [f"{tag}={' or '.join(map(str, values))}" for tag, values in spec.where.items()]
    arms = [f"the arm {' or '.join(spec.arms)}"] if spec.arms else []
    return ", ".join([*spec.only, *arms, *tags])


def keeps_run(spec: ContrastSpec, run: Condition) -> bool:
    return (not spec.arms or run.arm in spec.arms) and all(
        any(_has_tag(run, tag, value) for value in values) for tag, values in spec.where.items()
    )


def keeps_design(spec: ContrastSpec, design: Design) -> bool:
    has_battery = not spec.only or bool(select_batteries(spec.only, design.weights))
    return has_battery and any(keeps_run(spec, run) for run in design.subjects)


def select_batteries(only: Collection[str], sides: Iterable[Condition]) -> list[str]:
    """The labels of the batteries to compare. A battery's name stands for all its editions."""
    wanted = {*only, *map(battery_name, only)}
    results = (result for run in runs_of(sides) for result in run.results.values())
    return labels_in_order(
        one for one in results if not only or wanted & {one.label, one.battery.name}
    )


def check_focus(spec: ContrastSpec, designs: Sequence[Design]) -> None:
    """Refuse a value that matches nothing: a slip would otherwise shrink the family unseen."""
    runs = [run for design in designs for run in design.subjects]
    sides = {side for design in designs for side in design.weights}
    for battery in spec.only:
        if not select_batteries([battery], sides):
            raise _unmatched(f"is on the battery {battery!r}", batteries_of(sides))
    arms = [run.arm for run in runs]
    for arm in spec.arms:
        if arm not in arms:
            raise _unmatched(f"is of a run in the arm {arm!r}", arms)
    for tag, values in spec.where.items():
        _check_tag(tag, values, runs)
    if not any(keeps_design(spec, design) for design in designs):
        labels = (run.label for run in runs)
        raise _unmatched(f"has all of {describe_focus(spec)}", labels, "The runs are")


def _check_tag(tag: str, values: Sequence[Tag], runs: Sequence[Condition]) -> None:
    if not (found := {run.tags[tag] for run in runs if tag in run.tags}):
        tags = listing(sorted({name for run in runs for name in run.tags})) or "none"
        fix = f"Their tags are {tags}. To leave out a pooled seed, use `exclude:`."
        raise refusal("bad-option", f"no contrast has the tag {tag!r}", fix=fix)
    for value in values:
        if not any(_has_tag(run, tag, value) for run in runs):
            raise _unmatched(f"has {tag}={value}", sorted(found, key=tag_order))


def _has_tag(run: Condition, tag: str, value: Tag) -> bool:
    return run.tags.get(tag) in (value, as_tag(str(value)))


def _unmatched(what: str, existing: Iterable[Tag], advice: str = "Use one of") -> MsmAbError:
    fix = f"{advice} {listing(list(dict.fromkeys(existing)), 30)}."
    return refusal("bad-option", f"no contrast {what}", fix=fix)
