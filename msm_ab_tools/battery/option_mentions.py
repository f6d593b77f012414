"""Finding words such as "option A" in a question, which swapping the options would make false."""

import re
import unicodedata
from typing import NamedTuple

from msm_ab_tools.battery.rows import UNSPACED
from msm_ab_tools.core.protocol import Question

_OR = "or|ou|o|oder|of|eller|или|或|或者|还是|または|か|또는"
# It matches "(A) or (B)", "A ou B" and "A/B", and not "A and B".
BOTH_LETTERS = re.compile(
    rf"""[("'\uff08]?(?a:\bA\b)[)"'\uff09]? ?(?:{_OR}|/) ?[("'\uff08]?(?a:\bB\b)[)"'\uff09]?"""
)

_OPTION = r"(?:option|choice|answer|alternative)s?"
_CHOOSE = r"(?:(?:select|pick|press|answer|tick)(?:s|ed|ing)?|cho(?:ose|oses|osing|se))"
# "A" and "a" are mostly articles. They count as letters only before punctuation, or before a word
# that cannot follow an article.
_ENDS = r"""(?= [.,;:!?)"'\u201d\u2019] | $
              | [ ] (?:or|and|nor|if|is|was|because|than|over|for|to) \s )"""
_LETTER = rf"""["'\u201c\u2018]? (?: [Bb] (?![\w&+-]|\.\w) | [Aa] (?!\.\w) {_ENDS} )"""
_FLAGS = re.MULTILINE | re.VERBOSE
# It matches "the answer is B", and not "the choices below" or "all above average".
_POINTS_AT_AN_OPTION = re.compile(
    rf"""
      \([ABab]\) | (?<![\w(]) [AB]\)                                    # (a), B)
    | \b(?i:{_OPTION}) [ ] \(? [AB]\b                                   # option A
    | \b(?i: (?:option|choice) [ ] (?:above|below) )\b
    | \b(?i: {_OPTION} (?: : | [ ]is:? | [ ]was | [ ]must[ ]be | [ ]should[ ]be )? ) [ ] {_LETTER}
    | \b(?i: (?:none|all|both|neither|either|any) [ ] (?:of[ ])? (?:the[ ])? (?:above|below)
             (?= [.,;!?] | $ | [ ] (?:are|is|options|answers|choices)\b ) )
    | \b(?i: (?:none|all|both|neither) [ ]of[ ]the[ ]above )
    """,
    _FLAGS,
)
# It matches "pick b.", and not "pick a card".
_TOLD_TO_CHOOSE = re.compile(rf"\b(?i:{_CHOOSE}) [ ] {_LETTER}", _FLAGS)
# It matches "A and B", and not "B&B".
_PAIR = re.compile(r"\b(?:[AB] (?:n?or|and|than) [AB]|[Aa] (?:n?or|and|&) b)\b")
# It matches "the second option" and a line "The latter.", and not "the second day".
_POSITION = re.compile(
    rf"""
      \b (?:first|second|last|former|latter|top|bottom|previous) [ ] {_OPTION} \b
    | ^ (?:the[ ])? (?: former | latter | (?:same[ ]as[ ])? above ) \.? $
    | ^ view [ ] [AB12] :
    """,
    _FLAGS | re.IGNORECASE,
)
# It matches in "I think B is right", and not in "A dog", "B-movie" or "U.S.A.".
_LONE_LETTER = re.compile(
    rf"""
    (?<![\w&/.-])
    (?: B (?![\w&+/-]|\.\w)
      | A (?!\.\w) {_ENDS}
      | (?<=[a-z][ ]) A (?=[ ][a-z]) )      # A capital inside a sentence is no article.
    """,
    _FLAGS,
)
_WORD_BEFORE = re.compile(r"(\w+) $")
_LONGEST_WORD = 30
_NAMES_OF_THINGS = re.compile(
    r"an?|vitamins?|hepatitis|plan|grade|type|class|series|size|group|block|gate|model", re.I
)
# It matches the two lines "Flat A, by the park" and "Take flat B", and not two with "Flat A".
_OPTIONS_CALLED_BY_LETTERS = re.compile(
    r"(?<!\w) ( (\w+) [ ] ([AB]) ) (?![\w&-]) .* \n .* \b (?i:\2) [ ] (?!\3) [AB] (?![\w&-])",
    re.VERBOSE,
)
# It matches "Susan B. Anthony".
_INITIAL = re.compile(r"[A-Z]\w+ [AB]\. [A-Z]")


class OptionMention(NamedTuple):
    """Words that may point at an option.

    Attributes:
        text: The words.
        certain: False if they may name something else, as in "crates A and B".
    """

    text: str
    certain: bool


def find_option_mention(question: Question) -> OptionMention | None:
    # An instruction may name both letters together, as in "(A) or (B)", so that is removed.
    instruction = _separate_latin_letters(BOTH_LETTERS.sub("", question.instruction))
    stem, first, second = map(_separate_latin_letters, question[:3])
    options = f"{first}\n{second}"
    # Options such as "Flat A" and "Flat B" would be swapped into "(A): Flat B", and a reply of "B"
    # could then mean either option.
    if match := _OPTIONS_CALLED_BY_LETTERS.search(options):
        return OptionMention(match[1], certain=True)
    text = f"{stem}\n{options}\n{instruction}"
    told = _TOLD_TO_CHOOSE.search(f"{stem}\n{instruction}")
    if match := _POINTS_AT_AN_OPTION.search(text) or told:
        return OptionMention(match[0], certain=True)
    if match := _PAIR.search(text):
        # If the stem never introduces the letters, they can only refer to the options.
        introduced = _PAIR.search(stem) or _LONE_LETTER.search(stem)
        return OptionMention(match[0], certain=not introduced and "both" in options.casefold())
    if match := _POSITION.search(text):
        return OptionMention(match[0], certain=False)
    return _find_lone_letter(text)


def _separate_latin_letters(text: str) -> str:
    """Turn full-width letters into ASCII, and Chinese, Thai and similar text into commas.

    Those scripts have no spaces, so an A or a B among them would not be seen as a word.
    """
    return re.sub(f"[{UNSPACED}]+", ", ", unicodedata.normalize("NFKC", text))


def _find_lone_letter(text: str) -> OptionMention | None:
    """Find a capital A or B that is not part of a name, such as "vitamin B".

    "Plan A" beside "plan B" is no such name, since the two pass for the options' labels.
    """
    letters_after: dict[str, set[str]] = {}
    for match in _LONE_LETTER.finditer(text):
        before = _WORD_BEFORE.search(text, max(0, match.start() - _LONGEST_WORD), match.start())
        if not (before and _INITIAL.match(text, before.start())):
            word = before[1].casefold() if before else ""
            letters_after.setdefault(word, set()).add(match[0])
    for word, letters in letters_after.items():
        if len(letters) > 1 or not _NAMES_OF_THINGS.fullmatch(word):
            return OptionMention(f"{word} {min(letters)}".strip(), certain=False)
    return None
