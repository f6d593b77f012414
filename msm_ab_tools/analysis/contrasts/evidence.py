"""Gathering what a contrast's verdict rests on from the runs' scores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from msm_ab_tools.analysis import measures
from msm_ab_tools.analysis.cautions import PROBE_SHIFTS, answers_by_position
from msm_ab_tools.analysis.estimates import (
    Resample,
    alternative_interval,
    categories,
    difference_of,
    option_lists,
    resampled,
    unparsed_bounds,
)
from msm_ab_tools.analysis.measures import Measure, keyed_share
from msm_ab_tools.analysis.pairing import Paired, Weights, shared_wordings
from msm_ab_tools.analysis.slices import Slice
from msm_ab_tools.battery.model import BatteryInfo
from msm_ab_tools.stats.bootstrap import Bootstrap, Interval
from msm_ab_tools.stats.jackknife import Side, WeightedSum
from msm_ab_tools.stats.rescaling import Anchors, anchors_on
from msm_ab_tools.stats.t_tests import t_interval
from msm_ab_tools.stats.verdicts import (
    LOG_ODDS_PER_PROBABILITY,
    MOVED,
    SCALE_DEPENDENT,
    Evidence,
    Ground,
    grounds,
)

# With fewer scenarios than this, the two regressions agree whatever the noise.
_LEAST_ANCHORING = 4


class Examiner(NamedTuple):
    """One contrast's weights, and the settings that its verdicts depend on."""

    weights: Weights
    margin: float
    is_written: bool
    resample: str | None
    bootstrap: Bootstrap

    def in_own_wording(self, part: Slice) -> Evidence:
        return self._evidence([part.paired], self._printed(part))

    def across_wordings(self, part: Slice) -> Evidence | None:
        if not (pairings := list(part.wordings.averaged.values())):
            return None
        effects = ((m, part.wordings.effect(self.weights, m)) for m in self._scales)
        return self._evidence(pairings, ((m, t_interval(*e)) for m, e in effects if e))

    def shifted_probes(self, axis: Paired) -> list[str]:
        """A caution for each probe on which the sides differ, whether or not it is compared.

        Scale-dependent counts too, since that is the verdict on a damaged model's competence.
        """
        found = self._also_scored([axis], lambda b: b.kind == "probe" and b.name in PROBE_SHIFTS)
        probes = list(found) if axis.battery.kind == "axis" else []
        if not probes:
            return []
        judged = grounds([self._evidence(pairings, ()) for pairings in probes])
        return [
            PROBE_SHIFTS[pairings[0].battery.name]
            for pairings, ground in zip(probes, judged, strict=True)
            if Ground(ground).verdict in (MOVED, SCALE_DEPENDENT)
        ]

    def _anchors(self, pairings: Sequence[Paired]) -> Anchors:
        """From the runs' other axes in the same wordings, whether or not those are compared.

        A battery on the training's own topic may get sharper alone, and so has no anchors.
        """
        battery = pairings[0].battery
        if not battery.is_free_axis:
            return {}
        others = self._also_scored(pairings, lambda b: b.is_free_axis and b.name != battery.name)
        axes = [self._sum(found, self._log_odds) for found in others]
        return anchors_on([axis for axis in axes if np.isfinite(axis.by_scenario).all()])

    def _also_scored(
        self, pairings: Sequence[Paired], is_wanted: Callable[[BatteryInfo], bool]
    ) -> Iterator[list[Paired]]:
        """Pair each wanted battery that all the runs have in the wordings of `pairings`."""
        conditions, wordings = self.weights.keys(), [paired.first.wording for paired in pairings]
        for label, result in next(iter(conditions)).runs[0].results.items():
            if not is_wanted(result.battery) or not all(one.has(label) for one in conditions):
                continue
            if not set(wordings) <= set(shared_wordings(conditions, label)):
                continue
            found = [Paired.of(conditions, label, wording).readable() for wording in wordings]
            shared = frozenset.intersection(*(paired.first.ids for paired in found))
            if len(shared) >= _LEAST_ANCHORING:
                yield [paired.only(shared) for paired in found]

    @property
    def _log_odds(self) -> Measure:
        return measures.pick_rate_as_log_odds if self.is_written else measures.log_odds

    @property
    def _scales(self) -> list[Measure]:
        """The verdict is the same whichever of these the difference is printed in."""
        return [keyed_share] if self.is_written else [keyed_share, measures.log_odds]

    def _evidence(
        self, pairings: Sequence[Paired], printed: Iterable[tuple[Measure, Interval]]
    ) -> Evidence:
        sums = (self._sum(pairings, measure) for measure in (keyed_share, self._log_odds))
        by_position = [
            answers_by_position(np.array([p.table(side, measures.survives_swap) for p in pairings]))
            for side in self.weights
        ]
        evidence = replace(
            Evidence.of(next(sums), next(sums), self._anchors(pairings)),
            margin=self.margin,
            is_counted=self.is_written,
            is_measured=not all(by_position),
            has_unmeasured_side=any(by_position),
        )
        # The printed intervals take time to find, and matter only to a small difference.
        is_passed = evidence.is_small() and any(self._passes_margin(*one) for one in printed)
        return replace(evidence, prints_past_margin=bool(is_passed))

    def _sum(self, pairings: Sequence[Paired], measure: Measure) -> WeightedSum:
        sides = [
            Side(weight, np.stack([p.table(side, measure) for p in pairings], axis=1), side.recipe)
            for side, weight in self.weights.items()
        ]
        clusterings = [(Resample.OPTIONS, options) for options in option_lists(pairings[0])]
        if resampled(pairings[0], self.resample) == Resample.CATEGORIES:
            clusterings.append((Resample.CATEGORIES, categories(pairings[0])))
        return WeightedSum(sides, clusterings)

    def _printed(self, part: Slice) -> Iterator[tuple[Measure, Interval]]:
        for measure in self._scales:
            difference = difference_of(part, self.weights, measure, self.bootstrap)
            values = part.paired.combine(self.weights, measure)[0]
            _, other = alternative_interval(values, part.paired, self.resample, self.bootstrap)
            yield from ((measure, one) for one in (difference.interval, difference.wide, other))
        if self.is_written:
            yield keyed_share, unparsed_bounds(part.asked, self.weights)

    def _passes_margin(self, measure: Measure, interval: Interval) -> bool:
        margin = self.margin * (1 if measure is keyed_share else LOG_ODDS_PER_PROBABILITY)
        return any(end is not None and abs(end) >= margin for end in interval)
