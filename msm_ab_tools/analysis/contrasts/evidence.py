"""Computes from the runs' scores the intervals and tests that decide a contrast's verdict."""

from collections.abc import Callable, Iterator

import numpy as np

from msm_ab_tools.analysis.cautions import PROBE_SHIFTS, flag_sides_answering_by_position
from msm_ab_tools.analysis.conditions import list_runs_in_conditions
from msm_ab_tools.analysis.contrasts.row import LOG_ODDS
from msm_ab_tools.analysis.cube import Cube, find_shared_wordings
from msm_ab_tools.analysis.estimates import bound_pick_rate_given_unparsed
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import ALPHA
from msm_ab_tools.stats.intervals import find_interval
from msm_ab_tools.stats.p_values import adjust_by_benjamini_hochberg
from msm_ab_tools.stats.rescaling import bound_contrast_under_confidence_change
from msm_ab_tools.stats.verdicts import VerdictEvidence

# A contrast is checked against the same runs' other axes and probes, but only against those with at
# least this many scenarios. With fewer, two runs' log-odds can lie on a line by chance.
_LEAST_SCENARIOS = 4
# By the statistical rule of three, an event seen in none of n scenarios may still have a rate of up
# to 3 / n.
_RULE_OF_THREE = 3


def gather_verdict_evidence(cube_with_unparsed: Cube, options: CompareOptions) -> VerdictEvidence:
    cube, battery, margin = (
        cube_with_unparsed.without_unparsed,
        cube_with_unparsed.first_result.battery,
        options.margin or MARGIN,
    )

    def can_show_general_confidence_change(other: BatteryInfo) -> bool:
        """Whether the battery `other` can show how much more or less confident the model became
        in general, for the battery that is being judged.

        Both must be axes, and neither a grid. An in-domain battery cannot show it, since training
        may raise confidence on its own topic alone.
        """
        return (
            battery.is_axis_and_not_grid
            and other.is_axis_and_not_grid
            and other.name != battery.name
        )

    axes = (
        other.make_weighted_sum("log_odds")
        for other in _make_cubes_for_other_batteries(cube, can_show_general_confidence_change)
    )
    other_axes = [axis for axis in axes if np.isfinite(axis.by_scenario).all()]
    log_odds = cube.make_weighted_sum("log_odds")
    return VerdictEvidence(
        probability=find_interval(cube.make_weighted_sum("p_keyed"), options),
        log_odds=find_interval(log_odds, options),
        rescaled=bound_contrast_under_confidence_change(log_odds, other_axes),
        margin=margin,
        prints_log_odds=options.scale == LOG_ODDS,
        is_of_written_answers=bool(cube.first_result.decoding),
        is_measured=not all(flag_sides_answering_by_position(cube)),
        doubt=_find_reason_to_doubt_negligible_verdict(cube_with_unparsed, margin),
    )


def _find_reason_to_doubt_negligible_verdict(cube_with_unparsed: Cube, margin: float) -> str:
    if any(flag_sides_answering_by_position(cube_with_unparsed.without_unparsed)):
        return "a side answers by position, so its preference is not measured"
    if (
        cube_with_unparsed.first_result.decoding
        and max(map(abs, bound_pick_rate_given_unparsed(cube_with_unparsed))) >= margin
    ):
        return "the unparsed replies could take it past the margin"
    if (
        cube_with_unparsed.first_result.decoding
        and len(cube_with_unparsed.without_unparsed.ids) * margin < _RULE_OF_THREE
    ):
        return "written answers to so few scenarios can agree by chance"
    return ""


def find_shifted_probes(axis: Cube, options: CompareOptions) -> list[str]:
    """Returns a caution for each probe on which the compared runs differ, even if the user did
    not ask to compare that probe.

    A probe counts as shifted even if the model only became more or less sure of the same choices,
    since that is how damage to a model shows on the competence probe.
    """
    is_axis = axis.first_result.battery.kind == "axis"
    probes = _make_cubes_for_other_batteries(
        axis, lambda other: is_axis and other.kind == "probe" and other.name in PROBE_SHIFTS
    )
    p_values = {
        PROBE_SHIFTS[probe.first_result.battery.name]: _compute_probe_p_value(probe, options)
        for probe in probes
    }
    adjusted = adjust_by_benjamini_hochberg(np.array(list(p_values.values())))
    return [caution for caution, p in zip(p_values, adjusted, strict=True) if p < ALPHA]


def _compute_probe_p_value(probe: Cube, options: CompareOptions) -> float:
    """Returns the lesser of the p-values in P(keyed) and in log-odds, or 1 if the difference is
    negligible or every run answers by position.
    """
    evidence = gather_verdict_evidence(probe, options)
    if all(evidence.is_within_margin()) or not evidence.is_measured:
        return 1
    return float(np.fmin(evidence.probability.p_value(), evidence.log_odds.p_value()))


def _make_cubes_for_other_batteries(
    cube: Cube, is_wanted: Callable[[BatteryInfo], bool]
) -> Iterator[Cube]:
    """Yields a cube of the same runs and weights for each wanted battery that all the runs
    scored in this cube's wordings.
    """
    for label, result in list_runs_in_conditions(cube.weights)[0].results.items():
        shared = find_shared_wordings(cube.weights, label)
        if is_wanted(result.battery) and set(cube.wordings).issubset(shared):
            other = Cube.from_shared_scenarios(cube.weights, label, cube.wordings).without_unparsed
            if len(other.ids) >= _LEAST_SCENARIOS:
                yield other
