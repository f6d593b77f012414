"""Gathering what a contrast's verdict rests on from the runs' scores."""

from collections.abc import Callable, Iterator

import numpy as np

from msm_ab_tools.analysis.cautions import PROBE_SHIFTS, sides_answering_by_position
from msm_ab_tools.analysis.conditions import runs_of
from msm_ab_tools.analysis.contrasts.row import LOG_ODDS
from msm_ab_tools.analysis.cube import Cube, shared_wordings
from msm_ab_tools.analysis.estimates import unparsed_bounds
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.bootstrap import ALPHA
from msm_ab_tools.stats.intervals import find_interval
from msm_ab_tools.stats.p_values import benjamini_hochberg
from msm_ab_tools.stats.rescaling import rescaled_means
from msm_ab_tools.stats.verdicts import Evidence

# With fewer scenarios than this, two runs' log-odds lie on a line whatever the noise.
_LEAST_SCENARIOS = 4
# The rule of three: what none of n scenarios shows may yet be true of 3 / n of them.
_RULE_OF_THREE = 3


def gather_evidence(asked: Cube, options: CompareOptions) -> Evidence:
    cube, battery, margin = asked.parsed, asked.first.battery, options.margin or MARGIN

    def shows_usual_confidence(other: BatteryInfo) -> bool:
        """A battery on the training's own topic may get sharper alone, unlike the axes."""
        return (
            battery.is_axis_and_not_grid
            and other.is_axis_and_not_grid
            and other.name != battery.name
        )

    axes = (
        other.weigh("log_odds") for other in _pair_other_batteries(cube, shows_usual_confidence)
    )
    other_axes = [axis for axis in axes if np.isfinite(axis.by_scenario).all()]
    log_odds = cube.weigh("log_odds")
    return Evidence(
        probability=find_interval(cube.weigh("p_keyed"), options),
        log_odds=find_interval(log_odds, options),
        rescaled=rescaled_means(log_odds, other_axes),
        margin=margin,
        prints_log_odds=options.scale == LOG_ODDS,
        is_of_written_answers=bool(cube.first.decoding),
        is_measured=not all(sides_answering_by_position(cube)),
        doubt=_doubt_smallness(asked, margin),
    )


def _doubt_smallness(asked: Cube, margin: float) -> str:
    if any(sides_answering_by_position(asked.parsed)):
        return "a side answers by position, so its preference is not measured"
    if asked.first.decoding and max(map(abs, unparsed_bounds(asked))) >= margin:
        return "the unparsed replies could take it past the margin"
    if asked.first.decoding and len(asked.parsed.ids) * margin < _RULE_OF_THREE:
        return "written answers to so few scenarios can agree by chance"
    return ""


def find_shifted_probes(axis: Cube, options: CompareOptions) -> list[str]:
    """A caution for each probe on which the sides differ, whether or not it is compared.

    A change of confidence counts, since that is how a damaged model's competence differs.
    """
    is_axis = axis.first.battery.kind == "axis"
    probes = _pair_other_batteries(
        axis, lambda other: is_axis and other.kind == "probe" and other.name in PROBE_SHIFTS
    )
    p_values = {
        PROBE_SHIFTS[probe.first.battery.name]: _test_probe(probe, options) for probe in probes
    }
    adjusted = benjamini_hochberg(np.array(list(p_values.values())))
    return [caution for caution, p in zip(p_values, adjusted, strict=True) if p < ALPHA]


def _test_probe(probe: Cube, options: CompareOptions) -> float:
    """The lesser p-value of both scales, or 1 if the difference is negligible or not measured."""
    evidence = gather_evidence(probe, options)
    if all(evidence.is_small()) or not evidence.is_measured:
        return 1
    return float(np.fmin(evidence.probability.p_value(), evidence.log_odds.p_value()))


def _pair_other_batteries(cube: Cube, is_wanted: Callable[[BatteryInfo], bool]) -> Iterator[Cube]:
    """The same contrast on each wanted battery that all its runs have in the same wordings."""
    for label, result in runs_of(cube.weights)[0].results.items():
        shared = shared_wordings(cube.weights, label)
        if is_wanted(result.battery) and set(cube.wordings).issubset(shared):
            other = Cube.of(cube.weights, label, cube.wordings).parsed
            if len(other.ids) >= _LEAST_SCENARIOS:
                yield other
