"""The chance of `moved` in a study like a pilot, found by running the rule on simulated studies."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit, ndtri

from msm_ab_tools.stats.bootstrap import ALPHA, Array
from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.t_tests import POWER
from msm_ab_tools.stats.verdicts import LEAST_SEEDS, Evidence

SIZES = tuple(10 * 2**step for step in range(9))
"""The numbers of scenarios that are tried."""
_SEED_COUNTS = (3, 4, 5, 6, 8, 12, 20)
_POPULATIONS = 50
# These are the numbers of studies that are drawn from each population.
_STUDIES, _STUDIES_FOR_A_GLANCE, _STUDIES_FOR_A_RANGE = 10, 2, 30
# A size whose chance is below this at a glance needs no closer look.
_FAR_TOO_LOW = 0.7
_CELLS_PER_BLOCK = 100_000
_GREATEST_SHIFT = 50


class PilotSide(NamedTuple):
    weight: float
    log_odds: Array
    """Its axes are seeds, scenarios and the two orders."""
    recipe: Hashable = None


class _Population(NamedTuple):
    """Scenarios and seeds that the pilot may have come from."""

    levels: Array
    """The log-odds in the mean of all seeds, by side and scenario."""
    biases: Array
    noise: Array
    """The root of the covariance that a seed adds in one scenario."""
    noisiness: Array
    """What multiplies that noise in each scenario."""
    offsets: Array
    """The root of the covariance that a seed adds to all scenarios alike."""

    def shifted(self, weights: Array, effect: float) -> "_Population | None":
        """With this difference in P(keyed), in place of the pilot's. None if there is no room."""
        from scipy.optimize import brentq

        noise, offsets = np.linalg.norm([self.noise, self.offsets], axis=-1, keepdims=True)
        spreads = np.hypot(noise * self.noisiness, offsets)
        nodes, shares = np.polynomial.hermite_e.hermegauss(7 if spreads.any() else 1)
        by_seed = self.levels + np.multiply.outer(nodes, spreads)
        is_shifted = weights[:, None] > 0

        def excess(shift: float) -> float:
            levels = _p_keyed(by_seed + shift * is_shifted, self.biases).mean(axis=-1)
            return float(shares @ levels @ weights / shares.sum()) - effect

        if not excess(-_GREATEST_SHIFT) < 0 < excess(_GREATEST_SHIFT):
            return None
        shift = brentq(excess, -_GREATEST_SHIFT, _GREATEST_SHIFT, xtol=1e-4)
        return self._replace(levels=self.levels + shift * is_shifted)


class Pilot:
    """The chance of `moved` for one contrast, if its true difference in P(keyed) is `effect`.

    A pilot could have come from many populations, so a chance is the mean over some of them. To
    take the pilot at its word would promise too much, since a study that is too small loses more
    than one that is too large gains. The other axes are left out: they add little to the evidence.
    """

    def __init__(
        self, sides: Sequence[PilotSide], effect: float, margin: float, family_size: int
    ) -> None:
        self._sides, self._margin = sides, margin
        # The other contrasts of the family may all be null, and then Holm's first step applies.
        self._alpha = ALPHA / family_size
        self._pooled = [place for place, side in enumerate(sides) if len(side.log_odds) > 1]
        weights = np.array([side.weight for side in sides])
        shifted = (population.shifted(weights, effect) for population in _populations(sides))
        self._populations = [population for population in shifted if population]
        self.has_room = len(self._populations) > _POPULATIONS / 2

    def chance(self, scenarios: int, seeds: int) -> float:
        return float(self._chances(scenarios, seeds, _STUDIES).mean())

    def chance_range(self, scenarios: int, seeds: int) -> tuple[float, float]:
        """It holds the chance in four populations of five."""
        low, high = np.quantile(self._chances(scenarios, seeds, _STUDIES_FOR_A_RANGE), [0.1, 0.9])
        return float(low), float(high)

    def has_too_few(self, seeds: int) -> bool:
        """Whether the seeds alone vary too much, so that even endless scenarios would not do."""
        size, normal = (len(self._sides), 10 * _STUDIES, seeds), np.random.default_rng(0).normal
        by_population = [
            levels.mean(axis=1)[:, None, None] + np.tensordot(offsets, normal(size=size), 1)
            for levels, *_, offsets in self._populations
        ]
        # Two scenarios that are the same stand for endless ones, since they too add no variance.
        found = self._sum(np.repeat(np.hstack(by_population)[..., None], 2, axis=-1)).mean()
        return 1 < seeds < LEAST_SEEDS or bool(np.mean(found.direction(self._alpha) != 0) < POWER)

    def scenarios_needed(self, seeds: int) -> int | None:
        """None if the greatest of SIZES is too few."""
        before = None
        for size in SIZES:
            chance = float(self._chances(size, seeds, _STUDIES_FOR_A_GLANCE).mean())
            if chance >= _FAR_TOO_LOW:
                chance = self.chance(size, seeds)
            # On these two scales a power curve is nearly a straight line.
            point = ndtri(np.clip(chance, 0.01, 0.99)), np.sqrt(size)
            if chance >= POWER:
                line = np.transpose([before or point, point])
                return round(float(np.interp(ndtri(POWER), line[0], line[1])) ** 2)
            before = point
        return None

    def _chances(self, scenarios: int, seeds: int, studies: int) -> Array:
        """In each population, the share of so many studies that are called `moved`."""
        generator = np.random.default_rng([scenarios, seeds])
        step = max(1, _CELLS_PER_BLOCK // (studies * scenarios * seeds))
        moved = []
        for start in range(0, len(self._populations), step):
            drawn = [
                self._draw(generator, population, (studies, seeds, scenarios))
                for population in self._populations[start : start + step]
            ]
            sides = [np.concatenate(side, axis=1) for side in zip(*drawn, strict=True)]
            probability, log_odds = (self._sum(scores) for scores in zip(*sides, strict=True))
            evidence = replace(Evidence.of(probability, log_odds, {}), margin=self._margin)
            moved.append(evidence.is_moved(self._alpha))
        return np.asarray(np.concatenate(moved).reshape(-1, studies).mean(axis=1))

    def _draw(
        self, generator: np.random.Generator, population: _Population, size: tuple[int, int, int]
    ) -> list[Array]:
        """Each side's P(keyed) and log-odds, by study, seed and scenario."""
        studies, seeds, scenarios = size
        chosen = generator.integers(population.levels.shape[1], size=(studies, 1, scenarios))
        log_odds = list(population.levels[:, chosen])
        noisiness = population.noisiness[chosen]
        for root, scale in ((population.offsets, np.ones(1)), (population.noise, noisiness)):
            shape = len(self._pooled), studies, seeds, scale.shape[-1]
            normal = scale * generator.standard_normal(shape)
            for place in self._pooled:
                added = np.tensordot(root[place, self._pooled], normal, 1)
                log_odds[place] = log_odds[place] + added
        pairs = zip(log_odds, population.biases[:, chosen], strict=True)
        return [np.array([_p_keyed(z, bias), z]) for z, bias in pairs]

    def _sum(self, scores: Sequence[Array] | Array) -> WeightedSum:
        pairs = zip(self._sides, scores, strict=True)
        return WeightedSum([Side(side.weight, z[:, :, None], side.recipe) for side, z in pairs])


def seed_counts(in_pilot: int) -> list[int]:
    """A pilot of one seed says nothing of how seeds vary, so no other number is tried for it."""
    return [in_pilot, *(count for count in _SEED_COUNTS if count > in_pilot > 1)]


def _p_keyed(log_odds: Array, bias: Array) -> Array:
    return np.asarray((expit(log_odds + bias) + expit(log_odds - bias)) / 2)


def _populations(sides: Sequence[PilotSide]) -> Iterator[_Population]:
    """Each has a resample of the pilot's scenarios, and seeds that are normal.

    The sides keep their own spreads, however alike. A change of confidence too slight for the pilot
    to show can still double the size that a study needs.
    """
    generator = np.random.default_rng(0)
    levels = np.array([side.log_odds.mean(axis=(0, 2)) for side in sides])
    biases = np.array([np.diff(side.log_odds).mean(axis=(0, 2)) / 2 for side in sides])
    counts = np.array([len(side.log_odds) for side in sides])
    noise, by_population = _seed_covariances(generator, sides)
    noisiness = _noisiness(sides)
    for offsets in by_population:
        chosen = generator.integers(levels.shape[1], size=levels.shape[1])
        means = levels[:, chosen].mean(axis=1, keepdims=True)
        seen = np.atleast_2d(np.cov(levels[:, chosen]))
        # The mean of the pilot's few seeds still holds some of their noise, which is taken out.
        rescaling = _root(seen - noise / counts) @ np.linalg.pinv(_root(seen), 1e-6)
        deviations = rescaling @ (levels[:, chosen] - means)
        scenarios = means + np.hstack([deviations, _mirrored(deviations)])
        twice = np.tile(chosen, 2)
        yield _Population(
            scenarios, biases[:, twice], _root(noise), noisiness[twice], _root(offsets)
        )


def _noisiness(sides: Sequence[PilotSide]) -> Array:
    """Seeds may differ most in the surest scenarios, where that hardly changes P(keyed)."""
    tables = (side.log_odds.mean(axis=-1) for side in sides)
    by_side = [(table - table.mean(axis=1, keepdims=True)).var(axis=0) for table in tables]
    variances = np.sum(by_side, axis=0)
    return np.asarray(np.sqrt(variances / (variances.mean() or 1)))


def _seed_covariances(
    generator: np.random.Generator, sides: Sequence[PilotSide]
) -> tuple[Array, Array]:
    """Between the sides: that of a seed's noise, and that of its offset in each population."""
    noise = np.zeros((len(sides), len(sides)))
    offsets = np.zeros((_POPULATIONS, *noise.shape))
    pooled = {place: side for place, side in enumerate(sides) if len(side.log_odds) > 1}
    for recipe in dict.fromkeys(side.recipe for side in pooled.values()):
        places = [place for place, side in pooled.items() if side.recipe == recipe]
        cube = np.array([sides[place].log_odds.mean(axis=-1) for place in places])
        _, seeds, scenarios = cube.shape
        cube = cube - cube.mean(axis=1, keepdims=True)
        means = cube.mean(axis=2)
        residuals = (cube - means[..., None]).reshape(len(places), -1)
        among = np.ix_(places, places)
        noise[among] = residuals @ residuals.T / ((seeds - 1) * (scenarios - 1))
        # A sum of squares is the true variance times a chi-square, so each quantile gives a truth.
        quantiles = (generator.permutation(_POPULATIONS) + 0.5) / _POPULATIONS
        for found, chi_square in zip(offsets, chdtri(seeds - 1, quantiles), strict=True):
            found[among] = means @ means.T / chi_square - noise[among] / scenarios
    return noise, offsets


def _mirrored(deviations: Array) -> Array:
    """The same scenarios, with the opposite of whatever the sides do not have in common.

    By chance, a pilot's noise leans one way among its undecided scenarios. With these twins added,
    that does not pass for part of the effect.
    """
    common = np.linalg.svd(deviations, full_matrices=False)[0][:, :1]
    return np.asarray(2 * common @ common.T @ deviations - deviations)


def _root(covariance: Array) -> Array:
    """The symmetric square root. An estimated variance below zero counts as zero."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)
