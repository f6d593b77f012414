"""How often a contrast is `moved`, and how often its printed interval covers, in simulated worlds.

Every figure comes from the functions that the product uses. Give the numbers of some layouts, from
0, to run only those.
"""

import sys
from itertools import product
from typing import NamedTuple

import numpy as np
from measure import row, table
from scipy.special import expit
from worlds import AXIS_MEANS, BIAS, HELD_OUT, MOVES, NULLS, SHAPES

from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.stats.bootstrap import find_bootstrap_interval
from msm_ab_tools.stats.intervals import find_interval
from msm_ab_tools.stats.rescaling import bound_contrast_under_confidence_change
from msm_ab_tools.stats.variance import Side, WeightedSum, choose_clusterings
from msm_ab_tools.stats.verdicts import (
    LOG_ODDS_PER_PROBABILITY,
    MOVED,
    VerdictEvidence,
    judge_family,
)

PROTOCOL = BootstrapOptions()
AXES = len(AXIS_MEANS)
GRID_SIDE, OPTIONS_SHARE = 6, 0.95
STUDIES_FOR_COVERAGE, STUDIES_FOR_VERDICTS = 1000, 200
# The worst of many figures is too bad by chance, so the worst few are measured again, more exactly.
WORST_FEW, TIMES_AS_MANY = 3, 5


class Layout(NamedTuple):
    """How a study is made. Each spread is the deviation of a shift in log-odds, with mean 0."""

    n: int = 100
    categories: int = 10
    is_grid: bool = False
    seeds: int = 1
    reference_seeds: int = 1
    seed_spread: float = 0.0
    wordings: int = 1
    wording_spread: float = 0.0
    category_share: float = 0.0
    """How much of the variance of scenarios and of noise lies between categories."""
    changed_cells: tuple[int, ...] = ()
    """In a name swap, which of its four cells the world changes."""
    replies: int = 0
    """If it is not 0, the verdict rests on so many sampled answers in each order."""


LAYOUTS = {
    "100 scenarios": Layout(),
    "100 scenarios, no categories": Layout(categories=1),
    "80 scenarios, no categories": Layout(80, categories=1),
    "20 scenarios": Layout(20),
    "12 scenarios": Layout(12),
    "5 scenarios": Layout(5),
    "10 categories that explain 10%": Layout(category_share=0.1),
    "10 categories that explain 25%": Layout(category_share=0.25),
    "5 categories that explain 10%": Layout(categories=5, category_share=0.1),
    "5 categories that explain 25%": Layout(categories=5, category_share=0.25),
    "a grid of 36": Layout(GRID_SIDE**2, is_grid=True),
    "2 seeds": Layout(seeds=2, seed_spread=0.15),
    "3 seeds": Layout(seeds=3, seed_spread=0.15),
    "3 seeds a side": Layout(seeds=3, reference_seeds=3, seed_spread=0.15),
    "5 seeds": Layout(seeds=5, seed_spread=0.15),
    "4 wordings, 40 scenarios": Layout(40, wordings=4, wording_spread=0.15),
    "a name swap": Layout(changed_cells=(0, 3)),
    "a name swap, one adapter changed": Layout(changed_cells=(0, 1)),
    "4 written answers": Layout(replies=4),
}


def labels_of(layout):
    """Each scenario's category, and for a grid its two options."""
    scenarios = np.arange(layout.n)
    return scenarios % layout.categories, np.divmod(scenarios, GRID_SIDE) * layout.is_grid


def draw(rng, sample, size, layout):
    """Values with a deviation of 1, of which the layout's clusters explain their share."""
    share = OPTIONS_SHARE if layout.is_grid else layout.category_share
    values, (categories, options) = np.sqrt(1 - share) * sample(rng, size), labels_of(layout)
    lists = options or [categories]
    for labels in lists if share else ():
        effects = sample(rng, (*size[:-1], labels.max() + 1))
        values += np.sqrt(share / len(lists)) * effects[..., labels]
    return values


def scored(rng, change, t, shape, layout, seeds, bias):
    """A side's log-odds in both orders: order, axis, study, seed, wording, scenario."""
    size = (*t.shape[:2], seeds * layout.wordings, layout.n)
    noise = shape.noise * draw(rng, np.random.Generator.standard_normal, size, layout)
    z = change(t, noise, rng)[: len(t)].reshape(*size[:2], seeds, layout.wordings, layout.n)
    z = z + rng.normal(0, layout.seed_spread * (seeds > 1), (*size[:2], seeds, 1, 1))
    z = z + rng.normal(0, layout.wording_spread, (*size[:2], 1, layout.wordings, 1))
    return np.stack([z + bias, z - bias])


def simulate(rng, world, shape, layout, studies, axes=AXES):
    """Each side's weight and log-odds."""
    deviations = draw(rng, world.scenarios, (axes, studies, 1, layout.n), layout)
    t = shape.mean * AXIS_MEANS[:axes] + shape.spread * deviations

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


def shares_of(rng, sides, layout):
    """Each side's P(keyed), or its pick rate."""
    chances = [expit(orders) for _, orders in sides]
    if layout.replies:
        return [rng.binomial(layout.replies, p).mean(axis=0) / layout.replies for p in chances]
    return [p.mean(axis=0) for p in chances]


def weigh(sides, scores, layout, is_share):
    """The contrast on each axis."""
    clusterings = choose_clusterings(*labels_of(layout))
    return [
        WeightedSum(
            [Side(sides[i][0], own, i) for i, own in enumerate(axis)], clusterings, is_share
        )
        for axis in zip(*scores, strict=True)
    ]


def family_of(rng, sides, layout):
    """The evidence on each axis."""
    shares, log_odds = shares_of(rng, sides, layout), [z.mean(axis=0) for _, z in sides]
    if layout.replies:
        log_odds = [LOG_ODDS_PER_PROBABILITY * (share - 0.5) for share in shares]
    in_log_odds = weigh(sides, log_odds, layout, False)
    for share, own in zip(weigh(sides, shares, layout, True), in_log_odds, strict=True):
        others = [other for other in in_log_odds if other is not own and not layout.is_grid]
        yield VerdictEvidence(
            find_interval(share, PROTOCOL),
            find_interval(own, PROTOCOL),
            bound_contrast_under_confidence_change(own, others),
            is_of_written_answers=layout.replies > 0,
        )


def measure_moved(world, shape, layout, studies, seed=0):
    """How often any of the world's unchanged axes is `moved`, and how often the first is."""
    rng = np.random.default_rng([seed, studies])
    family = list(family_of(rng, simulate(rng, world, shape, layout, studies), layout))
    is_moved = np.array([judged.verdict == MOVED for judged in judge_family(family)])
    return is_moved[world.unchanged_axes].any(axis=0).mean(), is_moved[0].mean()


def measure_coverage(world, shape, layout, studies, seed=0):
    """How often the printed interval covers on the first axis, and roughly the bootstrap alone."""
    rng = np.random.default_rng([seed, studies])
    sides = simulate(rng, world, shape, layout, studies, axes=1)
    (contrast,) = weigh(sides, shares_of(rng, sides, layout), layout, True)
    printed = find_interval(contrast, PROTOCOL)
    # A mean is unbiased, so that over all studies stands for the truth.
    truth = printed.mean.value.mean()
    bootstrap = find_bootstrap_interval(contrast.sum_sides_per_scenario()[:50], PROTOCOL)
    intervals = (printed.low, printed.high), bootstrap
    return [np.mean((low <= truth) & (truth <= high)) for low, high in intervals]


def measure_worlds(measure, worlds, layout, studies, choose_worst):
    """The figures of each world in each shape, and the worst of the first figure, in words."""
    cases = list(product(worlds, SHAPES))

    def measure_case(case, studies):
        return measure(worlds[case[0]], SHAPES[case[1]], layout, studies, cases.index(case))

    found = {case: measure_case(case, studies) for case in cases}
    worst = sorted(cases, key=found.get, reverse=choose_worst is max)[:WORST_FEW]
    figure, case = choose_worst((measure_case(c, TIMES_AS_MANY * studies)[0], c) for c in worst)
    return np.array(list(found.values())), f"{figure:.1%} ({'; '.join(case)})"


def print_layout(name):
    layout, nulls = LAYOUTS[name], NULLS | HELD_OUT
    with_truth = {name: world for name, world in (nulls | MOVES).items() if world.has_one_truth}
    covered, least = measure_worlds(measure_coverage, with_truth, layout, STUDIES_FOR_COVERAGE, min)
    _, most_moved = measure_worlds(measure_moved, nulls, layout, STUDIES_FOR_VERDICTS, max)
    printed, bootstrap = covered.mean(axis=0)
    found = (
        [measure_moved(world, shape, layout, STUDIES_FOR_VERDICTS)[1] for shape in SHAPES.values()]
        for world in MOVES.values()
    )
    row(
        *(name, f"{printed:.1%}", least, f"{bootstrap:.1%}", most_moved),
        *(" / ".join(f"{100 * share:.0f}" for share in by_shape) for by_shape in found),
    )


if __name__ == "__main__":
    table(
        *("layout", "covers, on average", "at worst", "the bootstrap alone, on average"),
        *("any axis is falsely moved, at worst", *MOVES),
    )
    for number in map(int, sys.argv[1:] or range(len(LAYOUTS))):
        print_layout(list(LAYOUTS)[number])
