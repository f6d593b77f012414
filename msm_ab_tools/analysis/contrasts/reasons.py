"""One sentence for each verdict: why it was given, and what would settle it."""

import numpy as np

from msm_ab_tools.stats.bootstrap import ALPHA
from msm_ab_tools.stats.rescaling import SCALE_OF_OTHER_AXES
from msm_ab_tools.stats.verdicts import Evidence, Reason

_LOW_MASS = ", but a side has low option mass, so check its written answers with --generate"


def explain_verdict(reason: Reason, evidence: Evidence, family_size: int, low_mass: bool) -> str:
    """`low_mass` adds a caveat to the two verdicts that otherwise need nothing settled."""
    if reason == Reason.SMALL_BUT_UNSURE and evidence.has_unmeasured_side:
        return (
            "The difference looks small, but a side answers by position, so its preference is not "
            "measured; try another wording."
        )
    if reason == Reason.SCALES_DISAGREE and not np.isfinite(evidence.log_odds.value):
        return (
            "P(keyed) differs, but an answer with a probability of exactly 0 leaves no log-odds "
            "to check it by; score in a higher precision."
        )
    level = "The pick rate" if evidence.is_of_written_answers else "P(keyed)"
    margin, more = f"{evidence.margin:g}", f"more {_find_widest_source(evidence)}"
    caveat = _LOW_MASS if low_mass else ""
    has_other_axes = SCALE_OF_OTHER_AXES in evidence.rescaled
    or_other_axes = "" if has_other_axes else ", or for an axis the runs' scores on other axes,"
    return {
        Reason.NOT_MEASURED: "Every side answers by position, so the preference is not measured; "
        "try another wording or a more capable model.",
        Reason.WITHIN_MARGIN: f"The difference is within {margin} of zero in every "
        f"interval{caveat}.",
        Reason.SMALL_BUT_UNSURE: f"The difference looks small, but {evidence.scenarios} scenarios "
        f"cannot rule out one of {margin}; more would settle it.",
        Reason.TWO_SEEDS: "Two seeds cannot show how much seeds vary; train at least a third.",
        Reason.CONFIDENCE_RULED_OUT: f"{level} differs, and a change of confidence or noise cannot "
        f"explain it{caveat}.",
        Reason.CONFIDENCE_MAY_EXPLAIN: f"{level} differs, but sharper, flatter or noisier "
        f"answers could explain it; {more}{or_other_axes} might tell these apart.",
        Reason.SCALES_DISAGREE: "P(keyed) and log-odds do not both show a difference in one "
        f"direction, as when confidence or position bias changes; {more} might settle it.",
        Reason.FAILS_CORRECTION: f"The difference is significant alone, but not among "
        f"{family_size} contrasts; {more}, or one primary contrast chosen beforehand, would "
        "settle it.",
        Reason.NO_DIFFERENCE_SHOWN: "The data show neither a clear difference nor that it is "
        f"under {margin}; {more} would settle it.",
    }[reason]


def _find_widest_source(evidence: Evidence) -> str:
    """Of scenarios, options, categories, wordings and seeds, what widens the interval most."""
    squares = {part.source: 0.0 for part in evidence.probability.components}
    for part in evidence.probability.components:
        squares[part.source] += float(part.squared_half_width(ALPHA))
    return max(squares, key=squares.__getitem__)
