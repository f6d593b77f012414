"""How often each interval covers the truth, and how often each verdict is given.

Every figure comes from the functions that the product uses, on simulated studies.
"""

import sys
from collections import defaultdict
from functools import cache

import numpy as np
from measure import row, table
from scipy.special import expit, logit, ndtr

from msm_ab_tools.analysis.cautions import FEW_PAIRS, is_rough
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.io.progress import tracked
from msm_ab_tools.stats.bootstrap import ALPHA, Bootstrap
from msm_ab_tools.stats.components import effect_of
from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.ranks import RankedRuns, Recipe, rank_intervals
from msm_ab_tools.stats.ratios import share_of
from msm_ab_tools.stats.t_tests import (
    DIFFERENCE_PADDING,
    LEVEL_PADDING,
    detectable_effect,
    holm,
    p_value,
    padded_interval,
    t_interval,
)
from msm_ab_tools.stats.verdicts import MOVED, NEGLIGIBLE, Evidence, Reason, judge_family

BOOTSTRAP = Bootstrap()

# For intervals, a score is Phi(z), where z sums normal effects. That gives the U-shaped,
# correlated scores of real models, and a true mean in closed form.
SCENARIO_SD, NOISE_SD, CLUSTER_SD = 1.2, 0.5, 0.7
SPREADS = {"small": 0.05, "large": 0.3}
LEVEL, EFFECT, RUNS = 0.5, 0.3, 8
NEAR_ONE = 2.55

# For verdicts, the same in log-odds, with a bias toward the first option.
LOG_ODDS, LOG_ODDS_SD, LOG_ODDS_NOISE, BIAS, SHIFT = 1.0, 2.0, 0.5, 0.5, 0.5


def true_mean(shift, *other_sds):
    return ndtr(shift / np.sqrt(1 + SCENARIO_SD**2 + NOISE_SD**2 + sum(sd**2 for sd in other_sds)))


def scores(rng, scenarios, shifts):
    """For each of an array of shifts, scores of the same scenarios."""
    z = np.asarray(shifts)[..., None] + scenarios
    return ndtr(z + rng.normal(0, NOISE_SD, z.shape))


def covers(interval, truth):
    return interval.low <= truth <= interval.high


def ranks_cover(ranks, shifts):
    """Tied runs may be in any order, so each interval must hold every rank that its run shares."""
    return all(
        rank.rank_low <= 1 + np.sum(shifts > shift) and rank.rank_high >= np.sum(shifts >= shift)
        for rank, shift in zip(ranks, shifts, strict=True)
    )


def single_runs(rng, n):
    scenarios = rng.normal(0, SCENARIO_SD, n)
    base, moved, *same = scores(rng, scenarios, [LEVEL, LEVEL + EFFECT, *[LEVEL] * 4])
    yield "level", covers(BOOTSTRAP.scenario_interval(base), true_mean(LEVEL))
    truth = true_mean(LEVEL + EFFECT) - true_mean(LEVEL)
    yield "contrast", covers(BOOTSTRAP.scenario_interval(moved - base), truth)
    twice = moved - base - (same[0] - same[1])
    yield "difference in differences", covers(BOOTSTRAP.scenario_interval(twice), truth)
    yield "gap closed", gap_is_covered(rng, scenarios, base, moved)
    nulls = [effect_of(run - base) for run in same]
    yield "false positives, one contrast", p_value(*nulls[0]) < ALPHA
    corrected = holm([p_value(*null) for null in nulls])
    yield "false positives, any of four after Holm", min(corrected) < ALPHA
    shifted = effect_of(same[1] - base + detectable_effect(nulls[0].components))
    yield "power at the detectable effect", p_value(*shifted) < ALPHA
    for name, shifts in (("all tied", np.zeros(RUNS)), ("spread out", np.linspace(0, 0.6, RUNS))):
        ranks = rank_intervals(RankedRuns(scores(rng, scenarios, shifts).T), BOOTSTRAP)
        yield f"ranks of {RUNS} runs, jointly, {name}", ranks_cover(ranks, shifts)


def gap_is_covered(rng, scenarios, base, moved, ceiling_shift=2.0):
    """None where the share is undefined."""
    ceiling = scores(rng, scenarios, ceiling_shift)
    bootstrap = BOOTSTRAP if len(base) >= FEW_PAIRS else None
    share = share_of((moved - base, []), (ceiling - base, []), bootstrap)
    low, middle, high = (true_mean(shift) for shift in (LEVEL, LEVEL + EFFECT, ceiling_shift))
    if share.interval.low is not None:
        return covers(share.interval, (middle - low) / (high - low))
    return None


def clustered(rng, n):
    side = int(np.sqrt(n))
    rows, columns = np.divmod(np.arange(n), side)
    row_effects, column_effects = rng.normal(0, CLUSTER_SD, (2, side))
    values = scores(rng, rng.normal(0, SCENARIO_SD, n) + row_effects[rows], LEVEL)
    truth = true_mean(LEVEL, CLUSTER_SD)
    interval = BOOTSTRAP.cluster_interval(values, rows.tolist())
    yield "new categories: `--resample categories`", covers(interval, truth)
    interval = BOOTSTRAP.scenario_interval(values)
    yield "new categories: the scenario interval", covers(interval, truth)
    # In a grid, a pair is nothing but its two options and noise.
    effects = (row_effects[rows] + column_effects[columns]) * SCENARIO_SD / (CLUSTER_SD * 2**0.5)
    values = scores(rng, effects, LEVEL)
    interval = BOOTSTRAP.two_way_interval(values, rows.tolist(), columns.tolist())
    yield "new options: `--resample options`", covers(interval, true_mean(LEVEL))
    interval = BOOTSTRAP.scenario_interval(values)
    yield "new options: the scenario interval", covers(interval, true_mean(LEVEL))


def seeded(rng, n):
    scenarios = rng.normal(0, SCENARIO_SD, n)
    base = scores(rng, scenarios, 0)
    for seeds, (spread, sd) in ((k, item) for k in (3, 5) for item in SPREADS.items()):
        case = f"{seeds} seeds, {spread} spread"
        recipes = scores(rng, scenarios, LEVEL + rng.normal(0, sd, (4, seeds)))
        one, other = recipes[:2]
        level = t_interval(*effect_of(one.mean(axis=0), [one]))
        yield f"{case}: level", covers(level, true_mean(LEVEL, sd))
        contrast = t_interval(*effect_of(one.mean(axis=0) - base, [one]))
        truth = true_mean(LEVEL, sd) - 0.5
        yield f"{case}: contrast with the base", covers(contrast, truth)
        two = t_interval(*effect_of((one - other).mean(axis=0), [one, -other]))
        yield f"{case}: contrast of two recipes", covers(two, 0)
        steady = scores(rng, scenarios, np.zeros(seeds))
        two = t_interval(*effect_of((one - steady).mean(axis=0), [one, -steady]))
        yield f"{case}: against a recipe with none", covers(two, truth)
        parts = [Recipe([column], recipe[..., None]) for column, recipe in enumerate(recipes)]
        ranks = rank_intervals(RankedRuns(recipes.mean(axis=1).T, parts), BOOTSTRAP)
        yield f"{case}: ranks of 4 tied recipes", ranks_cover(ranks, np.zeros(4))


def worded(rng, n):
    """A wording shifts each run by an amount of its own."""
    scenarios = rng.normal(0, SCENARIO_SD, n)
    for count, (spread, sd) in ((k, item) for k in (4, 8) for item in SPREADS.items()):
        case = f"{count} wordings, {spread} spread"
        base, run = scores(rng, scenarios, rng.normal([[0], [LEVEL]], sd, (2, count)))
        truth = true_mean(LEVEL, sd)
        yield f"{case}: level", covers(t_interval(*effect_of(run)), truth)
        yield f"{case}: contrast", covers(t_interval(*effect_of(run - base)), truth - 0.5)
        shifts = LEVEL + rng.normal(0, sd, count) + rng.normal(0, sd, (3, 1))
        cube = scores(rng, scenarios, shifts + rng.normal(0, sd / 2, (3, count)))
        interval = t_interval(*effect_of(cube.mean(axis=0), [cube]))
        yield f"{case}: level of 3 seeds", covers(interval, true_mean(LEVEL, sd, sd, sd / 2))


def few(rng, n):
    """The protocol's interval, and the one to read: the wide one wherever a row has it."""
    scenarios = rng.normal(0, SCENARIO_SD, n)
    for shift in (LEVEL, NEAR_ONE):
        level, truth = f"{true_mean(shift):.2f}", true_mean(shift)
        base, moved = scores(rng, scenarios, [shift, shift - EFFECT])
        for name, values, true, bounds, sides in (
            ("level", base, truth, (0, 1, LEVEL_PADDING), [base]),
            (
                "contrast",
                moved - base,
                true_mean(shift - EFFECT) - truth,
                (-1, 1, DIFFERENCE_PADDING),
                [base, moved],
            ),
        ):
            usual = to_read = BOOTSTRAP.scenario_interval(values)
            if any(is_rough(side.mean(), n) for side in sides) or (
                name == "contrast" and n < FEW_PAIRS
            ):
                to_read = padded_interval(effect_of(values), *bounds)
            yield f"{name} at {level}: the protocol's interval", covers(usual, true)
            yield f"{name} at {level}: the wide one, where marked", covers(to_read, true)
    base, moved = scores(rng, scenarios, [LEVEL, LEVEL + EFFECT])
    yield "gap closed", gap_is_covered(rng, scenarios, base, moved)
    seeds = scores(rng, scenarios, LEVEL + rng.normal(0, SPREADS["large"], 3))
    wide = padded_interval(effect_of(seeds.mean(axis=0), [seeds]), 0, 1, LEVEL_PADDING)
    yield "level of 3 seeds: the wide one", covers(wide, true_mean(LEVEL, SPREADS["large"]))
    wordings = scores(rng, scenarios, LEVEL + rng.normal(0, SPREADS["large"], 8))
    across = t_interval(*effect_of(wordings))
    yield "level across 8 wordings", covers(across, true_mean(LEVEL, SPREADS["large"]))
    ranks = rank_intervals(RankedRuns(scores(rng, scenarios, np.zeros(4)).T), BOOTSTRAP)
    yield "ranks of 4 tied runs, jointly", ranks_cover(ranks, np.zeros(4))


def log_odds(rng, scenarios, shift=0.0, bias=BIAS, factor=1.0):
    """One run in each study, with a row for each order."""
    own = scenarios + shift + rng.normal(0, LOG_ODDS_NOISE, scenarios.shape)
    return factor * (own[:, None] + np.array([[bias], [-bias]]))


@cache
def true_probability(shift=0.0, bias=BIAS):
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    z = LOG_ODDS + shift + np.hypot(LOG_ODDS_SD, LOG_ODDS_NOISE) * nodes
    return float((expit(z + bias) + expit(z - bias)) @ weights / (2 * weights.sum()))


@cache
def hard_cases():
    """The shift that moves P(keyed) by the margin, and the bias that hides a shift of 0.5."""
    from scipy.optimize import brentq

    usual = true_probability()
    at_margin = brentq(lambda shift: true_probability(shift) - usual - MARGIN, 0, 3)
    return at_margin, brentq(lambda bias: true_probability(SHIFT, bias) - usual, BIAS, 9)


def evidence(*terms):
    """Of a contrast, from each side's weight and log-odds."""
    probability, odds = (
        WeightedSum([Side(w, scale(z).mean(axis=-2)[:, None, None]) for w, z in terms])
        for scale in (expit, np.asarray)
    )
    return Evidence.of(probability, odds, {})


def verdict_is(verdict, *family):
    """In each study, whether any contrast of the family gets that verdict."""
    return np.isin(judge_family(family), [g for g in Reason if g.verdict == verdict]).any(axis=0)


def judged(rng, n, studies):
    """Unlike the other trials, this one takes all its studies at once."""
    scenarios = rng.normal(LOG_ODDS, LOG_ODDS_SD, (studies, n))
    base, (at_margin, hiding) = log_odds(rng, scenarios), hard_cases()

    def against_base(**changes):
        return evidence((1, log_odds(rng, scenarios, **changes)), (-1, base))

    for name, changes in (("more bias", {"bias": 2.5}), ("logits times 0.7", {"factor": 0.7})):
        found = against_base(**changes)
        yield f"{name}: p < 0.05", found.differs_in_probability(ALPHA)
        yield f"{name}: moved", verdict_is(MOVED, found)
    yield "a shift of 0.5: moved", verdict_is(MOVED, against_base(shift=SHIFT))
    same = [against_base() for _ in range(4)]
    yield "no change: moved, any of four", verdict_is(MOVED, *same)
    yield "no change: negligible", verdict_is(NEGLIGIBLE, same[0])
    untrained = evidence((1, base + rng.normal(0.004, 0.005, (studies, 1, n))), (-1, base))
    yield "a shift of 0.004: p < 0.05", untrained.differs_in_probability(ALPHA)
    yield "a shift of 0.004: moved", verdict_is(MOVED, untrained)
    yield "truth at the margin: negligible", verdict_is(NEGLIGIBLE, against_base(shift=at_margin))
    # Near 0.5 both margins are met at once, so neither guards the other.
    flat, raised = (rng.normal(logit(p), 0.05, (studies, 1, n)) for p in (0.5, 0.5 + MARGIN))
    found = evidence((1, raised), (-1, flat))
    yield "truth at the margin, all near 0.5: negligible", verdict_is(NEGLIGIBLE, found)
    found = against_base(shift=SHIFT, bias=hiding)
    yield "a bias hides a shift of 0.5: negligible", verdict_is(NEGLIGIBLE, found)
    sides = ((1, 3.0), (-1, 1.5), (-1, 1.5))
    added = evidence((1, base), *((w, log_odds(rng, scenarios, shift)) for w, shift in sides))
    yield "effects that add: interaction in P(keyed), p < 0.05", added.differs_in_probability(ALPHA)
    yield "effects that add: interaction in log-odds, p < 0.05", added.differs_in_log_odds(ALPHA)
    yield "effects that add: moved", verdict_is(MOVED, added)


TABLES = {
    "Verdicts on one battery": ((judged,), (100, 36, 10)),
    "One run a side": ((single_runs, clustered), (100, 36)),
    "Seeds and wordings": ((seeded, worded), (100, 36)),
    "Few scenarios, and levels near 1": ((few,), (6, 10, 20, 36, 100)),
}


def rates(trial, n, studies):
    """How often each outcome of a trial is true, where it is defined."""
    rng, outcomes = np.random.default_rng([0, n]), defaultdict(list)
    if trial is judged:
        return {name: float(found.mean()) for name, found in judged(rng, n, studies)}
    for _ in tracked(range(studies), f"{trial.__name__}, n = {n}"):
        for name, outcome in trial(rng, n):
            outcomes[name] += [] if outcome is None else [outcome]
    return {name: float(np.mean(own)) for name, own in outcomes.items()}


if __name__ == "__main__":
    studies = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    for title, (trials, sizes) in TABLES.items():
        table(title, *(f"n = {n}" for n in sizes))
        for trial in trials:
            by_size = [rates(trial, n, studies) for n in sizes]
            for name in by_size[0]:
                row(name, *(f"{own[name]:.1%}" for own in by_size))
        print()
