"""Finding scenarios that behave oddly across runs. It uses fixed bounds, not statistical tests."""

from collections.abc import Sequence

import numpy as np

from msm_ab_tools.core.protocol import MAX_UNMOVED_RANGE, MIN_MOVE
from msm_ab_tools.runs.battery_result import BatteryResult
from msm_ab_tools.validation.figures import SuspectScenario

MAX_AGAINST_CORRELATION = -0.5
MIN_RUNS = 3
"""A correlation across fewer runs is always 1 or -1."""


def find_suspect_scenarios(
    label: str, results: Sequence[BatteryResult]
) -> tuple[list[SuspectScenario], str]:
    """Find scenarios that go against the others, never move, or flip with the options' order.

    `results` has one battery's result from each run. The second value that is returned says which
    checks had to be skipped, and is empty if none was.
    """
    shared = set.intersection(*({item.id for item in result.scenarios} for result in results))
    if len(shared) < 2:
        return [], f"the runs of {label} share under two scenarios"
    results = [result.select_scenarios(shared) for result in results]
    first = np.array([result.scores["p_keyed_first"] for result in results])
    second = np.array([result.scores["p_keyed_second"] for result in results])
    scores = (first + second) / 2
    spread = np.ptp(scores, axis=0)

    # For each suspect behaviour, such as flipping with the options' order, this holds a mask of the
    # scenarios that show it, and the statistic that measures it.
    found = {}
    not_sought = ""
    if np.ptp(scores.mean(axis=1)) < MIN_MOVE:
        not_sought = f"no two runs differ by {MIN_MOVE} on {label}, so only order flips are sought"
    else:
        if len(results) >= MIN_RUNS:
            total = scores.sum(axis=1)
            with np.errstate(all="ignore"):  # A constant scenario has no correlation.
                with_rest = np.array([np.corrcoef(own, total - own)[0, 1] for own in scores.T])
            is_against = (spread >= MIN_MOVE) & (with_rest <= MAX_AGAINST_CORRELATION)
            found["against"] = is_against, with_rest
        else:
            not_sought = f"finding scenarios that go against {label} needs {MIN_RUNS} runs"
        found["unmoved"] = spread < MAX_UNMOVED_RANGE, spread
    flipped_share = ((first - 0.5) * (second - 0.5) < 0).mean(axis=0)
    found["order-flip"] = flipped_share > 0.5, flipped_share
    return [
        SuspectScenario(
            label, results[0].scenarios[at].id, behaviour, float(values[at]), len(results)
        )
        for behaviour, (chosen, values) in found.items()
        for at in np.flatnonzero(chosen)
    ], not_sought
