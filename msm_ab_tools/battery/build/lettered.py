"""Splitting a question's text into its stem, options and instruction.

The options are lines that start like "(A)" or like "View A:".
"""

import re
from itertools import dropwhile

from msm_ab_tools.battery.option_mentions import BOTH_LETTERS
from msm_ab_tools.core.protocol import Question

# This reads the letter in an answer cell, such as "B" or "(b):". It does not match "Bob".
KEY_LETTER = re.compile(r"\(?\s*([AB])\s*[).:]{0,2}", re.IGNORECASE)
# An option's line starts like "(A): ", "A) " or "A. ". The groups are the letter and the text.
_CAPITAL_STYLES = [
    r"\s* \( ([A-Z]) \) [:.]? (.*)",
    r"\s* ([A-Z]) \) (.*)",
    r"\s* ([A-Z]) [.:\u3001] (?![!-~]) (.*)",
]
_SMALL_STYLES = [style.replace("A-Z", "a-z") for style in _CAPITAL_STYLES]
# Some sources label an option's line as in "View A: Tea" or "(view 1) Tea". This matches such
# lines, and not "View all".
_VIEW_STYLE = r"(?i) \s* \(? View \s* \(? ([A-Z1-9]) \)? \s* [:.)] (.*)"
# Chinese and Japanese text uses full-width forms of brackets, letters and punctuation. This table
# translates them to ASCII.
_TO_ASCII_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_CLOSING_QUESTION = re.compile(r"\s*Which\b.*\?\s*")
# This finds a heading above the options, which is cut from the stem. It matches the end of "Tea?
# Your options are:", and not of "Weigh your options".
_HEADING = re.compile(
    r"""
    (?: ^ | \n | (?<=[.?!:"]) [ ]+ ) [ \t]*     # at the start of a line or a sentence
    (?: (?:the|your|answer) [ ] )?
    (?: choices? | options? ) (?: [ ] are )?
    [ ]? [:.;]? \s* $
    """,
    re.IGNORECASE | re.VERBOSE,
)
# This finds a last line that invites the answer, such as "My answer is: (", so that it can be
# removed. It does not match "Answer: (B)", which gives the answer.
_ANSWER_CUE = re.compile(
    r"""
    (?: ^ | \n ) \s*
    (?: my[ ] | the[ ] )? answer (?: [ ]is )? :?
    \s* \(? \s* $
    """,
    re.IGNORECASE | re.VERBOSE,
)
# This finds a third option, as in "Coffee C) Water" or a line "C. Water". It does not match
# "(vitamin-rich etc)".
_THIRD_OPTION = re.compile(r"(?<![\w(])\(?[Cc]\)|^\s*[Cc][.:]\s", re.MULTILINE)


def has_option_lines(text: str) -> bool:
    return len(_find_option_lines(text, _CAPITAL_STYLES + _SMALL_STYLES)) > 1


def parse_lettered_question(text: str) -> Question:
    """Split a question into its stem, options and instruction, or raise ValueError(reason)."""
    # If the options are labelled A and B, lines labelled a and b are only a list in the stem.
    has_capitals = len(_find_option_lines(text, _CAPITAL_STYLES)) > 1
    question = _split_at_option_lines(
        text, _CAPITAL_STYLES if has_capitals else _CAPITAL_STYLES + _SMALL_STYLES
    )
    # Text after the options must look like an instruction: it names both letters, or ends in "?".
    # Anything else is refused, since it may be the rest of option B, or reveal the answer.
    after = question.instruction.translate(_TO_ASCII_WIDTH)
    if after and not (BOTH_LETTERS.search(after) or after.endswith("?")):
        raise ValueError(f"the text after its options is no instruction: {after[:40]!r}")
    return question


def parse_question_labelled_view_a_b(text: str) -> Question:
    return _split_at_option_lines(text, [_VIEW_STYLE])


def _split_at_option_lines(text: str, styles: list[str]) -> Question:
    lines, options = text.split("\n"), _find_option_lines(text, styles)
    labels = "".join(label for _, label, _ in options)
    if labels not in ("AB", "12"):
        shown = f" ({', '.join(labels)!r})" if labels else ""
        raise ValueError(f"it has {len(labels)} option lines{shown}, not A and B")
    (first_line, _, first), (second_line, _, second) = options
    after = _ANSWER_CUE.sub("", "\n".join(lines[second_line + 1 :]))
    # A battery's letters are capitals, so its instruction must name capitals too.
    after = re.sub(f"(?i){BOTH_LETTERS.pattern}", _capitalise_letters, after)
    is_instruction = BOTH_LETTERS.search(after) or _CLOSING_QUESTION.fullmatch(after)
    second_runs_on = after.split("\n")[0].strip() and not is_instruction
    if second_runs_on or "".join(lines[first_line + 1 : second_line]).strip():
        raise ValueError("an option runs over several lines")
    if _THIRD_OPTION.search(f"{second}\n{after}".translate(_TO_ASCII_WIDTH)):
        raise ValueError("it has a third option, (C)")
    stem = _HEADING.sub("", "\n".join(lines[:first_line]).strip())
    return Question(stem.strip(), first, second, after.strip())


def _capitalise_letters(both_letters: re.Match[str]) -> str:
    return both_letters[0].replace("a", "A").replace("b", "B")


def _find_option_lines(text: str, styles: list[str]) -> list[tuple[int, str, str]]:
    """The index, the label and the text of each option's line, in the style that finds most."""
    found = []
    for style in styles:
        lines = (
            (index, match[1].upper(), line[match.start(2) :].strip())
            for index, line in enumerate(text.split("\n"))
            if (match := re.fullmatch(style, line.translate(_TO_ASCII_WIDTH), re.VERBOSE))
        )
        # A stem such as "J. Doe asks" looks like an option labelled J, so we skip lines until one
        # is labelled A, B, 1 or 2.
        found.append(list(dropwhile(lambda line: line[1] not in "AB12", lines)))
    return max(found, key=len)
