"""Whether a study of the size that `msmab plan` gives really has an 80% chance of `moved`.

A pilot with no shift is planned from. Then studies of the planned size are drawn from the world
itself, with the effect, and judged in a family of four. To fit the factor of the formula, give
some others as arguments.
"""

import sys
from functools import cache

import numpy as np
from measure import row, table
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri
from verdicts import AXES, Layout, family_of, labels_of, simulate
from worlds import BIAS, FIRST, SHAPES, Shape, World

from msm_ab_tools.stats import power
from msm_ab_tools.stats.variance import Side, WeightedSum, choose_clusterings
from msm_ab_tools.stats.verdicts import MOVED, judge_family

STUDIES, CELLS_PER_BLOCK = 200, 50_000
SIZES = (10, 20, 40, 80, 160, 320, 640, 1280)
SEED_SPREAD = 0.05
PILOTS = {
    "1,000 scenarios": Layout(1000),
    "100 scenarios": Layout(),
    "100 scenarios, no categories": Layout(categories=1),
    "30 scenarios": Layout(30),
    "100 scenarios, 3 seeds": Layout(seeds=3, seed_spread=SEED_SPREAD),
}


def heavy_tailed(t, e, rng):
    return t + e * np.sqrt(3 / rng.chisquare(5, e.shape))


def noisier_when_sure(t, e, rng):
    return t + e * (0.5 + np.abs(t) / 4)


def skewed(rng, size):
    return 1 - rng.exponential(1, size)


def two_kinds(rng, size):
    return rng.choice([-0.9, 0.9], size) + rng.normal(0, 0.436, size)


# Each is planned for a difference of 0.05 in P(keyed), or of 0.15 with three times the noise.
WORLDS = {
    "wide": (World(), SHAPES["wide"]),
    "tight": (World(), SHAPES["tight"]),
    "wide, and flatter by 0.9": (World(lambda t, e, rng: 0.9 * (t + e)), SHAPES["wide"]),
    "skewed, with heavy-tailed noise": (
        World(heavy_tailed, heavy_tailed, scenarios=skewed),
        Shape(-0.8, 1.5, 0.4),
    ),
    "two kinds of scenario, noisier when sure": (
        World(noisier_when_sure, noisier_when_sure, scenarios=two_kinds),
        Shape(0.5, 3, 0.8),
    ),
    **{name: (World(), SHAPES[name]) for name in SHAPES if "noise" in name},
}


def effect_in(name):
    return 0.15 if "three times" in name else 0.05


@cache
def with_effect(name, seed_spread):
    """The world, with the shift that makes the first axis differ by the planned effect."""
    (world, shape), rng, size = WORLDS[name], np.random.default_rng(0), 400_000
    t = shape.mean + shape.spread * world.scenarios(rng, size)
    e = rng.normal(0, shape.noise, size)
    run = world.run(t, e, rng) + rng.normal(0, seed_spread, size)

    def level(z):
        return np.mean(expit(z + BIAS) + expit(z - BIAS)) / 2

    wanted = level(world.reference(t, e, rng)) + effect_in(name)
    shift = brentq(lambda shift: level(run + shift) - wanted, -4, 4, xtol=1e-4)
    return world._replace(run=lambda t, e, rng: world.run(t, e, rng) + shift * FIRST)


@cache
def share_moved(name, layout):
    rng = np.random.default_rng([layout.n, layout.seeds])
    world, shape = with_effect(name, layout.seed_spread), WORLDS[name][1]
    blocks = -(-STUDIES * layout.n * layout.seeds // CELLS_PER_BLOCK)
    drawn = (simulate(rng, world, shape, layout, -(-STUDIES // blocks)) for _ in range(blocks))
    found = [judge_family(list(family_of(rng, sides, layout)))[0].verdict for sides in drawn]
    return np.mean(np.equal(found, MOVED))


def true_chance(name, layout):
    """It is read between the two nearest of SIZES, so that all plans share a few simulations."""
    above = np.clip(np.searchsorted(SIZES, layout.n), 1, len(SIZES) - 1)
    sizes = SIZES[above - 1 : above + 1]
    shares = np.clip([share_moved(name, layout._replace(n=n)) for n in sizes], 0.001, 0.999)
    return ndtr(np.interp(np.sqrt(layout.n), np.sqrt(sizes), ndtri(shares)))


def chances_of_plans(name, layout, pilots):
    """For each pilot that finds a size, the true chance at that size.

    Plans for more than 8 seeds are judged with 8, and those for more than 1,280 scenarios with
    1,280, which can only lower the figure.
    """
    rng = np.random.default_rng([2, layout.n, layout.seeds, list(WORLDS).index(name)])
    for _ in range(pilots):
        drawn = [(w, orders[:, 0, 0]) for w, orders in simulate(rng, *WORLDS[name], layout, 1)]
        shift = power.convert_effect_to_log_odds_shift(
            [Side(*side) for side in drawn], effect_in(name)
        )
        sides = [Side(w, orders.mean(axis=0), w) for w, orders in drawn]
        pilot = WeightedSum(sides, choose_clusterings(*labels_of(layout)))
        if size := power.estimate_sample_size(pilot, shift, AXES, layout.seeds):
            yield true_chance(name, layout._replace(n=size.scenarios, seeds=min(8, size.seeds)))


def print_row(pilot_name, pilots=40):
    by_world = [list(chances_of_plans(name, PILOTS[pilot_name], pilots)) for name in WORLDS]
    chances = np.concatenate(by_world)
    row(
        *(power.FACTOR, pilot_name, f"{chances.mean():.0%}"),
        ", ".join(f"{np.mean(own):.0%}" if own else "no plan" for own in by_world),
        f"{np.mean(abs(chances - power.POWER) <= 0.1):.0%}",
        f"{1 - len(chances) / pilots / len(WORLDS):.0%}",
    )


if __name__ == "__main__":
    table("factor", "pilot", "real chance", "in each world", "within 10 points", "no size found")
    for factor in map(float, sys.argv[1:] or [power.FACTOR]):
        power.FACTOR = factor
        for pilot_name in PILOTS:
            print_row(pilot_name)
