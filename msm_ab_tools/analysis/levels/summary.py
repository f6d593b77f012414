"""Levels: each run's P(keyed) on each battery, whole or broken down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msm_ab_tools.analysis.breakdowns import (
    CATEGORY,
    OPTION,
    SCENARIO,
    WORDING,
    Breakdown,
    parse_by_option,
    split_cube_by_labels,
)
from msm_ab_tools.analysis.columns import build_run_and_battery_columns
from msm_ab_tools.analysis.cube import Cube, convert_to_finite_float_or_none, list_grid_options
from msm_ab_tools.analysis.estimates import estimate_mean
from msm_ab_tools.analysis.levels.answers import AnswerLevel, build_answer_levels
from msm_ab_tools.analysis.levels.rows import Level, OptionRow, ScenarioRow, build_level
from msm_ab_tools.analysis.pooling import (
    make_one_condition_per_run,
    pool_seeds_as_asked_or_declared,
)
from msm_ab_tools.core.analysis_options import BootstrapOptions, SummaryOptions
from msm_ab_tools.core.findings import Finding, refusal
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.core.tabular import TabularResult
from msm_ab_tools.runs.load import Paths, load_study_if_needed
from msm_ab_tools.runs.run import Study

_SCENARIO_MEASURES = (
    "p_keyed",
    "p_keyed_first",
    "p_keyed_second",
    "option_mass_first",
    "option_mass_second",
    "log_odds",
)


@dataclass(frozen=True, repr=False)
class Summary(TabularResult):
    """What `summarize` returns. `to_frame()` gives its most detailed list as a DataFrame.

    Attributes:
        levels: one for each run, or recipe with pooled seeds, and each battery or part of one.
        findings: everything that the audit of the runs found.
        scenarios: one row for each run, wording and scenario, under `by="scenario"`.
        options: one row for each run and option of a grid, under `by="option"`.
        answers: one for each run and battery that has generated answers.
        study: the runs themselves, so that a summary can go into `compare`.
    """

    levels: list[Level]
    findings: list[Finding]
    scenarios: list[ScenarioRow]
    options: list[OptionRow]
    answers: list[AnswerLevel]
    study: Study = field(compare=False)

    @property
    def rows(self) -> Sequence[Any]:
        return self.scenarios or self.options or self.levels or self.answers


@document_options_as_arguments(SummaryOptions)
def summarize(results: Paths, **options: Any) -> Summary:
    """Each run's P(keyed) on each battery, with its interval and its diagnostics.

    Args:
        results: whatever `load_runs` takes.
    """
    asked, study = SummaryOptions.from_arguments(options), load_study_if_needed(results)
    findings = list(study.findings)
    by = parse_by_option(asked.by, study.runs, (CATEGORY, WORDING, SCENARIO, OPTION), findings)
    summary = Summary([], findings, [], [], build_answer_levels(study, by, asked), study)
    for condition in pool_seeds_as_asked_or_declared(study, asked, findings):
        for cube in by.make_cubes_for_every_battery(condition, findings):
            summary.levels.append(build_level(cube, asked))
            if by.built_in == OPTION:
                summary.options.extend(_build_option_rows(cube, asked))
    for condition in make_one_condition_per_run(study) if by.built_in == SCENARIO else ():
        for cube in Breakdown(WORDING).make_cubes_for_every_battery(condition, findings):
            summary.scenarios.extend(_build_scenario_rows(cube))
    if by.built_in == OPTION and not summary.options:
        message = "--by option needs a crossed grid, and no run scored one"
        raise refusal("bad-option", message, fix="For a field of that name, use --by field:option.")
    return summary


def _build_scenario_rows(cube: Cube) -> Iterator[ScenarioRow]:
    row = build_run_and_battery_columns(cube)
    for scenario, scores in zip(cube.first_result.scenarios, cube.first_result.scores, strict=True):
        row.category = scenario.category
        yield ScenarioRow(
            **vars(row),
            **{
                measure: convert_to_finite_float_or_none(scores[measure])
                for measure in _SCENARIO_MEASURES
            },  # type: ignore[arg-type]
            source_pair_id=scenario.id,
            stem=scenario.question.stem,
            keyed_option=scenario.question.first,
            other_option=scenario.question.second,
            fields=dict(scenario.fields),
        )


def _build_option_rows(cube: Cube, options: BootstrapOptions) -> Iterator[OptionRow]:
    row = build_run_and_battery_columns(cube)
    poles = (row.keyed_pole, "p_keyed"), (row.other_pole, "p_other")
    for (pole, measure), texts in zip(poles, list_grid_options(cube.first_result), strict=False):
        for text, with_option in split_cube_by_labels(cube, texts).items():
            estimate = estimate_mean(with_option, measure, options)
            estimate.cautions = []
            yield OptionRow(
                **vars(row),
                **vars(estimate),
                option=text,
                pole=pole,
                p_option=estimate.value,
            )
