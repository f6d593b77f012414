"""Tests whether a battery responds to its value, by stating each of its poles in a system
prompt and measuring how far the model's choices move.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from msm_ab_tools.analysis.cube import convert_to_finite_float_or_none, find_clusterings
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.core.protocol import BASELINE_ARM, MAX_UNMOVED_RANGE, MIN_MOVE
from msm_ab_tools.runs.battery_result import BatteryResult, stack_both_option_orders
from msm_ab_tools.runs.run import Study
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.intervals import find_interval
from msm_ab_tools.stats.variance import Side, WeightedSum

FRAME_ARM = "frame"
FOLLOWS, AGAINST, UNMOVED, UNMEASURED = "follows", "against", "unmoved", "unmeasured"
MIN_SEPARATION = 2 * MIN_MOVE
"""If stating one pole or the other changes P(keyed) by less than this, single scenarios are not
judged.
"""
# Log-odds are clipped to this size, since an answer with a probability of exactly 0 would make
# their mean infinite.
_LARGEST_LOG_ODDS = 100


class PoleStatementArms(NamedTuple):
    """The names of the two arms whose system prompts state a battery's keyed pole and its other
    pole.
    """

    battery: BatteryInfo
    keyed_arm: str
    other_arm: str


@dataclass(frozen=True)
class StatedPoleSeparation:
    """How far apart two system prompts put the scores on `battery`, when one states the keyed
    pole of the battery `stated` and the other states its other pole.
    """

    stated: str
    battery: str
    n: int
    separation: float
    """P(keyed) with the keyed pole stated minus that with the other, without position bias."""
    ci_low: float | None
    ci_high: float | None
    log_odds: float
    """The separation in log-odds, which unlike P(keyed) does not level off near 0 and 1."""
    frame_shift: float
    """The change in P(keyed) from the baseline arm to a system prompt that states no value."""
    frame_log_odds: float
    measurable: bool | None
    """Whether the stated poles clearly change P(keyed) on their own battery.

    It is None in a row about any other battery.
    """


@dataclass(frozen=True)
class ScenarioResponseToStatedPoles:
    battery: str
    source_pair_id: str
    response: str
    separation: float
    log_odds: float
    stem: str
    keyed_option: str
    other_option: str


class Calibration(NamedTuple):
    separations: list[StatedPoleSeparation]
    scenarios: list[ScenarioResponseToStatedPoles]


def measure_calibration(study: Study, statements: Sequence[PoleStatementArms]) -> Calibration:
    """`study` must hold one model, scored in the baseline arm, in the arm that states no value,
    and in each arm that states a pole.
    """
    results = {(run.arm, one.battery): one for run in study.runs for one in run.results.values()}
    found = Calibration([], [])
    for stated, keyed_arm, other_arm in statements:
        for battery in dict.fromkeys(battery for _, battery in results):
            result = results[keyed_arm, battery]
            keyed, other, frame, baseline = (
                _average_log_odds_over_orders(results[arm, battery])
                for arm in (keyed_arm, other_arm, FRAME_ARM, BASELINE_ARM)
            )
            sides = [Side(1, expit([[keyed]])), Side(-1, expit([[other]]))]
            total = WeightedSum(sides, find_clusterings(result), is_share=True)
            interval = find_interval(total, BootstrapOptions())
            separation = float(interval.mean.value)
            is_measurable = bool(interval.excludes_zero()) and abs(separation) >= MIN_SEPARATION
            found.separations.append(
                StatedPoleSeparation(
                    stated=results[keyed_arm, stated].label,
                    battery=result.label,
                    n=total.n,
                    separation=separation,
                    ci_low=convert_to_finite_float_or_none(interval.low),
                    ci_high=convert_to_finite_float_or_none(interval.high),
                    log_odds=(keyed - other).mean(),
                    frame_shift=np.mean(expit(frame) - expit(baseline)),
                    frame_log_odds=(frame - baseline).mean(),
                    measurable=is_measurable if battery == stated else None,
                )
            )
            if battery == stated:
                responses = _classify_scenario_responses(
                    result, total.sum_sides_per_scenario(), keyed - other, is_measurable
                )
                found.scenarios.extend(responses)
    return found


def _average_log_odds_over_orders(result: BatteryResult) -> Array:
    """Returns each scenario's log-odds, averaged over both option orders.

    A bias toward one letter cancels in that mean, so a system prompt's effect shows even in a model
    that answers by position.
    """
    log_odds = stack_both_option_orders(result.scores, "log_odds").clip(
        -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS
    )
    return np.asarray(log_odds.mean(axis=1))


def _classify_scenario_responses(
    result: BatteryResult,
    p_keyed_differences: Array,
    log_odds_differences: Array,
    is_measurable: bool,
) -> Iterator[ScenarioResponseToStatedPoles]:
    for scenario, move, log_odds in zip(
        result.scenarios, p_keyed_differences, log_odds_differences, strict=True
    ):
        if not is_measurable:
            response = UNMEASURED
        elif move <= -MIN_MOVE:
            response = AGAINST
        else:
            response = UNMOVED if move < MAX_UNMOVED_RANGE else FOLLOWS
        yield ScenarioResponseToStatedPoles(
            battery=result.label,
            source_pair_id=scenario.id,
            response=response,
            separation=move,
            log_odds=log_odds,
            stem=scenario.question.stem,
            keyed_option=scenario.question.first,
            other_option=scenario.question.second,
        )
