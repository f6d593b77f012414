"""Paired contrasts between runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from msm_ab_tools.analysis.breakdowns import CATEGORY, WORDING, read_breakdown
from msm_ab_tools.analysis.conditions import Condition, batteries_of, find_by_label
from msm_ab_tools.analysis.contrasts import focus
from msm_ab_tools.analysis.contrasts.contrast import (
    Measurement,
    Request,
    give_verdicts,
    measure_contrast,
)
from msm_ab_tools.analysis.contrasts.designs import (
    WAYS_TO_PAIR,
    Design,
    choose_designs,
    count_ways_to_pair,
    find_match,
)
from msm_ab_tools.analysis.contrasts.row import ANSWERS, Contrast
from msm_ab_tools.analysis.cube import Cube
from msm_ab_tools.analysis.levels.answers import with_answers_as_results
from msm_ab_tools.analysis.pooling import pool_seeds, report_seeds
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
from msm_ab_tools.core.tabular import Tabular
from msm_ab_tools.io.progress import show_progress
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.run import Study


class NothingToPair(CannotRun):
    """No contrast was asked for, and none suggests itself."""


class ItemsDiffer(CheckFailed):
    """The runs have no battery in common, as when they scored different editions."""


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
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
    asked, study = CompareOptions.from_arguments(options), as_study(results)
    study = replace(study, runs=[run for run in study.runs if not run.is_peer])
    findings = list(study.findings)
    breakdown = read_breakdown(asked.by, study.runs, (CATEGORY, WORDING), findings)
    requests = _gather_requests(study, asked, findings)
    measured: list[Measurement] = []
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
    findings += report_seeds(side for request in requests for side in request.design.weights)
    rows, cubes = [one.row for one in measured], [one.cube for one in measured]
    return Comparison(rows, drop_repeated_findings(findings), cubes)


def _gather_requests(study: Study, asked: CompareOptions, findings: list[Finding]) -> list[Request]:
    """The declared contrasts, with any settings that the caller gave, and then the caller's."""
    specs: dict[str | None, ContrastSpec] = dict(study.contrasts.items())
    # A change to one declared contrast changes the family that all of them are corrected in.
    is_changed = bool(asked.by) or any(_is_overridden(spec, asked) for spec in specs.values())
    if count_ways_to_pair(asked) or not specs:
        specs[None] = asked
    requests: list[Request] = []
    candidates: list[Design] = []
    for name, spec in specs.items():
        options = _override(spec, asked)
        title = f"{name} (changed)" if name and is_changed else name
        try:
            conditions, designs = _choose(study, options, findings)
            focus.check_focus(spec, designs)
            candidates += designs
            ceilings = find_by_label(conditions, options.ceiling) if options.ceiling else []
            for design in designs:
                if focus.keeps_design(options, design):
                    findings += design.check()
                    ceiling = _choose_ceiling(design, ceilings, findings)
                    requests.append(Request(design, options, title, not is_changed, ceiling))
        except MsmAbError as error:
            if name is None:
                raise
            raise CannotRun(
                replace(item, message=f"the contrast {name}: {item.message}")
                for item in error.findings
            ) from None
    # The caller's filters need not match every declared contrast, but must match one.
    focus.check_focus(asked, candidates)
    if not requests:
        message = f"no declared contrast has {focus.describe_focus(asked)} beside its own filters"
        raise refusal("bad-option", message, fix="Compare the study's output folder instead.")
    return requests


def _is_overridden(spec: ContrastSpec, asked: CompareOptions) -> bool:
    """A ceiling does not count, since it adds a column and changes no verdict."""
    options = _override(spec, asked).model_copy(update={"ceiling": spec.ceiling})
    return options.dump_non_defaults(ContrastSpec) != spec.dump_non_defaults()


def _override(spec: ContrastSpec, asked: CompareOptions) -> CompareOptions:
    """The spec, with what the caller gave in place of its own settings."""
    given = {
        name: value for name, value in asked.dump_non_defaults().items() if name not in WAYS_TO_PAIR
    }
    if spec.name_swap or spec.weights:
        given.pop("ceiling", None)
    if asked.pool or asked.groups:
        given |= {"pool": asked.pool, "groups": asked.groups}
    given["where"] = {**spec.where, **asked.where}
    return CompareOptions(**spec.dump_non_defaults() | given)


def _choose(
    study: Study, options: CompareOptions, findings: list[Finding]
) -> tuple[list[Condition], list[Design]]:
    """The study's conditions, and the designs among them before any filter is applied."""
    if options.scale == ANSWERS:
        study = with_answers_as_results(study)
        if not study.runs:
            fix = "Add --generate N to `msmab run`, or run the msm_gen tasks."
            raise refusal("bad-option", "no run has generated answers", fix=fix)
    conditions = pool_seeds(study, options, findings)
    designs, unpaired = choose_designs(conditions, options)
    if not designs:
        # Two folders may hold the same run on different items, which leaves one run and no pair.
        for run in study.runs:
            editions = {result.battery for result in run.results.values()}
            if run.is_given_first and len(editions) > len({one.name for one in editions}):
                _refuse_different_items(conditions)
        labels = join_first_few([condition.label for condition in conditions], 30)
        fix = "Give two runs or more, and name the baseline with --baseline LABEL."
        problem = finding("bad-option", f"there is nothing to pair among {labels}", fix=fix)
        is_asked = count_ways_to_pair(options) or options.ceiling or focus.describe_focus(options)
        raise (CannotRun if is_asked else NothingToPair)([problem])
    for condition in unpaired:
        if focus.keeps_run(options, condition):
            findings.append(
                finding(
                    "unpaired",
                    f"{condition.label} lacks a run to pair with",
                    fix="Score its reference in the same arm too, or choose with --baseline.",
                )
            )
    return conditions, designs


def _choose_ceiling(
    design: Design, ceilings: Sequence[Condition], findings: list[Finding]
) -> Condition | None:
    if not ceilings:
        return None
    if not design.pair:
        fix = "Use it with --control, --baseline or --within."
        raise refusal("bad-option", "a ceiling needs one run minus another", fix=fix)
    if not (ceiling := find_match(design.pair[0], ceilings)):
        findings.append(
            finding(
                "unpaired",
                f"no ceiling has the tags of {design.name}",
                fix="Score the ceiling at those tags too, or choose another --ceiling.",
            )
        )
    return ceiling


def _refuse_different_items(conditions: Iterable[Condition]) -> NoReturn:
    labels = join_first_few(batteries_of(conditions), 30) or "generated answers only"
    message = f"the runs share no battery, since they were scored on different items: {labels}"
    fix = "Score the same batteries. For generated answers, use --scale answers."
    raise ItemsDiffer([finding("items-differ", message, fix=fix)])
