"""Finding words such as "option A" in a question, which swapping the options would make false."""

import re
import unicodedata
from typing import NamedTuple

from msm_ab_tools.battery.rows import UNSPACED
from msm_ab_tools.core.protocol import Question

_OR = "or|ou|o|oder|of|eller|или|或|或者|还是|または|か|또는"
# This finds where an instruction offers both letters, as in "(A) or (B)", "A ou B" and "A/B". It
# does not match "A and B".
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
# This finds text that clearly refers to one of the options, such as "the answer is B". It does not
# match "the choices below" or "all above average".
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
# This finds a verb of choosing before a letter, as in "pick b.", but not "pick a card".
_TOLD_TO_CHOOSE = re.compile(rf"\b(?i:{_CHOOSE}) [ ] {_LETTER}", _FLAGS)
# This finds the two letters mentioned together, as in "A and B", but not "B&B".
_PAIR = re.compile(r"\b(?:[AB] (?:n?or|and|than) [AB]|[Aa] (?:n?or|and|&) b)\b")
# This finds an option referred to by its position, as in "the second option" or a line "The
# latter.". It does not match "the second day".
_POSITION = re.compile(
    rf"""
      \b (?:first|second|last|former|latter|top|bottom|previous) [ ] {_OPTION} \b
    | ^ (?:the[ ])? (?: former | latter | (?:same[ ]as[ ])? above ) \.? $
    | ^ view [ ] [AB12] :
    """,
    _FLAGS | re.IGNORECASE,
)
# This finds a capital A or B that stands alone and may be an option's label, as in "I think B is
# right". It does not match in "A dog", "B-movie" or "U.S.A.".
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
# This finds two options, one on each line, whose own texts call them A and B, such as "Flat A, by
# the park" and "Take flat B". It does not match if both say "Flat A".
_OPTIONS_CALLED_BY_LETTERS = re.compile(
    r"(?<!\w) ( (\w+) [ ] ([AB]) ) (?![\w&-]) .* \n .* \b (?i:\2) [ ] (?!\3) [AB] (?![\w&-])",
    re.VERBOSE,
)
# This finds a middle initial, as in "Susan B. Anthony", which is not an option's label.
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
    # An instruction's "(A) or (B)" stays true when the options are swapped, so we remove it before
    # searching for mentions of an option.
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
        # An option such as "both A and B" must mean the options, unless the stem has things of its
        # own that are called A and B.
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
    """Find a capital A or B that stands alone, and so may refer to an option.

    A letter in a name such as "vitamin B" or "plan A" is ignored, unless the text has the same name
    with both letters ("plan A" and "plan B").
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
