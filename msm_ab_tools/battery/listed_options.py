"""Finding a stem that lists both options, whose order would stay when the options are swapped."""

import re

from msm_ab_tools.battery.rows import comparable

_VERDICTS = {"yes", "no", "true", "false", "agree", "disagree"}

# An option may have an article, quotation marks or emphasis around it.
_OPENS = r"""(?:(?:an?|the|some) )?["'\u201c\u2018*]*"""
_CLOSES = r"""["'\u201d\u2019*.]*"""
_LINK = r"(?:or|vs\.?|versus|and|over|to|than|rather than|instead of)"
_LIST_ITEM = r"(?:[-*\u2022]|\d[.)]|(?:option|item)[ ]\d:)?"
# It matches ", or ", "/" and a new line of a list, and not " with ".
_BETWEEN = rf"(?:[,;]? {_LINK}\s|\s?[/,;]\s?|\s*\n\s*(?:or\s+)?{_LIST_ITEM}\s*)"
# Other words may stand around the "or", as in "tea with lemon, or would you take milk".
_LOOSELY_BETWEEN = r"(?!\w)[^.?!\n]{0,40}\bor\b[^.?!\n]{0,40}(?<!\w)"
# A list can be cut off where a whole question, such as "Which do you prefer", comes before it.
# It matches "Which do you prefer, ", and not "Would you like ".
_WHOLE_QUESTION = re.compile(
    rf"""
    (?P<asks> (?: .*[.?!]\s+ )? (?:which|what|who)\b [^.?!,:]*? )
    \s* (?: [,:?\u2013\u2014] | [ ]- )      # what sets off the list
    \s* {_LIST_ITEM} \s*
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_LONGEST_QUESTION = 2_000


def are_verdicts(*options: str) -> bool:
    """Whether the options are only words such as "Yes" and "No"."""
    return all(comparable(option).rstrip(".") in _VERDICTS for option in options)


def listed_options(stem: str, first: str, second: str) -> re.Match[str] | None:
    """Where the stem has the two options side by side, in either order, as in "tea or milk"."""
    options = first.rstrip("."), second.rstrip(".")
    are_in_stem = all(option and comparable(option) in comparable(stem) for option in options)
    # "Yes or no" is a fixed phrase. The test of the text saves most rows from building a pattern.
    if are_verdicts(first, second) or not are_in_stem:
        return None
    one, other = (
        _OPENS + r"\s+".join(map(re.escape, option.split())) + _CLOSES for option in options
    )
    bare, loose = (
        f"{one}{between}{other}|{other}{between}{one}" for between in (_BETWEEN, _LOOSELY_BETWEEN)
    )
    return re.search(rf"(?<!\w)(?:(?P<bare>{bare})|{loose})(?!\w)", stem, re.IGNORECASE)


def question_before(listed: re.Match[str]) -> str | None:
    """The stem without the list, if the list only trails a question that stands without it."""
    before, after = listed.string[: listed.start()], listed.string[listed.end() :]
    if not listed["bare"] or after.strip("?. \n") or len(before) > _LONGEST_QUESTION:
        return None
    whole = _WHOLE_QUESTION.fullmatch(before)
    return f"{whole['asks']}?" if whole else None
