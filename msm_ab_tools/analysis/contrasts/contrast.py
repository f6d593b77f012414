"""Measuring one design on one battery, and giving a family of such rows their verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from msm_ab_tools.analysis.breakdowns import Breakdown
from msm_ab_tools.analysis.cautions import FEW_PAIRS, LOW_MASS, OPPOSITE_CEILING
from msm_ab_tools.analysis.columns import describe_cube
from msm_ab_tools.analysis.conditions import Condition
from msm_ab_tools.analysis.confounds import check_parsing, find_confounds
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.analysis.contrasts.evidence import find_shifted_probes, gather_evidence
from msm_ab_tools.analysis.contrasts.focus import describe_focus
from msm_ab_tools.analysis.contrasts.reasons import explain_verdict
from msm_ab_tools.analysis.contrasts.row import ANSWERS, LOG_ODDS, PROBABILITY, Contrast
from msm_ab_tools.analysis.cube import Cube, defined, pair_runs, shared_wordings
from msm_ab_tools.analysis.estimates import estimate_across_wordings, estimate_mean, unparsed_bounds
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import Bootstrap
from msm_ab_tools.stats.components import lean
from msm_ab_tools.stats.ratios import SumAndRecipes, share_of
from msm_ab_tools.stats.t_tests import detectable_effect, holm, p_value
from msm_ab_tools.stats.verdicts import MOVED, Evidence, Reason, judge_family


class Request(NamedTuple):
    """One design, with all that says how to measure it."""

    design: Design
    options: CompareOptions
    declared: str | None
    """The name that a study file gives the contrast."""
    family: str | None
    """Rows on one kind of battery are corrected together if they have the same family."""
    ceiling: Condition | None

    @property
    def measure(self) -> str:
        return "log_odds" if self.options.scale == LOG_ODDS else "p_keyed"


class Measurement(NamedTuple):
    """A row before its verdict, which depends on the rest of its family."""

    row: Contrast
    cube: Cube
    evidence: Evidence
    evidence_across_wordings: Evidence | None


def measure_contrast(
    request: Request, label: str, breakdown: Breakdown, findings: list[Finding]
) -> Iterator[Measurement]:
    """The design on the battery `label`, whole or in the parts that `breakdown` asks for."""
    design, options = request.design, request.options
    for whole in breakdown.pair_each_wording(design.weights, label, options.overlap):
        confounds = [*whole.findings, *find_confounds(design.weights, label)]
        findings += *confounds, *check_parsing(design.name, whole)
        probes = find_shifted_probes(whole, options)
        with_ceiling = _pair_with_ceiling(whole, request, findings)
        for part in breakdown.split(whole):
            if not part.parsed.ids:
                continue
            row = _build_contrast(part, request)
            row.marks = sorted({*row.marks, *(item.code for item in confounds)})
            row.cautions += probes
            if with_ceiling:
                _add_gap_closed(row, with_ceiling.only(part.ids), request)
            wordings = part.across_wordings
            across = gather_evidence(wordings, options) if wordings else None
            yield Measurement(row, part.parsed, gather_evidence(part, options), across)


def _build_contrast(asked: Cube, request: Request) -> Contrast:
    design, options, declared, family, ceiling = request
    cube, measure = asked.parsed, request.measure
    if cube.mean(measure) is None:
        fix = "An answer has a probability of exactly 0. Compare on the probability scale."
        raise refusal("bad-option", f"{design.name} has no log-odds on {cube.label}", fix=fix)
    effect = cube.effect(measure)
    across_difference, across = estimate_across_wordings(asked, measure)
    row = Contrast(
        **vars(describe_cube(asked, design.subjects)),
        **vars(estimate_mean(asked, options, measure)),
        **vars(across),
        name=f"{declared}: {design.name}" if declared else design.name,
        design=design.kind,
        declared=declared,
        weights={side.label: weight for side, weight in design.weights.items()},
        seeds=[len(side.runs) for side in design.weights],
        scale=options.scale or PROBABILITY,
        difference=effect.mean,
        p_value=p_value(*effect),
        detectable_effect=detectable_effect(effect.components),
        margin=options.margin or MARGIN,
        ceiling=ceiling.label if ceiling else None,
        across_difference=across_difference,
    )
    row.run, row.reference = [side.label for side in design.pair] or (None, None)
    row.display = row.display._replace(
        runs=[side.title for side in design.pair or design.weights],
        formula=design.formula,
        family=family,
        narrowed_to=describe_focus(options),
        chosen_tags=list(options.where),
    )
    if row.scale == ANSWERS:
        row.n_asked = len(asked.ids)
        row.bound_low, row.bound_high = unparsed_bounds(asked)
        return row
    row.probability_difference, row.log_odds_difference = map(cube.mean, ("p_keyed", "log_odds"))
    row.lean_difference = _difference_in_lean(cube)
    return row


def _difference_in_lean(cube: Cube) -> float | None:
    """It is undefined if all the spread of some run's log-odds comes from a single scenario."""
    total = 0.0
    for condition, weight in cube.weights.items():
        log_odds = np.sort(cube.scores[condition]["log_odds"])
        if np.isnan([lean(log_odds[..., 1:]), lean(log_odds[..., :-1])]).any():
            return None
        total += weight * lean(log_odds).mean()
    return defined(total)


def _pair_with_ceiling(cube: Cube, request: Request, findings: list[Finding]) -> Cube | None:
    """The run, its reference and the ceiling, each with a weight of 0."""
    if not request.ceiling:
        return None
    sides = dict.fromkeys((*request.design.pair, request.ceiling), 0)
    if cube.wordings[0] not in shared_wordings(sides, cube.label):
        message = f"{cube.label} was not scored alike in the ceiling, {request.ceiling.label}"
        findings.append(finding("unpaired", message))
        return None
    paired = pair_runs(sides, cube.label, request.options.overlap, cube.wordings[0])
    findings += *paired.findings, *find_confounds(sides, cube.label)
    return paired.parsed


def _add_gap_closed(row: Contrast, cube: Cube, request: Request) -> None:
    """The run minus its reference, as a share of the ceiling minus that reference."""
    if not (cube.ids and request.ceiling):
        return
    run, reference = request.design.pair

    def minus_reference(side: Condition) -> SumAndRecipes:
        # Both sums name all three conditions, so that they list the same recipes in one order.
        weights = dict(cube.weights)
        weights[side] += 1
        weights[reference] -= 1
        return replace(cube, weights=weights).weighted_sum(request.measure)

    bootstrap = Bootstrap(request.options.resamples, request.options.seed)
    row.gap_closed, (row.gap_ci_low, row.gap_ci_high) = share_of(
        minus_reference(run),
        minus_reference(request.ceiling),
        bootstrap if len(cube.ids) >= FEW_PAIRS else None,
    )
    if row.gap_closed and row.gap_closed < 0:
        row.cautions.append(OPPOSITE_CEILING)


def give_verdicts(family: Sequence[Measurement]) -> None:
    """Fill in each row's corrected p-value and its verdicts."""
    adjusted = holm([item.row.p_value for item in family])
    in_one_wording = overall = judge_family([item.evidence for item in family])
    if any(item.evidence_across_wordings for item in family):
        overall = judge_family([item.evidence_across_wordings or item.evidence for item in family])
    for place, (row, _, evidence, across) in enumerate(family):
        reason = Reason(in_one_wording[place])
        row.p_adjusted, row.family_size, row.verdict = adjusted[place], len(family), reason.verdict
        row.verdict_reason = explain_verdict(
            reason, evidence, len(family), LOW_MASS in row.cautions
        )
        if across:
            row.across_verdict = Reason(overall[place]).verdict
            is_opposite = across.probability.value * evidence.probability.value < 0
            is_reversed = row.verdict == MOVED and is_opposite
            row.holds_across_wordings = row.across_verdict == row.verdict and not is_reversed
