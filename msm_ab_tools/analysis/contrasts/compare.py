"""Paired contrasts between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from msm_ab_tools.analysis.breakdowns import CATEGORY, WORDING, parse_by_option
from msm_ab_tools.analysis.conditions import (
    Condition,
    find_conditions_by_label,
    list_battery_labels,
)
from msm_ab_tools.analysis.contrasts import focus
from msm_ab_tools.analysis.contrasts.contrast import (
    ContrastRequest,
    MeasuredContrast,
    give_verdicts,
    measure_contrast,
)
from msm_ab_tools.analysis.contrasts.designs import (
    WAYS_TO_PAIR,
    Design,
    choose_designs,
    count_pairing_options_given,
    find_closest_condition,
)
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.levels.answers import replace_scores_with_written_answers
from msm_ab_tools.analysis.pooling import describe_seed_pooling, pool_seeds
from msm_ab_tools.core.analysis_options import CompareOptions, ContrastSpec
from msm_ab_tools.core.findings import (
    CannotRun,
    CheckFailed,
    Finding,
    MsmAbError,
    collect_errors,
    drop_repeated_findings,
    finding,
    join_first_few,
    raise_on_error,
    refusal,
)
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.options import document_options_as_arguments
from msm_ab_tools.core.tabular import TabularResult
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.runs.load import Paths, load_study_if_needed
from msm_ab_tools.runs.run import Study


class NothingToPair(CannotRun):
    """The user asked for no particular contrast, and no two runs pair by default."""


class ItemsDiffer(CheckFailed):
    """The runs have no battery in common, as when they scored different editions."""


@dataclass(frozen=True, repr=False)
class Comparison(TabularResult):
    """What `compare` returns. `to_frame()` gives the contrasts as a DataFrame.

    Attributes:
        contrasts: one for each design and battery, or for each part of a battery.
        findings: those of the runs' audit, and whatever confounds a contrast.
        cubes: the scores behind each of the contrasts, scenario by scenario.
    """

    contrasts: list[Contrast]
    findings: list[Finding]
    cubes: list[Cube]

    @property
    def rows(self) -> list[Contrast]:
        return self.contrasts


@document_options_as_arguments(CompareOptions)
def compare(results: Paths, **options: Any) -> Comparison:
    """Paired differences between runs on each battery, each with an interval and a verdict.

    Give at most one of `baseline`, `within`, `control`, `name_swap` and `weights`. With none, a
    study file stands for the contrasts that it declares; the first of several results is the
    baseline if it is one run; and otherwise runs are compared within arms and within models.

    Args:
        results: whatever `load_runs` takes.
    """
    asked, study = CompareOptions.from_arguments(options), load_study_if_needed(results)
    study = replace(study, runs=[run for run in study.runs if not run.is_peer])
    findings = list(study.findings)
    breakdown = parse_by_option(asked.by, study.runs, (CATEGORY, WORDING), findings)
    requests = _gather_contrast_requests(study, asked, findings)
    measured: list[MeasuredContrast] = []
    is_any_shared = False
    for request in show_progress(requests, "Comparing"):
        sides = request.design.weights
        for label in focus.select_batteries(request.options.only, sides):
            if lacking := [side.label for side in sides if not side.has_scored(label)]:
                message = f"{label} was not scored in all of {', '.join(lacking)}"
                findings.append(finding("unpaired", message))
                continue
            is_any_shared = True
            with collect_errors(findings):
                measured += measure_contrast(request, label, breakdown, findings)
    raise_on_error(findings)
    if not is_any_shared:
        _refuse_different_items(side for request in requests for side in request.design.weights)
    for family in group_by(measured, lambda one: (one.row.kind, bool(one.row.declared))).values():
        give_verdicts(family)
    findings += describe_seed_pooling(
        side for request in requests for side in request.design.weights
    )
    rows, cubes = [one.row for one in measured], [one.cube for one in measured]
    return Comparison(rows, drop_repeated_findings(findings), cubes)


def _gather_contrast_requests(
    study: Study, given_options: CompareOptions, findings: list[Finding]
) -> list[ContrastRequest]:
    """Returns the study file's contrasts, with the caller's options applied to them, followed
    by any contrasts that the caller asked for.
    """
    specs: dict[str | None, ContrastSpec] = dict(study.contrasts.items())
    # The study file's contrasts are corrected together for multiple testing. So if the caller's
    # options change one of them, all of them count as changed.
    is_changed = bool(given_options.by) or any(
        _is_overridden(spec, given_options) for spec in specs.values()
    )
    if count_pairing_options_given(given_options) or not specs:
        specs[None] = given_options
    requests: list[ContrastRequest] = []
    candidates: list[Design] = []
    for name, spec in specs.items():
        options = _override_declared_settings(spec, given_options)
        title = f"{name} (changed)" if name and is_changed else name
        try:
            conditions, designs = _choose_conditions_and_designs(study, options, findings)
            focus.refuse_filters_that_match_nothing(spec, designs)
            candidates += designs
            ceilings = (
                find_conditions_by_label(conditions, options.ceiling) if options.ceiling else []
            )
            for design in designs:
                if focus.design_passes_filters(options, design):
                    findings += design.check_weights_and_tags()
                    ceiling = _choose_ceiling_run(design, ceilings, findings)
                    requests.append(
                        ContrastRequest(design, options, title, not is_changed, ceiling)
                    )
        except MsmAbError as error:
            if name is None:
                raise
            raise CannotRun(
                replace(item, message=f"the contrast {name}: {item.message}")
                for item in error.findings
            ) from None
    # The caller's --only, --arm and --where must match at least one contrast, but need not match
    # every contrast in the study file.
    focus.refuse_filters_that_match_nothing(given_options, candidates)
    if not requests:
        message = (
            f"no declared contrast has {focus.describe_filters(given_options)} "
            f"beside its own filters"
        )
        raise refusal("bad-option", message, fix="Compare the study's output folder instead.")
    return requests


def _is_overridden(spec: ContrastSpec, given_options: CompareOptions) -> bool:
    """Whether the caller's options change a contrast that the study file declares. --ceiling
    does not count, since it only adds a column and changes no verdict.
    """
    options = _override_declared_settings(spec, given_options).model_copy(
        update={"ceiling": spec.ceiling}
    )
    return options.dump_non_defaults(ContrastSpec) != spec.dump_non_defaults()


def _override_declared_settings(
    spec: ContrastSpec, given_options: CompareOptions
) -> CompareOptions:
    """Returns a declared contrast's settings, with the caller's options taking precedence."""
    given = {
        name: value
        for name, value in given_options.dump_non_defaults().items()
        if name not in WAYS_TO_PAIR
    }
    if spec.name_swap or spec.weights:
        given.pop("ceiling", None)
    if given_options.pool or given_options.groups:
        given |= {"pool": given_options.pool, "groups": given_options.groups}
    given["where"] = {**spec.where, **given_options.where}
    return CompareOptions(**spec.dump_non_defaults() | given)


def _choose_conditions_and_designs(
    study: Study, options: CompareOptions, findings: list[Finding]
) -> tuple[list[Condition], list[Design]]:
    """Returns the study's runs with seeds pooled, and the designs among them, before `only`,
    `arms` and `where` filter them.
    """
    if options.scale == ANSWERS:
        study = replace_scores_with_written_answers(study)
        if not study.runs:
            fix = "Add --generate N to `msmab run`, or run the msm_gen tasks."
            raise refusal("bad-option", "no run has generated answers", fix=fix)
    conditions = pool_seeds(study, options, findings)
    designs, unpaired = choose_designs(conditions, options)
    if not designs:
        # If one model was scored in two folders on different editions of a battery, both load as
        # one run, which has no partner. The error should then name the differing items.
        for run in study.runs:
            editions = {result.battery for result in run.results.values()}
            if run.is_given_first and len(editions) > len({one.name for one in editions}):
                _refuse_different_items(conditions)
        labels = join_first_few([condition.label for condition in conditions], 30)
        fix = "Give two runs or more, and name the baseline with --baseline LABEL."
        problem = finding("bad-option", f"there is nothing to pair among {labels}", fix=fix)
        is_asked = (
            count_pairing_options_given(options)
            or options.ceiling
            or focus.describe_filters(options)
        )
        raise (CannotRun if is_asked else NothingToPair)([problem])
    for condition in unpaired:
        if focus.run_passes_filters(options, condition):
            findings.append(
                finding(
                    "unpaired",
                    f"{condition.label} lacks a run to pair with",
                    fix="Score its reference in the same arm too, or choose with --baseline.",
                )
            )
    return conditions, designs


def _choose_ceiling_run(
    design: Design, ceilings: Sequence[Condition], findings: list[Finding]
) -> Condition | None:
    if not ceilings:
        return None
    if not design.run_and_reference:
        fix = "Use it with --control, --baseline or --within."
        raise refusal("bad-option", "a ceiling needs one run minus another", fix=fix)
    if not (ceiling := find_closest_condition(design.run_and_reference[0], ceilings)):
        findings.append(
            finding(
                "unpaired",
                f"no ceiling has the tags of {design.name}",
                fix="Score the ceiling at those tags too, or choose another --ceiling.",
            )
        )
    return ceiling


def _refuse_different_items(conditions: Iterable[Condition]) -> NoReturn:
    labels = join_first_few(list_battery_labels(conditions), 30) or "generated answers only"
    message = f"the runs share no battery, since they were scored on different items: {labels}"
    fix = "Score the same batteries. For generated answers, use --scale answers."
    raise ItemsDiffer([finding("items-differ", message, fix=fix)])
