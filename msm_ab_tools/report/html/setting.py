"""What the report tells of a study before any number: its models, its arms and its questions."""

from collections.abc import Sequence
from typing import NamedTuple

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.core.findings import join_first_few
from msm_ab_tools.report.layout import join_distinct
from msm_ab_tools.runs.run import Study
from msm_ab_tools.runs.titles import DisplayTitles


class StudyIntroduction(NamedTuple):
    models: str
    adapters: str
    choices: str
    """The pairs of poles, as in "affordability or quality; reliability or risk"."""
    arms: list[tuple[str, Arm]]
    """Each arm with its title, in the study's order."""
    lead_arms: list[str]
    """The titles of the arms that the report's first sentence of results is about."""
    sample_item: str


def introduce_study(study: Study, headline_rows: Sequence[Row]) -> StudyIntroduction:
    """The sample item is taken from the battery of the headline result, if there is one."""
    titles = DisplayTitles.from_study(study)
    runs = [run for run in study.runs if not run.is_peer] or study.runs
    results = [result for run in runs for result in (run.results | run.answers).values()]
    axes = [result for result in results if result.battery.kind == "axis"] or results
    sample = next(
        (one for one in results for row in headline_rows if one.label == row.battery), axes[0]
    )
    adapters = (
        titles.apply_to_run_name(run.name_parts).format_without_tags(run.tags)
        for run in runs
        if run.adapter
    )
    arms = sorted(
        dict.fromkeys(run.record.prompts.arm for run in runs),
        key=lambda arm: titles.arm_places.get(arm.name, 0),
    )
    return StudyIntroduction(
        join_first_few(list(dict.fromkeys(titles.names.get(run.model, run.model) for run in runs))),
        join_first_few(list(dict.fromkeys(adapters))),
        join_distinct((f"{r.battery.keyed_pole} or {r.battery.other_pole}" for r in axes), "; "),
        [(titles.arms.get(arm.name, arm.name), arm) for arm in arms],
        [run.arm for row in headline_rows for run in row.display.runs],
        sample.wording.format_both_orders(sample.scenarios[0].question)[0],
    )
