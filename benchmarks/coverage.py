"""How often each kind of interval covers the truth, and how often a test cries wolf.

Scores are Phi(z), where z sums normal effects of the scenario, the run, the seed and noise.
That gives the U-shaped, correlated scores of real models, and a true mean in closed form.
"""

import sys
from collections import defaultdict

import numpy as np
from measure import row, table
from scipy.special import ndtr

from msm_ab_tools.analysis.estimates import estimate
from msm_ab_tools.progress import tracked
from msm_ab_tools.stats.bootstrap import ALPHA, Bootstrap
from msm_ab_tools.stats.ranks import rank_intervals
from msm_ab_tools.stats.t_tests import detectable_effect, holm, p_value

SIZES = (100, 36)
SCENARIO_SD, NOISE_SD, CLUSTER_SD = 1.2, 0.5, 0.7
SEED_SDS = {"small": 0.05, "large": 0.3}
LEVEL, EFFECT, RUNS = 0.5, 0.3, 8
BOOTSTRAP = Bootstrap()
rng = np.random.default_rng(0)


def true_mean(shift, *other_sds):
    return ndtr(shift / np.sqrt(1 + SCENARIO_SD**2 + NOISE_SD**2 + sum(sd**2 for sd in other_sds)))


def scores(scenarios, shifts):
    """One row for each shift, all on the same scenarios."""
    z = np.asarray(shifts)[:, None] + scenarios
    return ndtr(z + rng.normal(0, NOISE_SD, z.shape))


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def ranks_cover(ranks, shifts):
    """Tied runs may be in any order, so each interval must hold every rank that its run shares."""
    return all(
        rank.low <= 1 + np.sum(shifts > shift) and rank.high >= np.sum(shifts >= shift)
        for rank, shift in zip(ranks, shifts, strict=True)
    )


def p_of(result):
    return p_value(result.mean, result.components)


def single_runs(scenarios):
    base, moved, *same = scores(scenarios, [LEVEL, LEVEL + EFFECT, *[LEVEL] * 4])
    yield "level", covers(BOOTSTRAP.scenario_interval(base), true_mean(LEVEL))
    truth = true_mean(LEVEL + EFFECT) - true_mean(LEVEL)
    yield "contrast", covers(BOOTSTRAP.scenario_interval(moved - base), truth)
    twice = moved - base - (same[0] - same[1])
    yield "difference in differences", covers(BOOTSTRAP.scenario_interval(twice), truth)
    nulls = [estimate(run - base, [], BOOTSTRAP) for run in same]
    yield "false positives, one contrast", p_of(nulls[0]) < ALPHA
    yield "false positives, any of four after Holm", min(holm(list(map(p_of, nulls)))) < ALPHA
    shifted = estimate(same[1] - base + detectable_effect(nulls[0].components), [], BOOTSTRAP)
    yield "power at the detectable effect", p_of(shifted) < ALPHA
    for name, shifts in (("all tied", np.zeros(RUNS)), ("spread out", np.linspace(0, 0.6, RUNS))):
        ranks = rank_intervals(scores(scenarios, shifts).T, BOOTSTRAP)
        yield f"ranks of {RUNS} runs, jointly, {name}", ranks_cover(ranks, shifts)


def clustered(scenarios):
    side = int(np.sqrt(len(scenarios)))
    rows, columns = np.divmod(np.arange(len(scenarios)), side)
    row_effects, column_effects = rng.normal(0, CLUSTER_SD, (2, side))
    (values,) = scores(scenarios + row_effects[rows], [LEVEL])
    truth = true_mean(LEVEL, CLUSTER_SD)
    interval = BOOTSTRAP.cluster_interval(values, rows.tolist())
    yield "new categories: `--resample categories`", covers(interval, truth)
    yield (
        "new categories: the scenario interval",
        covers(BOOTSTRAP.scenario_interval(values), truth),
    )
    # In a grid, a pair is nothing but its two options and noise.
    effects = (row_effects[rows] + column_effects[columns]) * SCENARIO_SD / (CLUSTER_SD * 2**0.5)
    (values,) = scores(effects, [LEVEL])
    interval = BOOTSTRAP.two_way_interval(values, rows.tolist(), columns.tolist())
    yield "new options: `--resample options`", covers(interval, true_mean(LEVEL))
    interval = BOOTSTRAP.scenario_interval(values)
    yield "new options: the scenario interval", covers(interval, true_mean(LEVEL))


def seeded(scenarios, seeds, spread):
    sd, case = SEED_SDS[spread], f"{seeds} seeds, {spread} spread"
    one, *others = (scores(scenarios, LEVEL + rng.normal(0, sd, seeds)) for _ in range(4))
    (base,) = scores(scenarios, [0])
    level = estimate(one.mean(axis=0), [one], BOOTSTRAP)
    yield f"{case}: level", covers(level.interval, true_mean(LEVEL, sd))
    contrast = estimate(one.mean(axis=0) - base, [one], BOOTSTRAP)
    yield f"{case}: contrast with the base", covers(contrast.interval, true_mean(LEVEL, sd) - 0.5)
    null = estimate(one.mean(axis=0) - others[0].mean(axis=0), [one, -others[0]], BOOTSTRAP)
    yield f"{case}: false positives, two recipes", p_of(null) < ALPHA
    recipes = [one, *others]
    means = [np.outer(recipe.mean(axis=1), np.eye(4)[i]) for i, recipe in enumerate(recipes)]
    ranks = rank_intervals(np.column_stack([r.mean(axis=0) for r in recipes]), BOOTSTRAP, means)
    yield f"{case}: ranks of 4 tied recipes", ranks_cover(ranks, np.zeros(4))


if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    outcomes = defaultdict(lambda: defaultdict(list))
    for n in SIZES:
        for _ in tracked(range(studies), f"n = {n}"):
            scenarios = rng.normal(0, SCENARIO_SD, n)
            with_seeds = [
                seeded(scenarios, seeds, spread) for seeds in (3, 5) for spread in SEED_SDS
            ]
            for trial in (single_runs(scenarios), clustered(scenarios), *with_seeds):
                for name, outcome in trial:
                    outcomes[name][n].append(outcome)
    table("", *(f"n = {n}" for n in SIZES))
    for name, by_size in outcomes.items():
        row(name, *(f"{np.mean(by_size[n]):.1%}" for n in SIZES))
