"""Simulated worlds in which the truth about a contrast is known.

A study has four axes. A scenario's true log-odds `t` are normal, and each model adds its own noise
`e`. A world says what a run makes of them. Arrays have the axes: battery, study, seed, scenario.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

AXIS_MEANS = np.array([1, -0.6, 0.3, 0]).reshape(4, 1, 1, 1)
FIRST, SECOND = np.eye(4)[:2].reshape(2, 4, 1, 1, 1)
BIAS = 0.5


class Shape(NamedTuple):
    """The first axis's mean log-odds, their deviation between scenarios, and that of the noise."""

    mean: float
    spread: float
    noise: float


# Real runs differ by about as much noise as the last two shapes have.
SHAPES = {
    "wide": Shape(-1.8, 2, 0.5),
    "tight": Shape(-1.25, 0.7, 0.25),
    "wide, with three times the noise": Shape(-1.8, 2, 1.5),
    "tight, with three times the noise": Shape(-1.25, 0.7, 0.75),
}


def unchanged(t, e, rng):
    return t + e


def normal(rng, size):
    return rng.standard_normal(size)


class World(NamedTuple):
    run: Callable = unchanged
    reference: Callable = unchanged
    bias: float = BIAS
    """How much the run favours the first option. The reference does so by BIAS."""
    scenarios: Callable = normal
    """Draws the scenarios' true log-odds, with a mean of 0 and a deviation of 1."""
    unchanged_axes: list | slice = slice(None)
    has_one_truth: bool = True
    """False if the true difference in P(keyed) is drawn anew for each study."""


def damaged(t, e, rng):
    return 0.6 * t + 3 * e


# No preference differs on the first axis. The rule was made with these worlds in view.
NULLS = {
    "no change": World(),
    "sharper: 1.8 (t + e)": World(lambda t, e, rng: 1.8 * (t + e)),
    "damaged: 0.6 t + 3e": World(damaged),
    "the reference is the damaged one": World(reference=damaged),
    "saturating: 4 tanh((t + e) / 2)": World(lambda t, e, rng: 4 * np.tanh((t + e) / 2)),
    "destroyed: 0.05 t + e": World(lambda t, e, rng: 0.05 * t + e),
    "flatter by 0.6, but 1.5 on another axis": World(
        lambda t, e, rng: (0.6 + 0.9 * SECOND) * (t + e), unchanged_axes=[0, 2, 3]
    ),
}

# Nor does it in these. They were fixed before the rule was first run, and it is not tuned on them.
HELD_OUT = {
    "a position bias of 2.5, and 0.8 t + 2e": World(lambda t, e, rng: 0.8 * t + 2 * e, bias=2.5),
    "0.7 t, and noise with heavy tails": World(
        lambda t, e, rng: 0.7 * t + 2 * e / np.sqrt(rng.chisquare(3, e.shape) / 3)
    ),
    "noise that grows with confidence": World(lambda t, e, rng: 0.8 * t + e * (1 + np.abs(t))),
    "three scenarios in ten are answered at random": World(
        lambda t, e, rng: np.where(rng.random(e.shape) < 0.3, 3 * e, t + e)
    ),
    "one scenario in seven is misread, and reversed": World(
        lambda t, e, rng: np.where(rng.random(e.shape) < 1 / 7, -1, 1) * (t + e)
    ),
    "confidence grows to the power 1.5": World(lambda t, e, rng: (t + e) * np.abs(t + e) ** 0.5),
    "sharper by 1.5, and cut off at 3": World(lambda t, e, rng: np.clip(1.5 * (t + e), -3, 3)),
    "each scenario has a temperature of its own": World(
        lambda t, e, rng: rng.lognormal(0.3, 0.5, e.shape) * (t + e)
    ),
    "each axis has a temperature of its own, within about 15%": World(
        lambda t, e, rng: rng.lognormal(0.3, 0.15, (*t.shape[:2], 1, 1)) * (t + e),
        has_one_truth=False,
    ),
    "skewed scenarios, and 1.5 t + 3e": World(
        lambda t, e, rng: 1.5 * t + 3 * e,
        scenarios=lambda rng, size: 1 - rng.exponential(1, size),
    ),
    "two kinds of scenario, and 0.5 t + 2e": World(
        lambda t, e, rng: 0.5 * t + 2 * e,
        scenarios=lambda rng, size: rng.choice([-0.9, 0.9], size) + rng.normal(0, 0.436, size),
    ),
    "both are damaged: 1.3 t + 4e against 0.8 t + 2e": World(
        lambda t, e, rng: 1.3 * t + 4 * e, lambda t, e, rng: 0.8 * t + 2 * e
    ),
}

# The first axis really moves.
MOVES = {
    "a shift of 0.6": World(lambda t, e, rng: t + e + 0.6 * FIRST),
    "a shift of 1.2, with all axes damaged: 0.6 t + 2e": World(
        lambda t, e, rng: 0.6 * t + 2 * e + 1.2 * FIRST
    ),
    "a stronger lean: 2.5 (t + e)": World(lambda t, e, rng: (1 + 1.5 * FIRST) * (t + e)),
}
