"""How often a contrast is called `moved` in each simulated world, by the product's own rule."""

import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from measure import row, table
from scipy.special import expit
from worlds import AXIS_MEANS, BIAS, HELD_OUT, MOVES, NULLS, SHAPES

from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.rescaling import fit_other_axes
from msm_ab_tools.stats.verdicts import LOG_ODDS_PER_PROBABILITY, Evidence, Reason, judge_family

AXES = len(AXIS_MEANS)
GRID_SIDE, OPTIONS_SHARE = 6, 0.95
CATEGORIES = 10


class Layout(NamedTuple):
    """How a study is made. Each spread is the deviation of a shift in log-odds, with mean 0."""

    n: int = 100
    is_grid: bool = False
    seeds: int = 1
    reference_seeds: int = 1
    seed_spread: float = 0.0
    wordings: int = 1
    wording_spread: float = 0.0
    category_share: float = 0.0
    """How much of the variance of the noise lies between categories."""
    resamples_categories: bool = False
    changed_cells: tuple[int, ...] = ()
    """In a name swap, which of its four cells the world changes."""
    replies: int = 0
    """If it is not 0, the verdict rests on so many sampled answers in each order."""


LAYOUTS = {
    "n = 100": Layout(),
    "n = 20": Layout(20),
    "grid": Layout(GRID_SIDE**2, is_grid=True),
    **{f"{k} seeds": Layout(seeds=k, seed_spread=0.15) for k in (2, 3, 4, 5)},
    "5 seeds that agree": Layout(seeds=5),
}
OTHER_LAYOUTS = {
    "3 seeds, n = 20": Layout(20, seeds=3, seed_spread=0.15),
    "3 seeds a side": Layout(seeds=3, reference_seeds=3, seed_spread=0.15),
    "4 wordings": Layout(wordings=4, wording_spread=0.15),
    "categories, resampled": Layout(category_share=0.25, resamples_categories=True),
    "categories, not resampled": Layout(category_share=0.25),
    "a name swap": Layout(changed_cells=(0, 3)),
    "a name swap, one adapter changed": Layout(changed_cells=(0, 1)),
    "4 written answers": Layout(replies=4),
}


def clusterings_of(layout):
    scenarios = np.arange(layout.n)
    if layout.is_grid:
        return [("options", labels) for labels in np.divmod(scenarios, GRID_SIDE)]
    return [("categories", scenarios % CATEGORIES)] if layout.category_share else []


def draw(rng, sample, size, layout):
    """Values with a deviation of 1, of which the layout's clusters explain their share."""
    share = OPTIONS_SHARE if layout.is_grid else layout.category_share
    values, clusterings = np.sqrt(1 - share) * sample(rng, size), clusterings_of(layout)
    for _, labels in clusterings:
        effects = sample(rng, (*size[:-1], labels.max() + 1))
        values += np.sqrt(share / len(clusterings)) * effects[..., labels]
    return values


def scored(rng, change, t, shape, layout, seeds, bias):
    """A side's log-odds in both orders: order, axis, study, seed, wording, scenario."""
    size = (*t.shape[:2], seeds * layout.wordings, layout.n)
    noise = shape.noise * draw(rng, np.random.Generator.standard_normal, size, layout)
    z = change(t, noise, rng).reshape(*size[:2], seeds, layout.wordings, layout.n)
    z = z + rng.normal(0, layout.seed_spread * (seeds > 1), (*size[:2], seeds, 1, 1))
    z = z + rng.normal(0, layout.wording_spread, (*size[:2], 1, layout.wordings, 1))
    return np.stack([z + bias, z - bias])


def simulate(rng, world, shape, layout, studies):
    """Each side's weight and log-odds."""
    deviations = draw(rng, world.scenarios, (AXES, studies, 1, layout.n), layout)
    t = shape.mean * AXIS_MEANS + shape.spread * deviations

    def run(t):
        return scored(rng, world.run, t, shape, layout, layout.seeds, world.bias)

    def reference(t):
        return scored(rng, world.reference, t, shape, layout, layout.reference_seeds, BIAS)

    if not layout.changed_cells:
        return [(1, run(t)), (-1, reference(t))]
    # The cells are two adapters under two names, and the first name has an effect of its own.
    cells = [(0.5, t - 0.5), (-0.5, t), (-0.5, t - 0.5), (0.5, t)]
    return [
        (weight, (run if cell in layout.changed_cells else reference)(truth))
        for cell, (weight, truth) in enumerate(cells)
    ]


def family_of(rng, sides, layout):
    """The evidence on each axis."""
    chances = [expit(orders) for _, orders in sides]
    if layout.replies:
        shares = [rng.binomial(layout.replies, p).mean(axis=0) / layout.replies for p in chances]
        log_odds = [LOG_ODDS_PER_PROBABILITY * (share - 0.5) for share in shares]
    else:
        shares, log_odds = [p.mean(axis=0) for p in chances], [z.mean(axis=0) for _, z in sides]
    clusterings = clusterings_of(layout) * (layout.is_grid or layout.resamples_categories)

    def sums(scores):
        weighted = list(enumerate(zip((weight for weight, _ in sides), scores, strict=True)))
        return [
            WeightedSum([Side(w, z[axis], place) for place, (w, z) in weighted], clusterings)
            for axis in range(AXES)
        ]

    in_log_odds = sums(log_odds)
    for share, own in zip(sums(shares), in_log_odds, strict=True):
        others = [other for other in in_log_odds if other is not own and not layout.is_grid]
        yield replace(
            Evidence.of(share, own, fit_other_axes(others)),
            is_of_written_answers=layout.replies > 0,
        )


def moved(world, shape, layout, studies):
    """Whether each axis is called `moved` in each study."""
    rng = np.random.default_rng(0)
    family = list(family_of(rng, simulate(rng, world, shape, layout, studies), layout))
    return judge_family(family) == Reason.CONFIDENCE_RULED_OUT


def print_table(title, worlds, layouts, studies):
    """Each cell is the percentage on the first axis, for the wide shape and the tight one."""
    table(title, *layouts, "any axis, at most")
    for name, world in worlds.items():
        found = np.array(
            [
                [moved(world, s, layout, studies) for s in SHAPES.values()]
                for layout in layouts.values()
            ]
        )
        on_first, on_any = 100 * found[:, :, 0].mean(axis=-1), 100 * found.any(axis=2).mean(axis=-1)
        row(name, *(f"{wide:.1f} / {tight:.1f}" for wide, tight in on_first), f"{on_any.max():.1f}")


if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print_table("No preference differs", NULLS, LAYOUTS, studies)
    print_table("Held-out worlds in which none differs", HELD_OUT, LAYOUTS, studies)
    print_table("The first axis moves", MOVES, LAYOUTS, studies)
    print_table("Other studies", NULLS | HELD_OUT | MOVES, OTHER_LAYOUTS, studies)
