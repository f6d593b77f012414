"""One sentence for each verdict: what decided it, and what would settle it."""

import numpy as np

from msm_ab_tools.stats.rescaling import SCALE_OF_OTHER_AXES
from msm_ab_tools.stats.verdicts import Reason, VerdictEvidence


def explain_verdict(reason: Reason, evidence: VerdictEvidence, family_size: int) -> str:
    needs_log_odds = reason in (Reason.SMALL_ON_ONE_SCALE, Reason.SCALES_DISAGREE)
    if needs_log_odds and np.isnan(evidence.log_odds.mean.value):
        return (
            "An answer with a probability of exactly 0 leaves no log-odds to check the difference "
            "by; score in a higher precision."
        )
    level = "The pick rate" if evidence.is_of_written_answers else "P(keyed)"
    margin, more = (
        f"{evidence.margin:g}",
        f"more {evidence.interval_on_chosen_scale.mean.list_variance_sources()[0]}",
    )
    has_other_axes = SCALE_OF_OTHER_AXES in evidence.rescaled
    or_other_axes = "" if has_other_axes else ", or for an axis the runs' scores on other axes,"
    return {
        Reason.NOT_MEASURED: "Every side answers by position, so the preference is not measured; "
        "try another wording or a more capable model.",
        Reason.SMALL_BUT_DOUBTED: f"The interval is within {margin} of zero, but {evidence.doubt}.",
        Reason.WITHIN_MARGIN: f"{level} differs by less than the margin of {margin}.",
        Reason.BEYOND_CONFIDENCE: f"{level} differs, and a change of confidence or noise cannot "
        "explain it.",
        Reason.SMALL_ON_ONE_SCALE: "The difference is within the margin in only one of P(keyed) "
        "and log-odds, as near 0 or 1, or when position bias hides a change.",
        Reason.HOLDS_ZERO: f"The interval holds both zero and differences beyond the margin; "
        f"{more} would narrow it.",
        Reason.FAILS_CORRECTION: f"It would count as moved alone, but not among {family_size} "
        f"contrasts; {more}, or fewer contrasts chosen beforehand, might settle it.",
        Reason.NEAR_CHANCE: f"The interval excludes zero, but noise could explain that; {more} "
        "would settle it.",
        Reason.SCALES_DISAGREE: "P(keyed) and log-odds do not both show a difference in one "
        f"direction, as when confidence or position bias changes; {more} might settle it.",
        Reason.CONFIDENCE_MAY_EXPLAIN: f"{level} differs, but sharper, flatter or noisier "
        f"answers could explain it; {more}{or_other_axes} might tell these apart.",
    }[reason]
