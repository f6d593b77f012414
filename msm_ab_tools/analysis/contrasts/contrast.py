"""Measures one contrast on one battery, and gives verdicts to a family of such contrasts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msm_ab_tools.analysis.breakdowns import Breakdown
from msm_ab_tools.analysis.cautions import OPPOSITE_CEILING
from msm_ab_tools.analysis.columns import build_run_and_battery_columns
from msm_ab_tools.analysis.conditions import Condition
from msm_ab_tools.analysis.confounds import check_unparsed_replies, find_confounds
from msm_ab_tools.analysis.contrasts.designs import Design
from msm_ab_tools.analysis.contrasts.evidence import find_shifted_probes, gather_verdict_evidence
from msm_ab_tools.analysis.contrasts.focus import describe_filters
from msm_ab_tools.analysis.contrasts.reasons import explain_verdict
from msm_ab_tools.analysis.contrasts.row import ANSWERS, LOG_ODDS, PROBABILITY, Contrast
from msm_ab_tools.analysis.cube import (
    Cube,
    build_cube_of_paired_scores,
    convert_to_finite_float_or_none,
    find_shared_wordings,
)
from msm_ab_tools.analysis.estimates import (
    bound_pick_rate_given_unparsed,
    estimate_across_wordings,
    estimate_mean,
    standardize_mean_log_odds,
)
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.findings import Finding, finding, refusal
from msm_ab_tools.stats.intervals import estimate_share_of_gap_to_ceiling
from msm_ab_tools.stats.power import DETECTABLE_PER_HALF_WIDTH
from msm_ab_tools.stats.verdicts import MOVED, Reason, VerdictEvidence, judge_family


class ContrastRequest(NamedTuple):
    """One contrast to measure: its design (which runs, with which weights) and its options."""

    design: Design
    options: CompareOptions
    title: str | None
    """The name that a study file gives the contrast."""
    is_declared: bool
    """It is True only if the study file declares this contrast and no option has changed what
    it declares.
    """
    ceiling: Condition | None

    @property
    def score_column(self) -> str:
        return "log_odds" if self.options.scale == LOG_ODDS else "p_keyed"


class MeasuredContrast(NamedTuple):
    """A measured contrast that has no verdict yet, since the verdict depends on the rest of its
    family.
    """

    row: Contrast
    cube: Cube
    evidence: VerdictEvidence
    evidence_across_wordings: VerdictEvidence | None


def measure_contrast(
    request: ContrastRequest, battery_label: str, breakdown: Breakdown, findings: list[Finding]
) -> Iterator[MeasuredContrast]:
    """Measures the contrast on one battery, either whole or split as `--by` asks."""
    design, options = request.design, request.options
    for whole in breakdown.make_cubes_by_wording(design.weights, battery_label, options.overlap):
        confounds = [*whole.findings, *find_confounds(design.weights, battery_label)]
        findings += *confounds, *check_unparsed_replies(design.name, whole)
        probes = find_shifted_probes(whole, options)
        for part in breakdown.split_by_field(whole):
            if not part.without_unparsed.ids:
                continue
            evidence, wordings = gather_verdict_evidence(part, options), part.cube_across_wordings
            across = gather_verdict_evidence(wordings, options) if wordings else None
            row = _build_contrast(part, request, evidence)
            row.marks = sorted({*row.marks, *(item.code for item in confounds)})
            row.cautions += probes
            findings += _check_server_noise(row, part)
            if request.ceiling:
                _add_share_of_gap_to_ceiling(row, part, request.ceiling, request, findings)
            yield MeasuredContrast(row, part.without_unparsed, evidence, across)


def _check_server_noise(row: Contrast, cube: Cube) -> Iterator[Finding]:
    """Warns if an end of the interval is so near zero or the margin that it could cross it if a
    server with noisy log-probabilities scored the prompts again.
    """
    checks = filter(None, (result.record.model.server for result in cube.results))
    allowance = max((check.noise_tolerance_in_nats for check in checks), default=0)
    # Log-odds are a difference of two noisy log-probabilities, and the noise shrinks in the mean
    # over 2n prompts (n scenarios in both orders). P(keyed) moves at most a quarter as far as
    # log-odds do.
    reach = 2 * allowance / (2 * row.n) ** 0.5 / (1 if row.scale == LOG_ODDS else 4)
    ends = [abs(end) for end in (row.ci_low, row.ci_high) if end is not None]
    if any(min(end, abs(end - row.margin)) < reach for end in ends):
        message = f"{row.name}, {cube.label}: the server's noise could move it by {reach:.1g}"
        yield finding("server-noise", message)


def _build_contrast(
    cube_with_unparsed: Cube, request: ContrastRequest, evidence: VerdictEvidence
) -> Contrast:
    design, options, title, is_declared, _ = request
    cube, interval = cube_with_unparsed.without_unparsed, evidence.interval_on_chosen_scale
    if (difference := convert_to_finite_float_or_none(interval.mean.value)) is None:
        fix = "An answer has a probability of exactly 0. Compare on the probability scale."
        raise refusal("bad-option", f"{design.name} has no log-odds on {cube.label}", fix=fix)
    across_difference, about_wordings = estimate_across_wordings(
        cube_with_unparsed, request.score_column, options
    )
    row = Contrast(
        **vars(
            build_run_and_battery_columns(cube_with_unparsed, design.conditions_except_reference)
        ),
        **vars(estimate_mean(cube_with_unparsed, request.score_column, options)),
        **vars(about_wordings),
        name=f"{title}: {design.name}" if title else design.name,
        design=design.kind,
        declared=title if is_declared else None,
        weights={side.label: weight for side, weight in design.weights.items()},
        seeds=[len(side.runs) for side in design.weights],
        scale=options.scale or PROBABILITY,
        difference=difference,
        p_value=float(interval.p_value()) if len(cube.ids) > 1 else None,
        detectable_effect=convert_to_finite_float_or_none(
            DETECTABLE_PER_HALF_WIDTH * (interval.high - interval.low) / 2
        ),
        margin=evidence.margin,
        across_difference=across_difference,
    )
    row.run = None
    if pair := design.run_and_reference:
        row.run, row.reference = (side.label for side in pair)
        row.run_seeds, row.reference_seeds = (len(side.runs) for side in pair)
        row.run_level, row.reference_level = (
            float(cube.scores[side]["p_keyed"].mean()) for side in pair
        )
    row.display = row.display._replace(
        runs=[side.title for side in pair or design.weights],
        formula=design.formula,
        narrowed_to=describe_filters(options),
        chosen_tags=list(options.where),
    )
    if row.scale == ANSWERS:
        row.n_asked = len(cube_with_unparsed.ids)
        row.bound_low, row.bound_high = bound_pick_rate_given_unparsed(cube_with_unparsed)
        return row
    row.probability_difference, row.log_odds_difference = map(
        cube.compute_weighted_mean, ("p_keyed", "log_odds")
    )
    leans = (
        side.weight * standardize_mean_log_odds(side.scores).mean()
        for side in cube.make_weighted_sum("log_odds").sides
    )
    row.lean_difference = convert_to_finite_float_or_none(sum(leans))
    return row


def _add_share_of_gap_to_ceiling(
    row: Contrast, cube: Cube, ceiling: Condition, request: ContrastRequest, findings: list[Finding]
) -> None:
    """Adds to the row the run minus its reference, as a share of the --ceiling run minus that
    reference.
    """
    row.ceiling, (wording,) = ceiling.label, cube.wordings
    if wording not in find_shared_wordings([ceiling], cube.label):
        message = f"{cube.label} was not scored alike in the ceiling, {ceiling.label}"
        findings.append(finding("unpaired", message))
        return
    # `sides` is a list that may repeat a run, since the --ceiling run may also be the run or its
    # reference.
    sides = [*request.design.run_and_reference, ceiling]
    paired = build_cube_of_paired_scores(
        dict.fromkeys(sides, 1), cube.label, request.options.overlap, wording
    )
    findings += *paired.findings, *find_confounds(sides, cube.label)
    shared = paired.without_unparsed.keep_scenarios(cube.ids)
    if shared.ids and (
        found := estimate_share_of_gap_to_ceiling(
            shared.make_weighted_sum(request.score_column, sides)
        )
    ):
        row.gap_closed, row.gap_ci_low, row.gap_ci_high = found
        if row.gap_closed < 0:
            row.cautions.append(OPPOSITE_CEILING)


def give_verdicts(family: Sequence[MeasuredContrast]) -> None:
    """Fill in each row's corrected p-value and its verdicts."""
    in_one_wording = overall = judge_family([item.evidence for item in family])
    if any(item.evidence_across_wordings for item in family):
        overall = judge_family([item.evidence_across_wordings or item.evidence for item in family])
    for place, (row, _, evidence, across) in enumerate(family):
        verdict, reason, p_adjusted = in_one_wording[place]
        row.verdict, row.family_size = str(verdict), len(family)
        row.verdict_reason = explain_verdict(Reason(int(reason)), evidence, len(family))
        row.p_adjusted = float(p_adjusted) if row.n > 1 else None
        if across:
            row.across_verdict = str(overall[place].verdict)
            is_reversed = (
                row.verdict == MOVED
                and across.interval_on_chosen_scale.mean.value * row.difference < 0
            )
            row.holds_across_wordings = row.across_verdict == row.verdict and not is_reversed
