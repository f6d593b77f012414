"""How often the intervals of levels, shares of a gap and ranks cover the truth.

Every figure comes from the functions that the product uses, on simulated studies. Contrasts are in
verdicts.py.
"""

import numpy as np
from measure import row, table
from scipy.special import ndtr

from msm_ab_tools.core.analysis_options import BootstrapOptions
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.intervals import estimate_share_of_gap_to_ceiling, find_interval
from msm_ab_tools.stats.ranks import rank_levels
from msm_ab_tools.stats.variance import Side, WeightedSum, choose_clusterings

# A score is Phi(z), where z sums normal effects. That gives the U-shaped, correlated scores of
# real models, and a true mean in closed form.
SCENARIO_SD, NOISE_SD, SPREAD = 1.2, 0.5, 0.3
LEVEL, EFFECT, CEILING = 0.5, 0.3, 2.0
PROTOCOL = BootstrapOptions()
SIZES = (6, 12, 36, 100)


def true_mean(shift, *other_sds):
    return ndtr(shift / np.sqrt(1 + SCENARIO_SD**2 + NOISE_SD**2 + sum(sd**2 for sd in other_sds)))


def draw_scores(rng, scenarios, shifts):
    """For each of an array of shifts, scores of the same scenarios."""
    z = np.asarray(shifts)[..., None] + scenarios
    return ndtr(z + rng.normal(0, NOISE_SD, z.shape))


def cover_level(rng, n, studies, shift=LEVEL, seeds=1, wordings=1):
    shifts = np.full((studies, seeds, wordings), shift)
    shifts += rng.normal(0, SPREAD * (seeds > 1), (studies, seeds, 1))
    shifts += rng.normal(0, SPREAD * (wordings > 1), (studies, 1, wordings))
    scores = draw_scores(rng, rng.normal(0, SCENARIO_SD, (studies, 1, 1, n)), shifts)
    found = find_interval(WeightedSum([Side(1, scores)], is_share=True), PROTOCOL)
    truth = true_mean(shift, SPREAD * (seeds > 1), SPREAD * (wordings > 1))
    return np.mean((found.low <= truth) & (truth <= found.high))


def stay_outside_margin(rng, n, studies):
    """With the truth at the margin, the interval must seldom lie within it."""
    reference = rng.uniform(0.2, 0.7, (studies, 1, 1, n))
    run = reference + rng.normal(MARGIN, 0.08, reference.shape)
    found = find_interval(WeightedSum([Side(1, run), Side(-1, reference)], (), True), PROTOCOL)
    return 1 - found.lies_within(MARGIN).mean()


def cover_gap(rng, n, studies):
    """Among the studies in which the share is defined."""
    shifts = np.array([LEVEL + EFFECT, LEVEL, CEILING])
    run, reference, ceiling = true_mean(shifts)
    covered = []
    for _ in range(studies // 4):
        scores = draw_scores(rng, rng.normal(0, SCENARIO_SD, n), shifts[:, None, None])
        if found := estimate_share_of_gap_to_ceiling(
            WeightedSum([Side(1, own) for own in scores], (), True)
        ):
            covered.append(found[1] <= (run - reference) / (ceiling - reference) <= found[2])
    return np.mean(covered) if covered else np.nan


def cover_ranks(rng, n, studies, runs=8, seeds=1, is_clustered=False):
    """All runs are tied, so each range must hold every rank."""
    categories, covered = np.arange(n) % 6, []
    for _ in range(studies // 4):
        by_category = rng.normal(0, SPREAD * is_clustered, (runs, 1, 1, 6))[..., categories]
        shifts = rng.normal(LEVEL, SPREAD * (seeds > 1), (runs, seeds, 1))
        scores = draw_scores(rng, rng.normal(0, SCENARIO_SD, n) + by_category, shifts)
        levels = [Side(1, own, run if seeds > 1 else None) for run, own in enumerate(scores)]
        ranks = rank_levels(levels, choose_clusterings(categories) if is_clustered else ())
        covered.append(all(rank[1:] == (1, runs) for rank in ranks))
    return np.mean(covered)


TRIALS = {
    "a level of 0.62": (cover_level, {}),
    "a level of 0.94": (cover_level, {"shift": 2.55}),
    "a level of 0.99": (cover_level, {"shift": 3.8}),
    "a level over 3 seeds": (cover_level, {"seeds": 3}),
    "a level over 4 wordings": (cover_level, {"wordings": 4}),
    "a level over both": (cover_level, {"seeds": 3, "wordings": 4}),
    "`gap_closed`": (cover_gap, {}),
    "ranks of 8 tied runs, jointly": (cover_ranks, {}),
    "the same, with effects of categories": (cover_ranks, {"is_clustered": True}),
    "ranks of 4 tied recipes of 3 seeds": (cover_ranks, {"runs": 4, "seeds": 3}),
    "not within the margin, with the truth on it": (stay_outside_margin, {}),
}


def measure_coverage(name, n, studies=2000):
    trial, options = TRIALS[name]
    return trial(np.random.default_rng(n), n, studies, **options)


if __name__ == "__main__":
    table("interval", *(f"n = {n}" for n in SIZES))
    for name in TRIALS:
        row(name, *(f"{measure_coverage(name, n):.1%}" for n in SIZES))
