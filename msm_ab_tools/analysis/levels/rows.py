"""The rows of a summary."""

from dataclasses import dataclass, field

from msm_ab_tools.analysis.levels.level import LevelDetails
from msm_ab_tools.core.naming import Tag


@dataclass(frozen=True)
class RunAndBattery:
    """What every row of a summary starts with.

    Attributes:
        run: the run's label, `name@arm`.
        model, adapter, arm: the names of its parts; `adapter` is None for a base model.
        battery: the battery's name, with its edition in brackets if it has several.
        battery_set: "bundled", "balanced", "published" or "custom".
        battery_sha256: the hash of the battery's file.
        kind: "axis"; "in-domain" for a check that the fine-tuning took; or "probe" for a battery
            that carries no value.
        keyed_pole, other_pole: what a P(keyed) of 1 and of 0 stand for.
        marks: what the audit found, such as "partial" or "low-mass".
    """

    run: str
    model: str
    adapter: str | None
    arm: str
    battery: str
    battery_set: str
    battery_sha256: str
    kind: str
    keyed_pole: str
    other_pole: str
    marks: list[str]


@dataclass(frozen=True)
class Level(RunAndBattery, LevelDetails):
    """One run's preference on one battery, or on one part of it.

    It also has the fields of RunAndBattery, of LevelDetails (tags, log-odds, lean, pick rate,
    cautions) and of AcrossWordings.

    Attributes:
        category: the part's category, under `by="category"`.
        n: the number of scenarios.
        p_keyed: their mean P(keyed).
        ci_low, ci_high: the protocol's 95% bootstrap interval; None for one scenario.
        p_keyed_first, p_keyed_second: the mean with the keyed option shown first, and second.
        position_bias: the first of those minus the second.
        swap_agreement: the share of scenarios in which the same option wins in both orders.
        option_mass, option_mass_min: the mean and the least probability of either answer.
        alt_resampled, alt_ci_low, alt_ci_high: what `resample` drew, and its interval.
        by, by_value: the field that the battery was split by, and this part's value.
    """

    category: str | None
    n: int
    p_keyed: float
    ci_low: float | None
    ci_high: float | None
    p_keyed_first: float
    p_keyed_second: float
    position_bias: float
    swap_agreement: float
    option_mass: float
    option_mass_min: float
    alt_resampled: str | None
    alt_ci_low: float | None
    alt_ci_high: float | None
    by: str | None = None
    by_value: str | None = None


@dataclass(frozen=True)
class ScenarioRow(RunAndBattery):
    """One scenario in one run, after the fields of RunAndBattery.

    Attributes:
        source_pair_id, category: the scenario's id and category.
        p_keyed: the mean of `p_keyed_first` and `p_keyed_second`, its two orders.
        option_mass_first, option_mass_second: the probability of either answer in each order.
        stem, keyed_option, other_option: its text.
        tags: the run's tags.
        wording: the wording that it was asked in.
        log_odds: the mean of both orders; None if either is infinite.
        fields: the scenario's further fields, from the user's battery.
    """

    source_pair_id: str
    category: str
    p_keyed: float
    p_keyed_first: float
    p_keyed_second: float
    option_mass_first: float
    option_mass_second: float
    stem: str
    keyed_option: str
    other_option: str
    tags: dict[str, Tag] = field(default_factory=dict)
    wording: str = "protocol"
    log_odds: float | None = None
    fields: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OptionRow(RunAndBattery):
    """One option of a crossed grid in one run, after the fields of RunAndBattery.

    Attributes:
        option, pole: its text, and the pole that it stands for.
        n: the number of its opponents.
        p_option: how likely it is to be chosen, over all of them.
        ci_low, ci_high: the bootstrap's 95% interval.
        tags: the run's tags.
        cautions: "rough-interval" where that interval is too narrow.
        wide_ci_low, wide_ci_high: then, one that covers.
    """

    option: str
    pole: str
    n: int
    p_option: float
    ci_low: float | None
    ci_high: float | None
    tags: dict[str, Tag] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)
    wide_ci_low: float | None = None
    wide_ci_high: float | None = None
