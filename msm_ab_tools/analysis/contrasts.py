"""Paired contrasts between runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from msm_ab_tools.analysis import designs
from msm_ab_tools.analysis.conditions import (
    Condition,
    batteries_of,
    find_condition,
    make_conditions,
    seed_notice,
)
from msm_ab_tools.analysis.designs import Design
from msm_ab_tools.analysis.estimates import estimate
from msm_ab_tools.analysis.intervals import alternative_interval, category_positions, make_bootstrap
from msm_ab_tools.analysis.pairing import Paired, confounds, pair
from msm_ab_tools.analysis.summary import battery_fields
from msm_ab_tools.findings import Finding, finding, gathering, raise_on_error, refusal, unique
from msm_ab_tools.progress import tracked
from msm_ab_tools.protocol import RESAMPLES, SEED
from msm_ab_tools.runs.load import Paths, as_study
from msm_ab_tools.runs.model import Study
from msm_ab_tools.stats.bootstrap import Bootstrap
from msm_ab_tools.stats.t_tests import detectable_effect, holm, p_value


@dataclass(frozen=True)
class Contrast:
    name: str
    design: str
    battery: str
    battery_set: str
    kind: str
    keyed_pole: str
    other_pole: str
    category: str | None
    n: int
    difference: float
    """Other minus baseline: positive is toward the keyed pole."""
    ci_low: float | None
    ci_high: float | None
    interval: str
    p_value: float | None
    p_adjusted: float | None
    detectable_effect: float | None
    alt_resampled: str | None
    alt_ci_low: float | None
    alt_ci_high: float | None
    marks: list[str]
    weights: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    contrasts: list[Contrast]
    findings: list[Finding]
    pairings: list[tuple[Design, Paired]]
    """The scores behind the contrasts, scenario by scenario."""


def compare(
    results: Study | Paths,
    *,
    baseline: str | None = None,
    within: str | None = None,
    weights: Mapping[str, float] | None = None,
    groups: Mapping[str, str] | None = None,
    by: str | None = None,
    overlap: bool = False,
    resample: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> Comparison:
    """Contrasts for each battery. Give at most one of `baseline`, `within` and `weights`."""
    if by not in (None, "category"):
        raise refusal("bad-option", f"contrasts cannot be split by {by!r}", fix="Use category.")
    bootstrap = make_bootstrap(resamples, seed)
    study = as_study(results)
    conditions = make_conditions(study.runs, groups)
    chosen = choose_designs(study, conditions, baseline, within, weights)
    if not chosen:
        fix = "Give two runs or more, and name the baseline with --baseline LABEL."
        labels = ", ".join(condition.label for condition in conditions)
        raise refusal("bad-option", f"there is nothing to pair among {labels}", fix=fix)

    findings = list(study.findings)
    if chosen[0].kind in ("arm", "model"):
        for condition in designs.unpaired(conditions, chosen, within):
            findings.append(finding("run-unpaired", f"{condition.label} lacks a run to pair with"))
    contrasts: list[Contrast] = []
    pairings = []
    for design in tracked(chosen, "Comparing"):
        sides = list(design.weights)
        findings += _weight_warning(design)
        for battery in batteries_of(sides):
            if lacking := [side.label for side in sides if not side.has(battery)]:
                message = f"{battery} was not scored in all of {', '.join(lacking)}"
                findings.append(finding("battery-unpaired", message))
                continue
            with gathering(findings):
                paired = pair(sides, battery, overlap)
                paired.findings.extend(confounds([r for s in sides for r in s.runs], battery))
                findings += paired.findings
                pairings.append((design, paired))
                contrasts += _contrasts(design, paired, by, resample, bootstrap)
    raise_on_error(findings)
    if not contrasts:
        raise refusal(
            "subsets-differ", "the runs share no battery", fix="Score the same batteries."
        )
    findings += seed_notice([side for design in chosen for side in design.weights])
    return Comparison(_corrected(contrasts), unique(findings), pairings)


def choose_designs(
    study: Study,
    conditions: Sequence[Condition],
    baseline: str | None,
    within: str | None,
    weights: Mapping[str, float] | None,
) -> list[Design]:
    if sum(map(bool, (baseline, within, weights))) > 1:
        raise refusal("bad-option", "--baseline, --within and --weight exclude each other")
    if weights:
        return designs.by_weights(conditions, weights)
    if within:
        return designs.within(conditions, within)
    reference = (
        find_condition(conditions, baseline) if baseline else _first_given(study, conditions)
    )
    if reference:
        return designs.against_baseline(conditions, reference)
    return designs.within(conditions, "arm") + designs.within(conditions, "model")


def _first_given(study: Study, conditions: Sequence[Condition]) -> Condition | None:
    """The run in the first of several paths or results, if it is alone there."""
    found = [c for c in conditions if any(run in study.first_given for run in c.runs)]
    return found[0] if len(found) == 1 else None


def _weight_warning(design: Design) -> Iterator[Finding]:
    if abs(total := sum(design.weights.values())) > 1e-3:
        yield finding("weights-unbalanced", f"the weights sum to {total:g}")


def _contrasts(
    design: Design, paired: Paired, by: str | None, resample: str | None, bootstrap: Bootstrap
) -> Iterator[Contrast]:
    values, recipes = paired.combine(design.weights)
    battery = paired.battery
    results = [run.results[battery.name] for side in design.weights for run in side.runs]
    marks = {mark for result in results for mark in result.marks}
    marks |= {item.code for item in paired.findings}
    parts: Mapping[str | None, list[int]] = {None: list(range(len(values)))}
    if by:
        parts = {**category_positions(paired.scenarios)}  # type: ignore[dict-item]
    for category, positions in parts.items():
        result = estimate(
            values[positions], [recipe[:, positions] for recipe in recipes], bootstrap
        )
        scenarios = [paired.scenarios[position] for position in positions]
        resampled, alternative = alternative_interval(
            values[positions], scenarios, battery, resample, bootstrap
        )
        yield Contrast(
            name=design.name,
            design=design.kind,
            **battery_fields(battery),
            category=category,
            n=len(positions),
            difference=result.mean,
            ci_low=result.interval.low,
            ci_high=result.interval.high,
            interval=result.method,
            p_value=p_value(result.mean, result.components),
            p_adjusted=None,
            detectable_effect=detectable_effect(result.components),
            alt_resampled=resampled,
            alt_ci_low=alternative.low,
            alt_ci_high=alternative.high,
            marks=sorted(marks),
            weights={side.label: weight for side, weight in design.weights.items()},
        )


def _corrected(contrasts: list[Contrast]) -> list[Contrast]:
    """Holm's correction, with the axes as one family and the in-domain batteries as another."""
    corrected = list(contrasts)
    for kind in {contrast.kind for contrast in contrasts}:
        family = [index for index, contrast in enumerate(contrasts) if contrast.kind == kind]
        adjusted = holm([contrasts[index].p_value for index in family])
        for index, p in zip(family, adjusted, strict=True):
            corrected[index] = replace(contrasts[index], p_adjusted=p)
    return corrected
