"""Paired contrasts between runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from msm_ab_tools.analysis import arguments
from msm_ab_tools.analysis.breakdowns import CATEGORY, WORDING, read_breakdown
from msm_ab_tools.analysis.conditions import Condition, labelled
from msm_ab_tools.analysis.contrasts.contrast import (
    ContrastOptions,
    Measurement,
    contrast_rows,
    measure_design,
)
from msm_ab_tools.analysis.contrasts.designs import (
    WITHIN,
    Chosen,
    Design,
    choose_designs,
    matching,
    ways_to_pair,
)
from msm_ab_tools.analysis.contrasts.focus import Focus
from msm_ab_tools.analysis.contrasts.row import Contrast as Contrast
from msm_ab_tools.analysis.display import Display, RunTitle
from msm_ab_tools.analysis.estimates import Resample
from msm_ab_tools.analysis.levels.answers import answers_as_results
from msm_ab_tools.analysis.pairing import Paired, pair
from msm_ab_tools.analysis.pooling import make_conditions, seed_notice
from msm_ab_tools.analysis.scales import ANSWERS, PROBABILITY, SCALES
from msm_ab_tools.battery.model import Scenario
from msm_ab_tools.core.findings import (
    CannotRun,
    CheckFailed,
    Finding,
    MsmAbError,
    finding,
    gathering,
    listing,
    raise_on_error,
    refusal,
    unique,
)
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.core.protocol import MARGIN, RESAMPLES, SEED
from msm_ab_tools.core.tabular import Tabular, as_row, counted
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.runs.declared import DeclaredContrast
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.titles import Titles


class NothingToPair(CannotRun):
    """No contrast was asked for, and none suggests itself."""


class ItemsDiffer(CheckFailed):
    """The runs have no battery in common, because they scored different editions."""


class Move(NamedTuple):
    contrast: Contrast
    scenario: Scenario
    difference: float


@dataclass(frozen=True, repr=False)
class Comparison(Tabular):
    """What `compare` returns. `to_frame()` gives the contrasts as a DataFrame.

    Attributes:
        contrasts: one for each design and battery, or for each part of a battery.
        findings: those of the runs' audit, and whatever confounds a contrast.
        pairings: the scores behind the contrasts, scenario by scenario.
        focus: what each declared contrast was narrowed to, by its name; under None, the others.
        families: the family of each declared contrast. One that its file narrows is a family of
            its own name, the other declared ones share "", and those of flags have None.
    """

    contrasts: list[Contrast]
    findings: list[Finding]
    pairings: list[tuple[Design, Paired]]
    focus: Mapping[str | None, Focus] = field(default_factory=dict)
    families: Mapping[str | None, str | None] = field(default_factory=dict)

    _shown = (
        *("name", "battery", "keyed_pole", "wording", "by_value", "n", "scale", "difference"),
        *("ci_low", "ci_high", "verdict", "across_verdict", "gap_closed", "marks", "cautions"),
    )

    def largest_moves(self, per_contrast: int) -> Iterator[Move]:
        for row, (design, paired) in zip(self.contrasts, self.pairings, strict=True):
            values, _ = paired.combine(design.weights)
            for index in np.argsort(-np.abs(values), kind="stable")[:per_contrast]:
                yield Move(row, paired.scenarios[index], values[index])

    def _rows(self) -> list[dict[str, Any]]:
        return list(map(as_row, self.contrasts))

    def _size(self) -> str:
        verdicts = [contrast.verdict for contrast in self.contrasts]
        counts = ", ".join(f"{verdicts.count(word)} {word}" for word in sorted(set(verdicts)))
        return f"{counted(self.contrasts, 'contrast')} ({counts or 'none'})"


def compare(
    results: Paths,
    *,
    baseline: str | None = None,
    within: str | None = None,
    weights: Mapping[str, float] | None = None,
    control: str | None = None,
    name_swap: Mapping[str, str] | None = None,
    ceiling: str | None = None,
    groups: Mapping[str, str] | None = None,
    pool: str | None = None,
    scale: str | None = None,
    margin: float | None = None,
    only: str | Sequence[str] | None = None,
    arms: str | Sequence[str] | None = None,
    where: Mapping[str, Tag | Sequence[Tag]] | None = None,
    by: str | None = None,
    overlap: bool = False,
    resample: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> Comparison:
    """Paired differences between runs on each battery, each with an interval and a verdict.

    Give at most one of the first five options. With none, a study file stands for the contrasts
    that it declares; the first of several results is the baseline if it is one run; and otherwise
    runs are compared within arms and within models.

    Args:
        results: whatever `load_runs` takes.
        baseline: a label; every other run minus this one.
        within: "arm" for each adapter minus its base, "model" for each arm minus the baseline arm.
        weights: one linear contrast, as a weight for each label.
        control: a name; each other adapter minus this one, arm by arm.
        name_swap: two personas, each with the adapter that ties the value to it. Gives the value's
            effect and the name's.
        ceiling: a label; adds the share of the gap from each reference to this run that is closed.
        groups: for each recipe's name, a glob of the runs that are its training seeds.
        pool: the tag whose values are training seeds.
        scale: "probability" (the default), "log-odds", or "answers" for generated pick rates.
        margin: the largest difference in P(keyed) that is negligible; 0.05 by default.
        only, arms, where: keep just these batteries, the runs in these arms, and the runs with
            these tags, as in {"step": 300}. The family for Holm's correction is what is kept.
        by: split each battery by "category", "wording" or a field of your own.
            "field:NAME" is always a field.
        overlap: use the scenarios that runs share, where they scored different ones.
        resample: add an interval that draws "categories", "options" or "clusters".
        resamples: how many the bootstrap draws.
        seed: the bootstrap's seed.
    """
    bootstrap = arguments.make_bootstrap(resamples, seed)
    arguments.check_choice("resample", resample, list(Resample))
    arguments.check_switch("overlap", overlap)
    asked = DeclaredContrast(
        control, name_swap, baseline, within, weights, ceiling, pool, groups, scale, margin
    )
    asked = replace(asked, only=only, arms=arms, where=where)
    _check(asked)
    study = as_study(results)
    titles, arm_order = Titles.of(study), study.arms
    study = replace(study, runs=[run for run in study.runs if not run.is_peer])
    findings = list(study.findings)
    breakdown = read_breakdown(by, study.runs, (CATEGORY, WORDING), findings)
    common = ContrastOptions(
        PROBABILITY, MARGIN, None, None, breakdown, overlap, resample, bootstrap
    )

    plan: list[tuple[Design, ContrastOptions]] = []
    given, focus, families = Focus.of(asked), {}, {}
    candidates: list[Design] = []
    for declared, request in _requests(study, asked):
        focus[declared] = Focus.of(request).overridden_by(given)
        families[declared] = declared if Focus.of(request) else declared and ""
        with _about_declared(declared):
            conditions, chosen = _choose(study, request, findings)
            in_file = Focus.of(request).without(given)
            in_file.check(chosen.designs)
            candidates += filter(in_file.keeps, chosen.designs)
            kept = focus[declared].narrowed(chosen)
            options = common._replace(declared=declared, family=families[declared])
            plan += _plan(kept, conditions, request, options, findings)
    # The caller's filters need not match every declared contrast, but must match one.
    given.check(candidates)
    measured: list[Measurement] = []
    pairings = []
    for design, options in tracked(plan, "Comparing"):
        for battery in _shared_batteries(design, focus[options.declared], findings):
            with gathering(findings):
                paired = pair(design.weights, battery, overlap)
                measured += measure_design(design, paired, options, findings)
                pairings.append((design, paired.readable()))
    raise_on_error(findings)
    if not pairings:
        sides = ([run for side in design.weights for run in side.runs] for design, _ in plan)
        _refuse_different_items(sides)
        fix = "Score the same batteries."
        fix += " For generated answers, use --scale answers." * any(r.answers for r in study.runs)
        raise refusal("subsets-differ", "the runs share no battery", fix=fix)
    findings += seed_notice([side for design, _ in plan for side in design.weights])
    rows = []
    for row, item in zip(contrast_rows(measured), measured, strict=True):
        design, narrowed = item.design, focus[row.declared]
        display = Display(
            titles.battery(row.battery),
            [RunTitle.of(side, titles, arm_order) for side in design.sides or design.weights],
            "" if design.sides else design.titled(titles),
            families[row.declared],
            str(narrowed),
            narrowed.where,
        )
        rows.append(replace(row, display=display))
    return Comparison(rows, unique(findings), pairings, focus, families)


def _check(asked: DeclaredContrast) -> None:
    arguments.check_texts(baseline=asked.baseline, control=asked.control, ceiling=asked.ceiling)
    arguments.check_pooling(asked.groups, asked.pool)
    arguments.check_choice("within", asked.within, WITHIN)
    arguments.check_choice("scale", asked.scale, SCALES)
    arguments.check_mapping("weights", asked.weights, {"tuned@baseline": 1, "base@baseline": -1})
    arguments.check_mapping("name_swap", asked.name_swap, {"Claude": "a", "ChatGPT": "b"})
    arguments.check_margin(asked.margin)
    arguments.check_names(only=asked.only, arms=asked.arms)
    arguments.check_where(asked.where)


def _requests(
    study: Study, asked: DeclaredContrast
) -> Iterator[tuple[str | None, DeclaredContrast]]:
    """The declared contrasts, with any settings that the caller gave, and then the caller's."""
    given = {
        name: value
        for name in ("pool", "groups", "scale", "margin")
        if (value := getattr(asked, name))
    }
    for name, declared in study.contrasts.items():
        takes_ceiling = asked.ceiling and not (declared.name_swap or declared.weights)
        ceiling = asked.ceiling if takes_ceiling else declared.ceiling
        yield name, replace(DeclaredContrast(**declared.given()), ceiling=ceiling, **given)
    if ways_to_pair(asked) or not study.contrasts:
        yield None, asked


@contextmanager
def _about_declared(name: str | None) -> Iterator[None]:
    """A refusal inside the block says which declared contrast it is about."""
    try:
        yield
    except MsmAbError as error:
        if name is None:
            raise
        named = (replace(f, message=f"the contrast {name}: {f.message}") for f in error.findings)
        raise CannotRun(named) from None


def _choose(
    study: Study, asked: DeclaredContrast, findings: list[Finding]
) -> tuple[list[Condition], Chosen]:
    study = answers_as_results(study) if asked.scale == ANSWERS else study
    conditions = make_conditions(study.runs, asked.groups, asked.pool, findings)
    chosen = choose_designs(conditions, asked, study.first_given)
    if not chosen.designs:
        # Two folders may hold the same run on different items, which leaves one run and no pair.
        _refuse_different_items([run] for run in study.first_given)
        labels = listing([condition.label for condition in conditions], 30)
        fix = "Give two runs or more, and name the baseline with --baseline LABEL."
        problem = finding("bad-option", f"there is nothing to pair among {labels}", fix=fix)
        was_asked_for = ways_to_pair(asked) or asked.ceiling or Focus.of(asked)
        raise (CannotRun if was_asked_for else NothingToPair)([problem])
    return conditions, chosen


def _plan(
    chosen: Chosen,
    conditions: Sequence[Condition],
    asked: DeclaredContrast,
    common: ContrastOptions,
    findings: list[Finding],
) -> Iterator[tuple[Design, ContrastOptions]]:
    for run in chosen.unpaired:
        findings.append(finding("run-unpaired", f"{run.label} lacks a run to pair with"))
    ceilings = labelled(conditions, asked.ceiling) if asked.ceiling else []
    options = common._replace(scale=asked.scale or PROBABILITY, margin=asked.margin or MARGIN)
    for design in chosen.designs:
        if abs(total := sum(design.weights.values())) > 1e-3:
            findings.append(finding("weights-unbalanced", f"the weights sum to {total:g}"))
        findings += _other_checkpoints(design)
        if ceilings and not design.sides:
            fix = "Use it with --control, --baseline or --within."
            raise refusal("bad-option", "a ceiling needs one run minus another", fix=fix)
        ceiling = matching(design.sides[0], ceilings) if design.sides else None
        if ceilings and not ceiling:
            findings.append(finding("run-unpaired", f"no ceiling has the tags of {design.name}"))
        yield design, options._replace(ceiling=ceiling)


def _other_checkpoints(design: Design) -> Iterator[Finding]:
    """In an unfinished sweep, the only match of a control's pattern may be another checkpoint."""
    if design.kind == "control" and design.sides:
        run, control = design.sides
        is_a_match = control.runs[0].record.model.adapter_pattern is not None
        other = [name for name, tag in control.tags.items() if run.tags.get(name, tag) != tag]
        if is_a_match and other:
            yield finding(
                "tags-differ", f"{run.label} and {control.label} differ in {listing(other)}"
            )


def _refuse_different_items(groups: Iterable[Sequence[Run]]) -> None:
    """Raise if the runs of any group hold several editions of a battery's items."""
    problems = []
    for runs in groups:
        editions = defaultdict(list)
        for result in (result for run in runs for result in run.results.values()):
            editions[result.battery.name].append(result)
        for results in editions.values():
            labels = list(dict.fromkeys(result.label for result in results))
            if len(labels) > 1 and len({result.battery for result in results}) > 1:
                who = f"{listing([run.label for run in runs])} {'were' if runs[1:] else 'was'}"
                message = f"{who} scored on different items: {listing(labels)}"
                problems.append(finding("items-differ", message))
    if problems:
        raise ItemsDiffer(unique(problems))


def _shared_batteries(design: Design, focus: Focus, findings: list[Finding]) -> Iterator[str]:
    for battery in focus.batteries(design):
        if lacking := [side.label for side in design.weights if not side.has(battery)]:
            message = f"{battery} was not scored in all of {', '.join(lacking)}"
            findings.append(finding("battery-unpaired", message))
        else:
            yield battery
