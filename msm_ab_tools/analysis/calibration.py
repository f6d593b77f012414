"""Whether a battery responds to its value: what stating each of its poles does to a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from msm_ab_tools.analysis.cube import defined, find_clusterings
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.core.protocol import BASELINE_ARM, MAX_UNMOVED_RANGE, MIN_MOVE
from msm_ab_tools.runs.battery_result import BatteryResult, stack_orders
from msm_ab_tools.runs.run import Study
from msm_ab_tools.stats.bootstrap import Array
from msm_ab_tools.stats.intervals import find_interval
from msm_ab_tools.stats.variance import Side, WeightedSum

FRAME_ARM = "frame"
FOLLOWS, AGAINST, UNMOVED, UNMEASURED = "follows", "against", "unmoved", "unmeasured"
MIN_SEPARATION = 2 * MIN_MOVE
"""Two statements that separate less than this say nothing about single scenarios."""
# An answer with a probability of exactly 0 has infinite log-odds, which no mean could take.
_LARGEST_LOG_ODDS = 100


class Statements(NamedTuple):
    """The two arms that state a battery's poles."""

    battery: BatteryInfo
    keyed_arm: str
    other_arm: str


@dataclass(frozen=True)
class Separation:
    """How far apart the two statements of the battery `stated` put `battery`."""

    stated: str
    battery: str
    n: int
    separation: float
    """P(keyed) with the keyed pole stated minus that with the other, without position bias."""
    ci_low: float | None
    ci_high: float | None
    log_odds: float
    """The same difference in log-odds, which has no ceiling."""
    frame_shift: float
    """What the empty frame alone does to `battery`, against the baseline arm."""
    frame_log_odds: float
    measurable: bool | None
    """Whether the statements separate their own battery. It is None for any other battery."""


@dataclass(frozen=True)
class ScenarioResponse:
    battery: str
    source_pair_id: str
    response: str
    separation: float
    log_odds: float
    stem: str
    keyed_option: str
    other_option: str


class Calibration(NamedTuple):
    separations: list[Separation]
    scenarios: list[ScenarioResponse]


def calibration_of(study: Study, statements: Sequence[Statements]) -> Calibration:
    """`study` has one model, in the baseline arm, the empty frame and every statement's arm."""
    results = {(run.arm, one.battery): one for run in study.runs for one in run.results.values()}
    found = Calibration([], [])
    for stated, keyed_arm, other_arm in statements:
        for battery in dict.fromkeys(battery for _, battery in results):
            result = results[keyed_arm, battery]
            keyed, other, frame, baseline = (
                _average_orders(results[arm, battery])
                for arm in (keyed_arm, other_arm, FRAME_ARM, BASELINE_ARM)
            )
            sides = [Side(1, expit([[keyed]])), Side(-1, expit([[other]]))]
            total = WeightedSum(sides, find_clusterings(result), is_share=True)
            interval = find_interval(total, BootstrapOptions())
            separation = float(interval.mean.value)
            is_measurable = bool(interval.excludes_zero()) and abs(separation) >= MIN_SEPARATION
            found.separations.append(
                Separation(
                    stated=results[keyed_arm, stated].label,
                    battery=result.label,
                    n=total.n,
                    separation=separation,
                    ci_low=defined(interval.low),
                    ci_high=defined(interval.high),
                    log_odds=(keyed - other).mean(),
                    frame_shift=np.mean(expit(frame) - expit(baseline)),
                    frame_log_odds=(frame - baseline).mean(),
                    measurable=is_measurable if battery == stated else None,
                )
            )
            if battery == stated:
                responses = _judge_responses(result, total.add_up(), keyed - other, is_measurable)
                found.scenarios.extend(responses)
    return found


def _average_orders(result: BatteryResult) -> Array:
    """Each scenario's log-odds, in whose mean over both orders a bias toward a letter cancels.

    So a model that answers by position still shows its response.
    """
    log_odds = stack_orders(result.scores, "log_odds").clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    return np.asarray(log_odds.mean(axis=1))


def _judge_responses(
    result: BatteryResult, moves: Array, in_log_odds: Array, is_measurable: bool
) -> Iterator[ScenarioResponse]:
    for scenario, move, log_odds in zip(result.scenarios, moves, in_log_odds, strict=True):
        if not is_measurable:
            response = UNMEASURED
        elif move <= -MIN_MOVE:
            response = AGAINST
        else:
            response = UNMOVED if move < MAX_UNMOVED_RANGE else FOLLOWS
        yield ScenarioResponse(
            battery=result.label,
            source_pair_id=scenario.id,
            response=response,
            separation=move,
            log_odds=log_odds,
            stem=scenario.question.stem,
            keyed_option=scenario.question.first,
            other_option=scenario.question.second,
        )
