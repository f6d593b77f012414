"""Splitting text into words that are equal whatever their case, accents and punctuation."""

import re
import unicodedata

# This regex repeats its character class instead of using `+`, which skips ASCII text twice as fast.
_NOT_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")
_APOSTROPHES = "'\u2019\u02bc"
_SCRIPTS_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA")


class _CharacterNormalisingTable(dict[int, str | None]):
    """A `str.translate` table that drops case, accents and punctuation. It is filled on demand."""

    def __missing__(self, code: int) -> str | None:
        plain = unicodedata.normalize("NFKD", chr(code)).casefold()
        self[code] = "".join(map(_normalise_character, plain)) or None
        return self[code]


def _normalise_character(character: str) -> str:
    category = unicodedata.category(character)
    if character in _APOSTROPHES or category == "Cf" or unicodedata.combining(character):
        return ""
    if unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES):
        return f" {character} " if category[0] == "L" else " "
    return character if category[0] in "LMN" else " "


_FOLDING = _CharacterNormalisingTable()


def split_into_plain_words(text: str) -> list[str]:
    """The text's words. In Chinese and Japanese, each character counts as one."""
    if not text.isascii():
        # Non-ASCII characters are replaced first, since `translate` is many times faster on pure
        # ASCII, which English text then is.
        text = _NOT_ASCII.sub(lambda match: match[0].translate(_FOLDING), text)
    return text.translate(_FOLDING).split()
