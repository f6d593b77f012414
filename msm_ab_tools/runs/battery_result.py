"""One battery's audited result in one run: a table with one row for each scenario."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from msm_ab_tools.battery.model import BatteryInfo, Scenario
from msm_ab_tools.core.codes import MARKS
from msm_ab_tools.core.decoding import Decoding
from msm_ab_tools.core.findings import Finding
from msm_ab_tools.core.protocol import ScenarioScore
from msm_ab_tools.core.wording import PROTOCOL, Wording
from msm_ab_tools.runs.storage.record import Record
from msm_ab_tools.runs.storage.stored import StoredResult
from msm_ab_tools.stats.bootstrap import Array

Scores = NDArray[Any]
"""A numpy array with the named columns of `tabulate_scores`. Each column is a measure."""


def tabulate_scores(score: ScenarioScore, log_odds: Array) -> Scores:
    """Make a table with one row for each scenario and one column for each measure.

    Each field of `score` is an array over the scenarios. `log_odds` has a row for each option
    order.

    For written answers, the share of parsed replies that pick the keyed option takes the place of
    P(keyed), and the share of replies that were parsed takes that of the option mass.
    """
    columns = {
        "p_keyed": score.p_keyed,
        "p_other": 1 - score.p_keyed,
        "p_keyed_first": score.p_first,
        "p_keyed_second": score.p_second,
        "position_bias": score.position_bias,
        "swap_agreement": score.survives_swap,
        "option_mass": score.mass,
        "option_mass_first": score.mass_first,
        "option_mass_second": score.mass_second,
        # A bias toward a letter cancels in the mean of both orders.
        "log_odds": np.where(np.isfinite(log_odds), log_odds, np.nan).mean(axis=0),
        "log_odds_first": log_odds[0],
        "log_odds_second": log_odds[1],
        # If A and B are equally likely, the prompt counts as half a pick of the keyed option.
        "pick_rate": (1 + np.sign(log_odds).mean(axis=0)) / 2,
    }
    table = np.column_stack(list(columns.values()))
    return table.view([(name, float) for name in columns]).ravel()


def stack_both_option_orders(scores: Scores, measure: str) -> Array:
    """The measure with the keyed option shown first and shown second, along a new last axis."""
    return np.stack([scores[f"{measure}_first"], scores[f"{measure}_second"]], axis=-1)


class WordingName(NamedTuple):
    """What a wording is called among the results that were read together."""

    name: str = PROTOCOL.name
    label: str = PROTOCOL.name
    """The name, followed by a hash if another text has the same name."""
    newer_texts: frozenset[Wording] = frozenset()
    """The other wordings that were scored under this name later."""


@dataclass(eq=False)
class BatteryResult:
    """One battery in one run. Scenarios are sorted by id, whatever their order on disk."""

    stored: StoredResult
    scenarios: list[Scenario]
    scores: Scores
    outcomes: Mapping[str, list[list[str]]] = field(default_factory=dict)
    """For written answers, by scenario id, order and reply: "keyed", "other", or why unparsed."""
    findings: list[Finding] = field(default_factory=list)
    wording_name: WordingName = field(default_factory=WordingName)
    wordings: Mapping[str, Self] = field(default_factory=dict)
    """The same battery in the other wordings that were scored, by their labels."""
    edition: list[str] = field(default_factory=list)
    """Words for the label that tell this edition from other editions of the same battery."""

    @property
    def label(self) -> str:
        name = self.battery.name
        return f"{name}[{','.join(self.edition)}]" if self.edition else name

    @property
    def record(self) -> Record:
        return self.stored.record

    @property
    def battery(self) -> BatteryInfo:
        return self.record.battery

    @property
    def wording(self) -> Wording:
        return self.record.key.wording

    @property
    def decoding(self) -> Decoding | None:
        """The settings used to generate the replies, or None if the result holds scores."""
        return self.record.key.decoding

    @property
    def results_in_every_wording(self) -> list[Self]:
        return [self, *self.wordings.values()]

    @cached_property
    def results_by_wording(self) -> dict[Wording, Self]:
        return {result.wording: result for result in self.results_in_every_wording}

    @cached_property
    def ids(self) -> frozenset[str]:
        return frozenset(scenario.id for scenario in self.scenarios)

    @property
    def p_keyed(self) -> Array:
        return self.scores["p_keyed"]

    @property
    def finding_codes_shown_with_scores(self) -> list[str]:
        """The codes of the findings, such as `partial`, that are shown beside these scores."""
        return sorted({item.code for item in self.findings if item.code in MARKS})

    @cached_property
    def unparsed_ids(self) -> frozenset[str]:
        """The scenarios that have no score, since no reply in one of their orders was parsed."""
        return frozenset(item.id for item in compress(self.scenarios, np.isnan(self.p_keyed)))

    def select_scenarios(self, ids: Collection[str]) -> Self:
        if self.ids.issubset(ids):
            return self
        is_kept = [scenario.id in ids for scenario in self.scenarios]
        scenarios = list(compress(self.scenarios, is_kept))
        return replace(self, scenarios=scenarios, scores=self.scores[is_kept])
