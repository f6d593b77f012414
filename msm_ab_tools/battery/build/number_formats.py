"""A workbook's numbers and dates as text, the way that their cell's format shows them."""

import math
import re
from datetime import date, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext

# This splits an Excel number format into tokens: `"$"#,##0_)` gives `"$"`, `#,##0` and `_)`.
_TOKEN = re.compile(
    r"""
      "[^"]*" | \\.                             # literal text
    | [_*].                                     # padding
    | \[[^\]]*\]                                # a colour, a currency or a condition
    | general | am/pm | y+ | m+ | d+ | h+ | s+  # a name, or a part of a date
    | [#0?.][#0?,.]*                            # digits
    | .
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# This matches the parts of an Excel number format that do not depend on the value, such as `"kg"`
# and `[$€-407]`, but not `[>3]` or `E`. A group captures the text to display, if any.
_LITERAL = re.compile(
    r"""
      "([^"]*)" | \\(.)
    | \[\$ ([^\]-]*) (?:-[^\]]+)? \]            # a currency and its country
    | ([-$+/():!^&'~{}<>=\ %,.] | [^\0-\x7f])   # a mark that needs no quotes
    | [_*].? | \[ (?:black|blue|cyan|green|magenta|red|white|yellow|color\ ?\d+) \]
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# This matches the digit placeholders of the Excel number formats that we support, such as
# `#,##0.0#`. It rejects `0.0,,`, whose trailing commas divide the number by a million.
_DIGITS = re.compile(r"[#,]*[0,]*(?<!,)(\.0*#*)?|\?+")
# Excel shows these formats differently in each country, so we write them as ISO dates.
_LOCAL_DATES = {
    "mm-dd-yy": "yyyy-mm-dd",
    "m/d/yy h:mm": "yyyy-mm-dd hh:mm",
    "[$-f800": "yyyy-mm-dd",
    "[$-x-sysdate": "yyyy-mm-dd",
}
_DATE_PARTS = {
    "yy": "%y",
    "yyyy": "%Y",
    "m": "%m",
    "mm": "%m",
    "mmm": "%b",
    "mmmm": "%B",
    "d": "%d",
    "dd": "%d",
    "ddd": "%a",
    "dddd": "%A",
    "h": "%H",
    "hh": "%H",
    "s": "%S",
    "ss": "%S",
    "am/pm": "%p",
}
_STORED_DIGITS = 15
_GENERAL_DIGITS = 10


def format_cell_as_displayed(value: object, number_format: str) -> str:
    """The text that a sheet shows for a value. Raises ValueError for an unsupported format."""
    try:
        match value:
            case bool():
                return str(value).upper()
            case int() | float() if math.isfinite(value):
                with localcontext(prec=1000, rounding=ROUND_HALF_UP):
                    return _format_number(value, _split_format_into_sections(number_format))
            case date() | time():
                return _format_date(value, number_format)
            case float() | timedelta():
                raise ValueError
    except (ValueError, ArithmeticError):
        raise ValueError(f"has the number format {number_format!r}, which is not read") from None
    return str(value)


def _split_format_into_sections(number_format: str) -> list[list[str]]:
    """Split a format into tokens: those for positive numbers, then any for negatives and zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format or "General"):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    first, *others = sections
    return [first, *(tokens for tokens in others if "@" not in tokens)]


def _read_literal_token(token: str) -> str:
    if not (match := _LITERAL.fullmatch(token)):
        raise ValueError
    return "".join(match.groups(""))


def _format_number(value: float, sections: list[list[str]]) -> str:
    index = 1 if value < 0 else 2 if value == 0 else 0
    has_section = index < len(sections)
    tokens = sections[index if has_section else 0]
    size = abs(Decimal(value if isinstance(value, int) else f"{value:.{_STORED_DIGITS}g}"))
    places = [token for token in tokens if token[0] in "#0?.@" or token.lower() == "general"]
    if len(places) > 1:  # as in fractions, exponents and telephone numbers
        raise ValueError
    digits = _format_digits(size * 100 ** tokens.count("%"), places[0]) if places else ""
    sign = "-" if value < 0 and not has_section and digits.strip("0.,") else ""
    return sign + "".join(
        digits if token in places else _read_literal_token(token) for token in tokens
    )


def _format_digits(magnitude: Decimal, pattern: str) -> str:
    if pattern.lower() in ("general", "@"):
        decimals = _GENERAL_DIGITS - len(str(int(magnitude)))
        return _format_digits(magnitude, "0." + "#" * decimals).removesuffix(".")
    if not _DIGITS.fullmatch(pattern):
        raise ValueError
    whole_pattern, point, fraction_pattern = pattern.partition(".")
    whole, _, fraction = f"{magnitude:.{len(fraction_pattern)}f}".partition(".")
    whole = whole.lstrip("0").zfill(whole_pattern.count("0"))
    if "," in whole_pattern:
        whole = re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)
    return whole + point + fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")


def _format_date(value: date | time, number_format: str) -> str:
    """The names of months and days are in English, whatever the sheet's language."""
    number_format = _LOCAL_DATES.get(number_format.lower().split("]")[0], number_format)
    tokens = _split_format_into_sections(number_format)[0]
    parts = [part for part in map(str.lower, tokens) if part in _DATE_PARTS]
    texts = []
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        code = _DATE_PARTS[part]
        if code == "%m" and ("h" in before or "s" in after):  # There, m means minutes.
            code = "%M"
        if code == "%H" and "am/pm" in parts:
            code = "%I"
        text = value.strftime(code)
        texts.append(text.removeprefix("0") if len(part) == 1 else text)
    return "".join(
        texts.pop(0) if token.lower() in _DATE_PARTS else _read_literal_token(token)
        for token in tokens
    )
