"""A contrast's numbers as text, with enough digits to agree with its verdict."""

import math

from msm_ab_tools.analysis.contrasts.row import LOG_ODDS, Contrast
from msm_ab_tools.report.notes import VERDICT_SIGNS, signs_of
from msm_ab_tools.report.tables.table import UNDEFINED
from msm_ab_tools.stats.verdicts import DIFFERS, LOG_ODDS_PER_PROBABILITY, MOVED

_FEWEST_DIGITS, _MOST_DIGITS = 2, 12
_SMALLEST_P_SHOWN = 0.0001


def margin_on_scale(row: Contrast) -> float:
    return row.margin * LOG_ODDS_PER_PROBABILITY if row.scale == LOG_ODDS else row.margin


def _round_apart(value: float, limit: float, sign: str = "") -> str:
    """Two decimals, or more where rounding would hide which side of 0 or of `limit` it is on."""
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        shown = abs(round(value, digits))
        if shown and (shown <= limit) == (abs(value) <= limit):
            return f"{value:{sign}.{digits}f}"
    return f"{0:{sign}.{_FEWEST_DIGITS}f}"


def format_interval(row: Contrast, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"[{UNDEFINED}]"
    margin = margin_on_scale(row)
    return f"[{_round_apart(low, margin)}, {_round_apart(high, margin)}]"


def format_difference(row: Contrast) -> str:
    """As in "+0.18 [0.13, 0.23]"."""
    difference = f"{row.difference:+z.2f}"
    if row.verdict in (MOVED, DIFFERS):
        difference = _round_apart(row.difference, margin_on_scale(row), "+")
    return f"{difference} {format_interval(row, row.ci_low, row.ci_high)}"


def format_with_signs(row: Contrast) -> str:
    """A cell of a map, as in "+0.18 ●"."""
    return f"{row.difference:+z.2f} {VERDICT_SIGNS[row.verdict]}{signs_of(row)}"


def format_p(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if value < _SMALLEST_P_SHOWN:
        return f"<{_SMALLEST_P_SHOWN}"
    # Rounding up could print 0.0500 beside "moved".
    return f"{math.floor(value * 10_000) / 10_000:.4f}" if value < 0.1 else f"{value:.2f}"


def format_seeds(row: Contrast) -> str:
    """Each side's number of seeds, the reference's first, if any are pooled."""
    counts = [row.reference_seeds, row.run_seeds] if row.run else row.seeds
    return " and ".join(map(str, counts)) if max(row.seeds) > 1 else ""
