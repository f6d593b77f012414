"""One row of a comparison, and the scales that its difference can be in."""

from dataclasses import dataclass

from msm_ab_tools.analysis.columns import Row
from msm_ab_tools.analysis.estimates import AcrossWordings, Estimate
from msm_ab_tools.stats.verdicts import INCONCLUSIVE

PROBABILITY, LOG_ODDS, ANSWERS = "probability", "log-odds", "answers"

SCALES = {PROBABILITY: "P(keyed)", LOG_ODDS: "log-odds", ANSWERS: "generated picks"}
"""The name that tables print for each scale of a difference."""


def format_scale_suffix(scale: str, after: str = "") -> str:
    """Returns the words that follow a difference, such as " in log-odds", or "" for a
    difference in P(keyed).
    """
    return "" if scale == PROBABILITY else f"{after} in {SCALES[scale]}"


@dataclass(kw_only=True)
class Contrast(AcrossWordings, Estimate, Row):
    """A weighted difference between runs on one battery, or on one part of it.

    It also has the fields of Row, Estimate and AcrossWordings. Its marks and cautions are those of
    any side, and its own. A number is None where it is undefined.

    Attributes:
        name: what is subtracted from what, after the declared name if there is one.
        design: "arm", "model", "baseline", "control", "value", "name" or "weights".
        declared: the name that a study file gives the contrast, unless an option changed it.
        run, reference: the two labels, where the contrast is one run minus another.
        weights: each side's weight, by its label.
        seeds: each side's number of seeds, in the order of `weights`.
        run_level, reference_level, run_seeds, reference_seeds: where the contrast is one run
            minus another, each one's P(keyed) or pick rate, and its number of seeds.
        scale: "probability", "log-odds", or "answers" for the pick rate of generated answers, on
            which the verdict then rests.
        difference: on `scale`, the run minus its reference: positive is toward the keyed pole.
        probability_difference, log_odds_difference, lean_difference: the difference in each,
            whatever the scale. The verdict does not use the lean.
        p_value: of the difference alone. It is under 0.05 when the interval excludes zero.
        p_adjusted: of the test that decides "moved": a difference that no change of confidence
            explains, after Benjamini-Hochberg's correction over the family. Tables print this one.
        family_size: how many rows were corrected together.
        detectable_effect: the true difference whose interval would exclude zero 80% of the time.
        margin: the largest difference in P(keyed) that counts as negligible.
        verdict: "moved", "differs", "negligible" or "inconclusive", read off the interval.
        verdict_reason: one sentence that says why, and what would settle it.
        ceiling, gap_closed, gap_ci_low, gap_ci_high: the ceiling's label, and the difference as a
            share of the ceiling minus the reference, with its 95% interval.
        across_difference, across_verdict: the mean over wordings, and the verdict on it.
        holds_across_wordings: whether that is the row's own verdict, in the same direction.
        n_asked, bound_low, bound_high: for answers, all scenarios asked, and the difference over
            them at its least and greatest, whichever way the unparsed replies had gone.
    """

    name: str
    design: str
    declared: str | None
    run: str | None  # type: ignore[assignment]
    reference: str | None = None
    weights: dict[str, float]
    seeds: list[int]
    run_level: float | None = None
    reference_level: float | None = None
    run_seeds: int | None = None
    reference_seeds: int | None = None
    scale: str
    difference: float
    probability_difference: float | None = None
    log_odds_difference: float | None = None
    lean_difference: float | None = None
    p_value: float | None
    p_adjusted: float | None = None
    family_size: int = 1
    detectable_effect: float | None
    margin: float
    verdict: str = INCONCLUSIVE
    verdict_reason: str = ""
    ceiling: str | None = None
    gap_closed: float | None = None
    gap_ci_low: float | None = None
    gap_ci_high: float | None = None
    across_difference: float | None
    across_verdict: str | None = None
    holds_across_wordings: bool | None = None
    n_asked: int | None = None
    bound_low: float | None = None
    bound_high: float | None = None

    main_columns = (
        *("name", "battery", "keyed_pole", "by_value", "wording", "n", "scale"),
        *("reference_level", "run_level", "difference", "ci_low", "ci_high", "p_adjusted"),
        *("verdict", "across_verdict", "gap_closed"),
    )
