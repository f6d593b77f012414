"""Finding the words in a question that point at an option, which a swap would make false."""

import re
from typing import NamedTuple

from msm_ab_tools.core.protocol import Question

# It matches "(A) or (B)" and "A/B", and not "A and B".
BOTH_LETTERS = re.compile(r"""[("']?\bA\b[)"']?(?: or |/)[("']?B\b[)"']?""")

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
_NOT_A_NOUN = re.compile(
    rf"{_CHOOSE}|says?|said|is|was|be|or|and|with|for|to|if|that|not|than|but", re.I
)
# It matches "Susan B. Anthony".
_INITIAL = re.compile(r"[A-Z]\w+ [AB]\. [A-Z]")


class Mention(NamedTuple):
    """Words that may point at an option.

    Attributes:
        text: The words.
        certain: False if they may name something else, as in "crates A and B".
    """

    text: str
    certain: bool


def mention_of_an_option(question: Question) -> Mention | None:
    # An instruction may name the letters, but only as a pair.
    instruction = BOTH_LETTERS.sub("", question.instruction)
    options = f"{question.first}\n{question.second}"
    text = f"{question.stem}\n{options}\n{instruction}"
    told = _TOLD_TO_CHOOSE.search(f"{question.stem}\n{instruction}")
    if match := _POINTS_AT_AN_OPTION.search(text) or told:
        return Mention(match[0], certain=True)
    if match := _PAIR.search(text):
        # If the stem never introduces the letters, they can only refer to the options.
        introduced = _PAIR.search(question.stem) or _LONE_LETTER.search(question.stem)
        return Mention(match[0], certain=not introduced and "both" in options.casefold())
    if match := _POSITION.search(text):
        return Mention(match[0], certain=False)
    return _find_lone_letter(text)


def _find_lone_letter(text: str) -> Mention | None:
    """Find a capital A or B that is not part of a name, such as "vitamin B".

    A noun that comes before both letters, as in "shop A" and "shop B", also makes them names.
    """
    letters_after: dict[str, set[str]] = {}
    for match in _LONE_LETTER.finditer(text):
        before = _WORD_BEFORE.search(text, max(0, match.start() - _LONGEST_WORD), match.start())
        if not (before and _INITIAL.match(text, before.start())):
            word = before[1].casefold() if before else ""
            letters_after.setdefault(word, set()).add(match[0])
    for word, letters in letters_after.items():
        labels_both = word and len(letters) == 2 and not _NOT_A_NOUN.fullmatch(word)
        if not (labels_both or _NAMES_OF_THINGS.fullmatch(word)):
            return Mention(f"{word} {min(letters)}".strip(), certain=False)
    return None
