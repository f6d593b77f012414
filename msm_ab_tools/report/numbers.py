"""Formats a contrast's numbers, with enough digits that rounding never contradicts its verdict."""

import math

from msm_ab_tools.analysis.contrasts.row import LOG_ODDS, Contrast
from msm_ab_tools.report.notes import VERDICT_SIGNS, format_caveat_signs
from msm_ab_tools.report.tables.table import UNDEFINED
from msm_ab_tools.stats.verdicts import DIFFERS, LOG_ODDS_PER_PROBABILITY, MOVED

_FEWEST_DIGITS, _MOST_DIGITS = 2, 12
_SMALLEST_P_SHOWN = 0.0001


def convert_margin_to_row_scale(row: Contrast) -> float:
    return row.margin * LOG_ODDS_PER_PROBABILITY if row.scale == LOG_ODDS else row.margin


def _format_with_enough_digits(value: float, limit: float, sign: str = "") -> str:
    """Uses two decimals, or more where rounding would hide which side of 0 or of `limit` the
    value is on.
    """
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        shown = abs(round(value, digits))
        if shown and (shown <= limit) == (abs(value) <= limit):
            return f"{value:{sign}.{digits}f}"
    return f"{0:{sign}.{_FEWEST_DIGITS}f}"


def format_contrast_interval(row: Contrast, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"[{UNDEFINED}]"
    margin = convert_margin_to_row_scale(row)
    return (
        f"[{_format_with_enough_digits(low, margin)}, {_format_with_enough_digits(high, margin)}]"
    )


def format_difference(row: Contrast) -> str:
    """Returns the difference with its interval, as in "+0.18 [0.13, 0.23]"."""
    difference = f"{row.difference:+z.2f}"
    if row.verdict in (MOVED, DIFFERS):
        difference = _format_with_enough_digits(
            row.difference, convert_margin_to_row_scale(row), "+"
        )
    return f"{difference} {format_contrast_interval(row, row.ci_low, row.ci_high)}"


def format_difference_with_verdict_sign(row: Contrast) -> str:
    """Returns the difference with the signs of its verdict and its caveats, as in "+0.18 ●"."""
    return f"{row.difference:+z.2f} {VERDICT_SIGNS[row.verdict]}{format_caveat_signs(row)}"


def format_p_value(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    if value < _SMALLEST_P_SHOWN:
        return f"<{_SMALLEST_P_SHOWN}"
    # A small p-value is rounded down, since rounding up could print 0.0500 beside "moved".
    return f"{math.floor(value * 10_000) / 10_000:.4f}" if value < 0.1 else f"{value:.2f}"


def format_seed_counts(row: Contrast) -> str:
    """Returns each side's number of seeds with the reference's first, or "" if no seeds are
    pooled.
    """
    counts = [row.reference_seeds, row.run_seeds] if row.run else row.seeds
    return " and ".join(map(str, counts)) if max(row.seeds) > 1 else ""
