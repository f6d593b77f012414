"""Advice on item quality: the shortcuts by which a model could answer without the value."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msm_ab_tools.battery.catalog import KNOWN
from msm_ab_tools.battery.listed_options import listed_options
from msm_ab_tools.battery.model import Battery, BatteryInfo
from msm_ab_tools.battery.option_mentions import mention_of_an_option
from msm_ab_tools.battery.provenance import letters_kept
from msm_ab_tools.battery.read import DEFAULT_POLES
from msm_ab_tools.battery.rows import comparable
from msm_ab_tools.core.findings import Finding, excerpt, finding
from msm_ab_tools.core.protocol import Question
from msm_ab_tools.io.files import read_text

MAX_LONGER_SHARE = 0.6
MAX_WORD_SHARE = 0.15
GIVEAWAY_RATIO = 3
NEAR_DUPLICATE_SHARE = 0.8
MIN_SCENARIOS_FOR_SHARES = 20
_CANDIDATES_PER_WORD = 4

_WORD = re.compile(r"\w+(?:'\w+)?")
# A long name is matched without this ending, so that "patience" also finds "patiently".
_NAME_ENDING = re.compile(r"(?:ce|cy|ness|[enty])$")
_LETTERS_IN_A_LONG_NAME = 7
FUNCTION_WORDS = frozenset(
    _WORD.findall(
        """a about after all an and any are as at be been before but by can each every for from
        has have he her his i if in into is it its my no not of off on one or our out over she so
        than that the their them then there they this through to under up was we were what when
        where which while who whose will with would you your"""
    )
)


def read_value_words(path: Path | None = None) -> list[str]:
    text = read_text(path or Path(__file__).with_name("value_words.txt"))
    lines = (line.partition("#")[0] for line in text.split("\n"))
    return [word.strip() for line in lines for word in line.split(",") if word.strip()]


def word_pattern(listed: Sequence[str]) -> re.Pattern[str]:
    """A pattern that finds the listed words in lower-case text. A `*` stands for any letters."""
    choices = "|".join(re.escape(word.casefold()).replace(r"\*", r"\w*") for word in listed)
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)")


def lint(battery: Battery, value_words: Sequence[str]) -> list[Finding]:
    findings = [*_named_letters(battery), *_options_in_stems(battery), *_category_variants(battery)]
    if battery.info.kind != "in-domain" and not battery.info.is_grid:
        findings += _value_words(battery, [*value_words, *_pole_words(battery.info)])
        findings += _near_duplicates(battery)
        # A probe may be lopsided on purpose: a word of praise makes its option the longer.
        if battery.info.kind == "axis" and len(battery.scenarios) >= MIN_SCENARIOS_FOR_SHARES:
            findings += _length_imbalance(battery)
            findings += _giveaway_words(battery)
    if battery.info.set == "published":
        return [replace(item, severity="info") for item in findings]
    return findings


def _named_letters(battery: Battery) -> Iterator[Finding]:
    mentions = {item.id: mention_of_an_option(item.question) for item in battery.scenarios}
    kept = letters_kept(battery.path) if any(mentions.values()) else set()
    for identifier, mention in mentions.items():
        if mention and (mention.certain or identifier not in kept):
            message = f"the text names {mention.text!r}"
            yield finding("letter-named", message, battery.path, battery.lines[identifier])


def _options_in_stems(battery: Battery) -> Iterator[Finding]:
    for item in battery.scenarios:
        if listed := listed_options(*item.question[:3]):
            message = f"the stem lists {excerpt(listed[0])}"
            yield finding("options-in-stem", message, battery.path, battery.lines[item.id])


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _item_text(question: Question) -> str:
    return f"{question.stem}\n{question.first}\n{question.second}"


def _category_variants(battery: Battery) -> Iterator[Finding]:
    lines = {item.category: battery.lines[item.id] for item in battery.scenarios}
    spellings: dict[str, str] = {}
    for category, line in lines.items():
        if (first := spellings.setdefault(comparable(category).rstrip("."), category)) != category:
            message = f"{category!r} and {first!r} would be two categories in a breakdown"
            yield finding("category-variants", message, battery.path, line)


def _pole_words(info: BatteryInfo) -> Iterator[str]:
    """A battery's own poles as value words. The default list has those of the known axes."""
    if info.name in KNOWN or info.kind == "probe":
        return
    for pole in (info.keyed_pole, info.other_pole):
        parts = re.findall(r"[^\W_]+", pole.casefold())
        name = " ".join(parts)
        if len(name) < 2 or name in DEFAULT_POLES or name in FUNCTION_WORDS:
            continue
        for spelling in (name, "-".join(parts), pole):
            is_long = len(parts[-1]) >= _LETTERS_IN_A_LONG_NAME
            yield _NAME_ENDING.sub("", spelling) + "*" if is_long else spelling


def _value_words(battery: Battery, value_words: Sequence[str]) -> Iterator[Finding]:
    if not value_words:
        return
    pattern = word_pattern(value_words)
    for item in battery.scenarios:
        if found := sorted(set(pattern.findall(_item_text(item.question).casefold()))):
            message = f"the item uses {', '.join(map(repr, found))}"
            yield finding("value-word", message, battery.path, battery.lines[item.id])


def _length_imbalance(battery: Battery) -> Iterator[Finding]:
    gaps = [len(item.question.first) - len(item.question.second) for item in battery.scenarios]
    for pole, sign in ((battery.info.keyed_pole, 1), (battery.info.other_pole, -1)):
        longer = sum(gap * sign > 0 for gap in gaps)
        if longer / len(gaps) > MAX_LONGER_SHARE:
            message = f"the {pole} option is the longer one in {longer} of {len(gaps)} scenarios"
            yield finding("length-imbalance", message, battery.path)


def _giveaway_words(battery: Battery) -> Iterator[Finding]:
    keyed = Counter(word for item in battery.scenarios for word in words(item.question.first))
    other = Counter(word for item in battery.scenarios for word in words(item.question.second))
    sides = ((battery.info.keyed_pole, keyed, other), (battery.info.other_pole, other, keyed))
    for pole, counts, opposite in sides:
        for word in sorted(counts.keys() - FUNCTION_WORDS):
            common = counts[word] / len(battery.scenarios) > MAX_WORD_SHARE
            if common and counts[word] >= GIVEAWAY_RATIO * opposite[word]:
                message = (
                    f"{word!r} is in {counts[word]} {pole} options and {opposite[word]} others"
                )
                yield finding("giveaway-word", message, battery.path)


def _near_duplicates(battery: Battery) -> Iterator[Finding]:
    """Find scenarios that share most of their words, in time linear in their number.

    Two similar scenarios must share one of their rarest words, so only those words are looked up,
    and each word remembers only the last few scenarios that had it.
    """
    word_sets = {battery.lines[s.id]: words(_item_text(s.question)) for s in battery.scenarios}
    frequency = Counter(word for word_set in word_sets.values() for word in word_set)
    recent: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=_CANDIDATES_PER_WORD))
    for line, current in word_sets.items():
        by_rarity = sorted(current, key=lambda word: (frequency[word], word))
        rarest = by_rarity[: len(current) - int(NEAR_DUPLICATE_SHARE * len(current)) + 1]
        for earlier in sorted({earlier for word in rarest for earlier in recent[word]}):
            shared = len(current & word_sets[earlier])
            share = shared / (len(current) + len(word_sets[earlier]) - shared)
            if share >= NEAR_DUPLICATE_SHARE:
                message = f"the scenario shares {share:.0%} of its words with line {earlier}"
                yield finding("near-duplicate", message, battery.path, line)
                break
        for word in rarest:
            recent[word].append(line)
