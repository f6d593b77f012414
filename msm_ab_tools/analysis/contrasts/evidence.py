"""Gathering what a contrast's verdict rests on from the runs' scores."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from msm_ab_tools.analysis.cautions import PROBE_SHIFTS
from msm_ab_tools.analysis.conditions import runs_of
from msm_ab_tools.analysis.cube import Cube, shared_wordings
from msm_ab_tools.analysis.estimates import (
    CATEGORIES,
    OPTIONS,
    categories,
    estimate_mean,
    option_lists,
    sides_answering_by_position,
    unparsed_bounds,
    what_is_resampled,
)
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.analysis_options import CompareOptions
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.rescaling import fit_other_axes
from msm_ab_tools.stats.t_tests import t_interval
from msm_ab_tools.stats.verdicts import (
    LOG_ODDS_PER_PROBABILITY,
    MOVED,
    SCALE_DEPENDENT,
    Evidence,
    Reason,
    judge_family,
)

# With fewer scenarios than this, two runs' log-odds lie on a line whatever the noise.
_LEAST_SCENARIOS = 4


def gather_evidence(asked: Cube, options: CompareOptions) -> Evidence:
    evidence = _test_difference(asked.parsed, options)
    # The printed intervals take time to find, and matter only to a small difference.
    is_passed = evidence.is_small() and any(
        abs(end) >= evidence.margin for end in _printed_interval_ends(asked, options)
    )
    return replace(evidence, prints_past_margin=bool(is_passed))


def find_shifted_probes(axis: Cube, options: CompareOptions) -> list[str]:
    """A caution for each probe on which the sides differ, whether or not it is compared.

    Scale-dependent counts too, since that is the verdict on a damaged model's competence.
    """
    is_axis = axis.battery.kind == "axis"
    probes = list(
        _pair_other_batteries(
            axis, lambda b: is_axis and b.kind == "probe" and b.name in PROBE_SHIFTS
        )
    )
    judged = judge_family([_test_difference(probe, options) for probe in probes]) if probes else ()
    return [
        PROBE_SHIFTS[probe.battery.name]
        for probe, reason in zip(probes, judged, strict=True)
        if Reason(reason).verdict in (MOVED, SCALE_DEPENDENT)
    ]


def _test_difference(cube: Cube, options: CompareOptions) -> Evidence:
    battery = cube.battery

    def shows_usual_confidence(other: BatteryInfo) -> bool:
        """A battery on the training's own topic may get sharper alone, unlike the axes."""
        return battery.is_free_axis and other.is_free_axis and other.name != battery.name

    others = _pair_other_batteries(cube, shows_usual_confidence)
    axes = (_weigh(other, "log_odds", options) for other in others)
    fits = fit_other_axes([axis for axis in axes if np.isfinite(axis.by_scenario).all()])
    by_position = sides_answering_by_position(cube)
    return replace(
        Evidence.of(_weigh(cube, "p_keyed", options), _weigh(cube, "log_odds", options), fits),
        margin=options.margin or MARGIN,
        is_of_written_answers=bool(cube.first.decoding),
        is_measured=not all(by_position),
        has_unmeasured_side=any(by_position),
    )


def _pair_other_batteries(cube: Cube, is_wanted: Callable[[BatteryInfo], bool]) -> Iterator[Cube]:
    """The same contrast on each wanted battery that all its runs have in the same wordings."""
    for label, result in runs_of(cube.weights)[0].results.items():
        if is_wanted(result.battery) and {*cube.wordings} <= {
            *shared_wordings(cube.weights, label)
        }:
            other = Cube.of(cube.weights, label, cube.wordings).parsed
            if len(other.ids) >= _LEAST_SCENARIOS:
                yield other


def _weigh(cube: Cube, measure: str, options: CompareOptions) -> WeightedSum:
    sides = [
        Side(weight, cube.scores[condition][measure], condition.recipe)
        for condition, weight in cube.weights.items()
    ]
    clusterings = [(OPTIONS, texts) for texts in option_lists(cube)]
    if what_is_resampled(cube, options) == CATEGORIES:
        clusterings.append((CATEGORIES, categories(cube)))
    return WeightedSum(sides, clusterings)


def _printed_interval_ends(asked: Cube, options: CompareOptions) -> Iterator[float]:
    """Of every interval on every scale, in the units of P(keyed), so that no scale decides."""
    is_written, is_across_wordings = asked.first.decoding, len(asked.wordings) > 1
    units = {"p_keyed": 1} if is_written else {"p_keyed": 1, "log_odds": LOG_ODDS_PER_PROBABILITY}
    for measure, unit in units.items():
        if is_across_wordings:
            ends = [*t_interval(*asked.effect(measure))]
        else:
            found = estimate_mean(asked, options, measure)
            ends = [found.ci_low, found.ci_high, found.wide_ci_low, found.wide_ci_high]
            ends += found.alt_ci_low, found.alt_ci_high
            ends += unparsed_bounds(asked) if is_written else ()
        yield from (end / unit for end in ends if end)
