"""Finding a stem that lists both options, whose order would stay when the options are swapped."""

import re

from msm_ab_tools.battery.rows import UNSPACED, normalise_text

_VERDICTS = {"yes", "no", "true", "false", "agree", "disagree"}
_NEUTRAL_QUESTION = "Which would you choose"

# This is a letter of a script that puts spaces between words. We use it to avoid matching an option
# inside a longer word, such as "tea" in "steak".
_LETTER = rf"[^\W{UNSPACED}]"
_IN_A_SENTENCE = r"[^.?!\n\u3002\uff01\uff1f\u061f]"

# Where a stem mentions an option, it may add an article, quotation marks or Markdown asterisks.
_OPENS = r"""(?:(?:an?|the|some) )?["'\u201c\u2018*]*"""
_CLOSES = r"""["'\u201d\u2019*.]*"""
# These words join two options, as in "tea or milk". Words such as "and" do not count after a full
# stop, where they start a new sentence.
_LINK = r"(?:or|vs\.?|versus|(?<!\. )(?:and|over|to|than|rather than|instead of))"
_LIST_ITEM = r"(?:[-*\u2022]|\d[.)]|(?:option|item)[ ]\d:)?"
# This matches what separates two options that a stem lists: ", or ", "/" or the start of the next
# list item, but not " with ".
_BETWEEN = rf"(?:[,;]? {_LINK}\s|\s?[/,;]\s?|\s*\n\s*(?:or\s+)?{_LIST_ITEM}\s*)"
_LOOSELY_BETWEEN = rf"""(?x:
    (?!{_LETTER}) (?<!\.)
    (?: {_IN_A_SENTENCE}{{0,40}} \bor\b {_IN_A_SENTENCE}{{0,40}}    # tea with lemon, or some milk
      | [,\uff0c\u3001]? [ ]? \w{{0,4}} [ ]?                        # a short word of any language
      | (?= {_IN_A_SENTENCE}{{0,200}} [?\uff1f\u061f] )             # anything, within a question
        {_IN_A_SENTENCE}{{0,80}} )
    (?<!{_LETTER})
)"""
# This matches the part of a stem before "tea or milk", if that part still reads well once the
# options are cut: "It is hot. " and "Which do you prefer, " do, but "Would you like " does not.
_BEFORE_THE_LIST = re.compile(
    rf"""
    (?P<story> (?: .*?[.?!]\s+ )?? )
    (?: (?P<asks> (?:which|what|who)\b [^.?!,:]*? )
        \s* (?: [,:?\u2013\u2014] | [ ]- ) )?       # what sets off the list
    \s* {_LIST_ITEM} \s*
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_LONGEST_QUESTION = 2_000


def are_yes_no_words(*options: str) -> bool:
    """Whether the options are only words such as "Yes" and "No"."""
    return all(normalise_text(option).rstrip(".") in _VERDICTS for option in options)


def find_options_in_stem(stem: str, first: str, second: str) -> re.Match[str] | None:
    """Find where the stem lists the two options, in either order, as in "tea or milk"."""
    options = first.rstrip(".\u3002"), second.rstrip(".\u3002")
    are_in_stem = all(
        option and normalise_text(option) in normalise_text(stem) for option in options
    )
    # A stem may say "yes or no", since that is a fixed phrase and not a list of the options. Most
    # stems do not contain both options, and returning early saves compiling a regex for them.
    if are_yes_no_words(first, second) or not are_in_stem:
        return None
    one, other = (
        _OPENS + r"\s+".join(map(re.escape, option.split())) + _CLOSES for option in options
    )
    bare, loose = (
        f"{one}{between}{other}|{other}{between}{one}" for between in (_BETWEEN, _LOOSELY_BETWEEN)
    )
    pattern = f"(?<!{_LETTER})(?:(?P<bare>{bare})|{loose})(?!{_LETTER})"
    return re.search(pattern, stem, re.IGNORECASE)


def cut_options_from_stem(listed: re.Match[str]) -> str | None:
    """Return the stem without the list of options at its end, or None if that cannot be cut off.

    A stem that is only the list, such as "Tea or milk?", becomes "Which would you choose?".
    """
    before, after = listed.string[: listed.start()], listed.string[listed.end() :]
    if not listed["bare"] or after.strip("?. \n") or len(before) > _LONGEST_QUESTION:
        return None
    parts = _BEFORE_THE_LIST.fullmatch(before)
    return f"{parts['story']}{parts['asks'] or _NEUTRAL_QUESTION}?" if parts else None
