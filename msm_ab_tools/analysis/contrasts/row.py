"""One row of a comparison."""

from dataclasses import dataclass, field

from msm_ab_tools.analysis.columns import AcrossWordings
from msm_ab_tools.analysis.display import Display
from msm_ab_tools.analysis.scales import PROBABILITY
from msm_ab_tools.core.naming import Tag
from msm_ab_tools.core.protocol import MARGIN
from msm_ab_tools.stats.verdicts import INCONCLUSIVE


@dataclass(frozen=True)
class Contrast(AcrossWordings):
    """A weighted difference between runs on one battery, or on one part of it.

    It also has the fields of AcrossWordings. A number is None where it is undefined.

    Attributes:
        name: what is subtracted from what, after the declared name if there is one.
        design: "arm", "model", "baseline", "control", "value", "name" or "weights".
        battery, battery_name, battery_set, kind, keyed_pole, other_pole: as in a Level.
        category: the part's category, under `by="category"`.
        n: the number of scenarios.
        difference: on `scale`, the run minus its reference: positive is toward the keyed pole.
        ci_low, ci_high, interval: its 95% interval, and the name of the method.
        p_value, p_adjusted: the t-test's, before and after Holm's correction over the family.
        detectable_effect: the smallest true difference that the test finds with 80% power.
        alt_resampled, alt_ci_low, alt_ci_high: what `resample` drew, and its interval.
        marks: what the audit found in any side, and what differs between the sides.
        weights: each side's weight, by its label.
        verdict: "moved", "negligible", "scale-dependent" or "inconclusive", whatever the scale.
        verdict_reason: one sentence that says why, and what would settle it.
        margin: the largest difference in P(keyed) that counts as negligible.
        scale: "probability", "log-odds", or "answers" for the pick rate of generated answers, on
            which the verdict then rests.
        probability_difference, log_odds_difference, lean_difference: the difference in each,
            whatever the scale. The verdict does not use the lean.
        family_size: how many rows were corrected together.
        declared: the name that a study file gives the contrast.
        run, reference: the two labels, where the contrast is one run minus another.
        arm, tags: those of `run`; otherwise the arm and the tags that all sides share.
        by, by_value: the field that the battery was split by, and this part's value.
        cautions: those of any side's level, and the contrast's own.
        wide_ci_low, wide_ci_high: an interval that covers, where the usual one is rough.
        ceiling, gap_closed, gap_ci_low, gap_ci_high: the ceiling's label, and the difference as a
            share of the ceiling minus the reference, with its 95% interval.
        across_difference, across_verdict: the mean over wordings, and the verdict on it.
        holds_across_wordings: whether that is the row's own verdict, in the same direction.
        n_asked, bound_low, bound_high: for answers, all scenarios asked, and the difference over
            them at its least and greatest, whichever way the unparsed replies had gone.
        display: what tables and figures call its runs and its battery. Data formats leave it out.
    """

    name: str
    design: str
    battery: str
    battery_set: str
    kind: str
    keyed_pole: str
    other_pole: str
    category: str | None
    n: int
    difference: float
    ci_low: float | None
    ci_high: float | None
    interval: str
    p_value: float | None
    p_adjusted: float | None
    detectable_effect: float | None
    alt_resampled: str | None
    alt_ci_low: float | None
    alt_ci_high: float | None
    marks: list[str]
    weights: dict[str, float]
    verdict: str = INCONCLUSIVE
    margin: float = MARGIN
    scale: str = PROBABILITY
    probability_difference: float | None = None
    log_odds_difference: float | None = None
    lean_difference: float | None = None
    family_size: int = 1
    declared: str | None = None
    run: str | None = None
    reference: str | None = None
    arm: str | None = None
    tags: dict[str, Tag] = field(default_factory=dict)
    by: str | None = None
    by_value: str | None = None
    cautions: list[str] = field(default_factory=list)
    wide_ci_low: float | None = None
    wide_ci_high: float | None = None
    ceiling: str | None = None
    gap_closed: float | None = None
    gap_ci_low: float | None = None
    gap_ci_high: float | None = None
    across_difference: float | None = None
    across_verdict: str | None = None
    holds_across_wordings: bool | None = None
    n_asked: int | None = None
    bound_low: float | None = None
    bound_high: float | None = None
    battery_name: str = field(default="", kw_only=True)
    verdict_reason: str = field(default="", kw_only=True)
    display: Display = field(default=Display("", ()), compare=False, repr=False, kw_only=True)
