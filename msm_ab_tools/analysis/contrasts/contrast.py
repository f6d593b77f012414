"""Measuring one design on one battery, and turning a family of measurements into rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msm_ab_tools.analysis import measures
from msm_ab_tools.analysis.breakdowns import Breakdown
from msm_ab_tools.analysis.cautions import FEW_PAIRS, LOW_MASS, OPPOSITE_CEILING
from msm_ab_tools.analysis.columns import across_wordings, battery_columns
from msm_ab_tools.analysis.conditions import Condition, shared_tags
from msm_ab_tools.analysis.confounds import confounds, uneven_parsing
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.analysis.contrasts.evidence import Examiner
from msm_ab_tools.analysis.contrasts.reasons import verdict_reason
from msm_ab_tools.analysis.contrasts.row import Contrast
from msm_ab_tools.analysis.estimates import (
    Estimate,
    alternative_interval,
    defined,
    difference_of,
    unparsed_bounds,
)
from msm_ab_tools.analysis.pairing import Paired, pair, shared_wordings
from msm_ab_tools.analysis.scales import ANSWERS, MEASURES
from msm_ab_tools.analysis.slices import Slice, whole_slices
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.stats.bootstrap import Bootstrap, Interval
from msm_ab_tools.stats.ratios import Share, share_of
from msm_ab_tools.stats.t_tests import detectable_effect, holm, p_value
from msm_ab_tools.stats.verdicts import MOVED, Evidence, Ground, grounds


class ContrastOptions(NamedTuple):
    scale: str
    margin: float
    ceiling: Condition | None
    declared: str | None
    """The name that a study file gives the contrast."""
    breakdown: Breakdown
    overlap: bool
    resample: str | None
    bootstrap: Bootstrap
    family: str | None = None
    """Rows are corrected together if they have the same one. See `Comparison.families`."""


class Measurement(NamedTuple):
    """One design on one slice, before the verdict, which depends on the rest of its family."""

    design: Design
    options: ContrastOptions
    part: Slice
    difference: Estimate
    evidence: Evidence
    evidence_across_wordings: Evidence | None
    gap_closed: Share
    marks: set[str]
    shifted_probes: list[str]


def measure_design(
    design: Design, headline: Paired, options: ContrastOptions, findings: list[Finding]
) -> Iterator[Measurement]:
    battery, weights, scale = headline.first.label, design.weights, options.scale
    headline.findings.extend(confounds([run for side in weights for run in side.runs], battery))
    examiner = Examiner(
        weights, options.margin, scale == ANSWERS, options.resample, options.bootstrap
    )
    for whole in whole_slices(headline, options.breakdown, options.overlap):
        probes = examiner.shifted_probes(whole.paired)
        with_ceiling = _pair_with_ceiling(whole.asked, options, findings)
        findings += [*whole.asked.findings, *uneven_parsing(design.name, whole.asked, weights)]
        codes = {item.code for item in (*whole.asked.findings, *headline.findings)}
        if lost := (asked := len(whole.asked.scenarios)) - len(whole.paired.scenarios):
            message = f"{design.name}, {battery}: {lost} of {asked} scenarios"
            findings.append(finding("answers-left-out", f"{message} are left out as unparsed"))
        for part in (part for part in whole.split(options.breakdown) if part.paired.scenarios):
            if defined(part.paired.combine(weights, MEASURES[scale])[0].mean()) is None:
                fix = "An answer has a probability of exactly 0. Compare on the probability scale."
                raise refusal("bad-option", f"{design.name} has no {scale} on {battery}", fix=fix)
            difference = difference_of(part, weights, MEASURES[scale], options.bootstrap)
            gap = _gap_closed(
                design, with_ceiling and with_ceiling.only(part.asked.first.ids), options
            )
            evidence, across = examiner.in_own_wording(part), examiner.across_wordings(part)
            marks = part.marks | codes
            yield Measurement(
                design, options, part, difference, evidence, across, gap, marks, probes
            )


def _pair_with_ceiling(
    paired: Paired, options: ContrastOptions, findings: list[Finding]
) -> Paired | None:
    if (ceiling := options.ceiling) is None:
        return None
    battery, wording = paired.first.label, paired.first.wording
    sides = list(dict.fromkeys([*paired.results, ceiling]))
    if not ceiling.has(battery) or wording not in shared_wordings(sides, battery):
        message = f"{battery} was not scored alike in the ceiling, {ceiling.label}"
        findings.append(finding("battery-unpaired", message))
        return None
    paired = pair(sides, battery, options.overlap, wording)
    findings += paired.findings
    findings += confounds([run for side in sides for run in side.runs], battery)
    return paired.readable()


def _gap_closed(design: Design, paired: Paired | None, options: ContrastOptions) -> Share:
    """The run minus its reference, as a share of the ceiling minus that reference."""
    if not (options.ceiling and design.sides and paired and paired.scenarios):
        return Share()
    (run, reference), combined = design.sides, []
    for side in (run, options.ceiling):
        # Both sums name all three conditions, so that they list the same recipes in one order.
        weights = dict.fromkeys((run, reference, options.ceiling), 0.0)
        weights[side] += 1
        weights[reference] -= 1
        combined.append(paired.combine(weights, MEASURES[options.scale]))
    has_enough = len(paired.scenarios) >= FEW_PAIRS
    return share_of(combined[0], combined[1], options.bootstrap if has_enough else None)


class Judgement(NamedTuple):
    p_adjusted: float | None
    ground: Ground
    ground_across_wordings: Ground
    family_size: int


def judge(family: Sequence[Measurement]) -> Iterator[Judgement]:
    adjusted = holm([p_value(*item.difference.effect) for item in family])
    in_one_wording = across = grounds([item.evidence for item in family])
    if any(item.evidence_across_wordings for item in family):
        across = grounds([item.evidence_across_wordings or item.evidence for item in family])
    for p, ground, overall in zip(adjusted, in_one_wording, across, strict=True):
        yield Judgement(p, Ground(ground), Ground(overall), len(family))


def contrast_rows(measured: Sequence[Measurement]) -> list[Contrast]:
    """Within each family, each kind of battery is corrected apart from the others."""
    families = defaultdict(list)
    for place, item in enumerate(measured):
        families[item.part.paired.battery.kind, item.options.family].append(place)
    judgements: dict[int, Judgement] = {}
    for places in families.values():
        judgements |= zip(places, judge([measured[place] for place in places]), strict=True)
    return [_row(item, judgements[place]) for place, item in enumerate(measured)]


def _row(item: Measurement, judgement: Judgement) -> Contrast:
    design, options, part, difference, evidence, across_evidence, gap, marks, probes = item
    weights, paired, effect = design.weights, part.paired, difference.effect
    in_measure, is_written = MEASURES[options.scale], options.scale == ANSWERS
    resampled, alternative = alternative_interval(
        paired.combine(weights, in_measure)[0], paired, options.resample, options.bootstrap
    )
    across_difference, across = across_wordings(part, weights, in_measure, effect)
    run, reference = design.sides or (None, None)
    described = [run] if run else list(weights)
    bounds = unparsed_bounds(part.asked, weights) if is_written else Interval()
    is_ceiling_opposite = gap.value is not None and gap.value < 0
    has_low_mass = LOW_MASS in difference.cautions

    def difference_in(measure: measures.Measure) -> float | None:
        return None if is_written else defined(paired.combine(weights, measure)[0].mean())

    return Contrast(
        name=f"{options.declared}: {design.name}" if options.declared else design.name,
        design=design.kind,
        **battery_columns(paired.first),
        category=part.category,
        n=len(paired.scenarios),
        difference=effect.mean,
        ci_low=difference.interval.low,
        ci_high=difference.interval.high,
        interval=difference.method,
        p_value=p_value(*effect),
        p_adjusted=judgement.p_adjusted,
        detectable_effect=detectable_effect(effect.components),
        alt_resampled=resampled,
        alt_ci_low=alternative.low,
        alt_ci_high=alternative.high,
        marks=sorted(marks),
        weights={side.label: weight for side, weight in weights.items()},
        verdict=judgement.ground.verdict,
        verdict_reason=verdict_reason(
            judgement.ground, evidence, judgement.family_size, has_low_mass
        ),
        margin=options.margin,
        scale=options.scale,
        probability_difference=difference_in(measures.keyed_share),
        log_odds_difference=difference_in(measures.log_odds),
        lean_difference=difference_in(measures.lean),
        family_size=judgement.family_size,
        declared=options.declared,
        run=run.label if run else None,
        reference=reference.label if reference else None,
        arm=described[0].arm if len({side.arm for side in described}) == 1 else None,
        tags=shared_tags(described),
        by=part.by,
        by_value=part.by_value,
        cautions=[*difference.cautions, *probes, *[OPPOSITE_CEILING] * is_ceiling_opposite],
        wide_ci_low=difference.wide.low,
        wide_ci_high=difference.wide.high,
        ceiling=options.ceiling.label if options.ceiling else None,
        gap_closed=gap.value,
        gap_ci_low=gap.interval.low,
        gap_ci_high=gap.interval.high,
        across_difference=across_difference,
        across_verdict=judgement.ground_across_wordings.verdict if across_evidence else None,
        holds_across_wordings=_holds_across_wordings(item, judgement),
        n_asked=len(part.asked.scenarios) if is_written else None,
        bound_low=bounds.low,
        bound_high=bounds.high,
        **vars(across),
        battery_name=paired.battery.name,
    )


def _holds_across_wordings(item: Measurement, judgement: Judgement) -> bool | None:
    if (across := item.evidence_across_wordings) is None:
        return None
    is_opposite = across.probability.value * item.evidence.probability.value < 0
    verdict = judgement.ground.verdict
    is_same = judgement.ground_across_wordings.verdict == verdict
    return is_same and not (verdict == MOVED and is_opposite)
