"""Whether a study of the size that `msmab plan` gives really has an 80% chance of `moved`.

A pilot with no shift is planned from. Then studies of the planned size are drawn from the world
itself, with the effect, and judged in a family of four.
"""

import sys
from functools import cache

import numpy as np
from measure import row, table
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri
from verdicts import AXES, Layout, family_of, simulate
from worlds import BIAS, FIRST, SHAPES, Shape, World

from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.power import SIZES, Pilot, PilotSide, seed_counts
from msm_ab_tools.stats.t_tests import POWER
from msm_ab_tools.stats.verdicts import Reason, judge_family

STUDIES, CELLS_PER_BLOCK = 500, 50_000
SEED_SPREAD = 0.05
PILOTS = {
    "1,000 scenarios": Layout(1000),
    "100 scenarios": Layout(),
    "30 scenarios": Layout(30),
    "100 scenarios, 5 seeds": Layout(seeds=5, seed_spread=SEED_SPREAD),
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


WORLDS = {
    "wide": (World(), SHAPES["wide"]),
    "tight": (World(), SHAPES["tight"]),
    "wide, and flatter by 0.9": (World(lambda t, e, rng: 0.9 * (t + e)), SHAPES["wide"]),
    # These two are held out, except that the last showed how the noise of seeds must vary.
    "skewed, with heavy-tailed noise": (
        World(heavy_tailed, heavy_tailed, scenarios=skewed),
        Shape(-0.8, 1.5, 0.4),
    ),
    "two kinds of scenario, noisier when sure": (
        World(noisier_when_sure, noisier_when_sure, scenarios=two_kinds),
        Shape(0.5, 3, 0.8),
    ),
}


@cache
def with_effect(name, seed_spread):
    """The world, with the shift that makes the first axis differ by the margin in P(keyed)."""
    (world, shape), rng, size = WORLDS[name], np.random.default_rng(0), 400_000
    t = shape.mean + shape.spread * world.scenarios(rng, size)
    e = rng.normal(0, shape.noise, size)
    run = world.run(t, e, rng) + rng.normal(0, seed_spread, size)

    def level(z):
        return np.mean(expit(z + BIAS) + expit(z - BIAS)) / 2

    wanted = level(world.reference(t, e, rng)) + MARGIN
    shift = brentq(lambda shift: level(run + shift) - wanted, -2, 2, xtol=1e-4)
    return world._replace(run=lambda t, e, rng: world.run(t, e, rng) + shift * FIRST)


@cache
def share_moved(name, layout):
    rng = np.random.default_rng([layout.n, layout.seeds])
    world, shape = with_effect(name, layout.seed_spread), WORLDS[name][1]
    blocks = -(-STUDIES * layout.n * layout.seeds // CELLS_PER_BLOCK)
    drawn = (simulate(rng, world, shape, layout, -(-STUDIES // blocks)) for _ in range(blocks))
    found = [judge_family(list(family_of(rng, sides, layout)))[0] for sides in drawn]
    return np.mean(np.equal(found, Reason.CONFIDENCE_RULED_OUT))


def true_chance(name, layout):
    """It is read between the two nearest of SIZES, so that all plans share a few simulations."""
    above = max(1, np.searchsorted(SIZES, layout.n))
    sizes = SIZES[above - 1 : above + 1]
    shares = np.clip([share_moved(name, layout._replace(n=n)) for n in sizes], 0.001, 0.999)
    return ndtr(np.interp(np.sqrt(layout.n), np.sqrt(sizes), ndtri(shares)))


def pilot_sides(rng, name, layout):
    drawn = simulate(rng, *WORLDS[name], layout, 1)
    return [PilotSide(w, np.moveaxis(z[:, 0, 0, :, 0], 0, -1), w) for w, z in drawn]


def plans(name, layout, pilots):
    """For each pilot that finds a size: the true chance there, and the two ends of its range."""
    rng = np.random.default_rng([2, layout.n, layout.seeds, list(WORLDS).index(name)])
    for _ in range(pilots):
        pilot = Pilot(pilot_sides(rng, name, layout), MARGIN, MARGIN, AXES)
        for seeds in seed_counts(layout.seeds):
            if not pilot.has_too_few(seeds) and (n := pilot.scenarios_needed(seeds)):
                chance = true_chance(name, layout._replace(n=n, seeds=seeds))
                yield chance, *pilot.chance_range(n, seeds)
                break


def print_row(name, pilot_name, pilots):
    """A pilot that finds no size counts as a plan that is not within 10 points."""
    chances, lows, highs = np.reshape(list(plans(name, PILOTS[pilot_name], pilots)), (-1, 3)).T
    mean = f"{chances.mean():.0%} ± {100 * chances.std() / np.sqrt(len(chances)):.0f}"
    near = f"{np.sum(abs(chances - POWER) <= 0.1)} of {pilots}"
    held = f"{np.sum((lows <= chances) & (chances <= highs))} of {len(chances)}"
    row(name, pilot_name, f"{POWER:.0%}", mean, near, held, pilots - len(chances))


if __name__ == "__main__":
    pilots = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    table("world", "pilot", "stated", "real", "within 10 points", "in its range", "no size found")
    for name in WORLDS:
        for pilot_name in PILOTS:
            # Plans with seeds are slow, so they get half as many pilots.
            print_row(name, pilot_name, pilots // min(PILOTS[pilot_name].seeds, 2))
