"""The filters `only`, `arms` and `where` narrow a comparison, and so also the family of
contrasts that are corrected together.
"""

from collections.abc import Collection, Iterable, Sequence

from msm_ab_tools.analysis.conditions import Condition, list_battery_labels, list_runs_in_conditions
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.battery.catalog import parse_battery_name
from msm_ab_tools.core.analysis_options import ContrastSpec
from msm_ab_tools.core.findings import join_first_few, refusal
from msm_ab_tools.core.naming import make_natural_sort_key, parse_tag_value
from msm_ab_tools.runs.editions import list_battery_labels_in_display_order


def describe_filters(spec: ContrastSpec) -> str:
    """Returns the filters `only`, `arms` and `where` in words, or "" if none is set."""
    tags = [f"{tag}={' or '.join(map(str, values))}" for tag, values in spec.where.items()]
    arms = [f"the arm {' or '.join(spec.arms)}"] if spec.arms else []
    return ", ".join([*spec.only, *arms, *tags])


def run_passes_filters(spec: ContrastSpec, run: Condition) -> bool:
    return (not spec.arms or run.arm in spec.arms) and all(
        run.tags.get(tag) in [*values, *(parse_tag_value(str(value)) for value in values)]
        for tag, values in spec.where.items()
    )


def design_passes_filters(spec: ContrastSpec, design: Design) -> bool:
    has_battery = not spec.only or bool(select_batteries(spec.only, design.weights))
    return has_battery and any(
        run_passes_filters(spec, run) for run in design.conditions_except_reference
    )


def select_batteries(only: Collection[str], sides: Iterable[Condition]) -> list[str]:
    """The labels of the batteries to compare. A battery's name stands for all its editions."""
    wanted = {*only, *map(parse_battery_name, only)}
    results = (result for run in list_runs_in_conditions(sides) for result in run.results.values())
    return list_battery_labels_in_display_order(
        one for one in results if not only or wanted & {one.label, one.battery.name}
    )


def refuse_filters_that_match_nothing(spec: ContrastSpec, designs: Sequence[Design]) -> None:
    """Refuses a filter value that matches no contrast, since a typo would otherwise shrink the
    family of corrected tests unnoticed.
    """
    parts = [ContrastSpec(only=[battery]) for battery in spec.only]
    parts += (ContrastSpec(arms=[arm]) for arm in spec.arms)
    parts += (ContrastSpec(where={tag: [one]}) for tag in spec.where for one in spec.where[tag])
    for part in *parts, spec:
        if not any(design_passes_filters(part, design) for design in designs):
            runs = [run for design in designs for run in design.conditions_except_reference]
            tags = {f"{name}={value}" for run in runs for name, value in run.tags.items()}
            fix = (
                f"The batteries are {join_first_few(list_battery_labels(runs), 30)}. "
                f"The arms are {join_first_few(sorted({run.arm for run in runs}), 30)}. "
                "The tags are "
                f"{join_first_few(sorted(tags, key=make_natural_sort_key), 30) or 'none'}. "
                "To leave out a pooled seed, use `exclude:` in a study file."
            )
            raise refusal("bad-option", f"no contrast has {describe_filters(part)}", fix=fix)
