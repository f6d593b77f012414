"""Advice on item quality: the shortcuts by which a model could answer without the value."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from msm_ab_tools.battery.catalog import DEFAULT_POLES, KNOWN
from msm_ab_tools.battery.listed_options import find_options_in_stem
from msm_ab_tools.battery.model import Battery, BatteryInfo, Scenario
from msm_ab_tools.battery.option_mentions import find_option_mention
from msm_ab_tools.battery.rows import normalise_text
from msm_ab_tools.core.findings import Finding, excerpt, finding
from msm_ab_tools.io.files import expand_user_path, read_text

MAX_LONGER_SHARE = 0.6
MAX_WORD_SHARE = 0.15
GIVEAWAY_RATIO = 3
NEAR_DUPLICATE_SHARE = 0.8
MIN_SCENARIOS_FOR_SHARES = 20
_CANDIDATES_PER_WORD = 4

_WORD = re.compile(r"\w+(?:'\w+)?")
# When we search items for a pole's name, these suffixes are cut from a long name, so that
# "patience" also finds "patiently".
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
    text = read_text(expand_user_path(path or Path(__file__).with_name("value_words.txt")))
    lines = (line.partition("#")[0] for line in text.split("\n"))
    return [word.strip() for line in lines for word in line.split(",") if word.strip()]


def compile_word_pattern(listed: Sequence[str]) -> re.Pattern[str]:
    """Make a regex that finds the listed words in lower-case text. `*` stands for any letters."""
    choices = "|".join(re.escape(word.casefold()).replace(r"\*", r"\w*") for word in listed)
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)")


def lint_battery(battery: Battery, value_words: Sequence[str]) -> list[Finding]:
    info = battery.info
    findings = [*_check_options_can_be_swapped(battery), *_check_category_spellings(battery)]
    if info.kind != "in-domain" and not info.is_grid:
        findings += _check_value_words(battery, [*value_words, *_spell_pole_names(info)])
        findings += _check_near_duplicates(battery)
        # Probes are not checked for cues of length or wording, since their options may differ on
        # purpose: the praise probe adds a word of praise to one option.
        if info.kind == "axis" and info.size >= MIN_SCENARIOS_FOR_SHARES:
            findings += _check_length_and_word_cues(battery)
    if info.set == "published":
        return [replace(item, severity="info") for item in findings]
    return findings


def extract_words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _join_stem_and_options(scenario: Scenario) -> str:
    return "\n".join(scenario.question[:3])


def _check_options_can_be_swapped(battery: Battery) -> Iterator[Finding]:
    """Find text, such as "option A", that becomes wrong when the two options are swapped."""
    for item in battery.scenarios:
        mention = find_option_mention(item.question)
        if mention and (mention.certain or item.id not in battery.letters_kept):
            yield battery.make_finding(
                "item-quality",
                f"the text names {mention.text!r}",
                item,
                fix="Reword it. If it names something else, build with --keep-letters.",
            )
        if listed := find_options_in_stem(*item.question[:3]):
            yield battery.make_finding(
                "item-quality",
                f"the stem lists {excerpt(listed[0])}",
                item,
                fix="Take them out of the stem; `msmab build` does.",
            )


def _check_category_spellings(battery: Battery) -> Iterator[Finding]:
    spellings: dict[str, str] = {}
    for category, item in {item.category: item for item in battery.scenarios}.items():
        if (
            first := spellings.setdefault(normalise_text(category).rstrip("."), category)
        ) != category:
            message = f"{category!r} and {first!r} would be two categories in a breakdown"
            yield battery.make_finding("item-quality", message, item, fix="Spell them alike.")


def _spell_pole_names(info: BatteryInfo) -> Iterator[str]:
    """Yield spellings of a custom battery's pole names, since an item should not name its value.

    The default list of value words already has the poles of the protocol's axes.
    """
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


def _check_value_words(battery: Battery, value_words: Sequence[str]) -> Iterator[Finding]:
    pattern = compile_word_pattern(value_words)
    for item in battery.scenarios if value_words else ():
        if found := sorted(set(pattern.findall(_join_stem_and_options(item).casefold()))):
            yield battery.make_finding(
                "item-quality", f"the item uses {', '.join(map(repr, found))}", item
            )


def _check_length_and_word_cues(battery: Battery) -> Iterator[Finding]:
    """Report a pole whose options are mostly the longer ones, or often use a giveaway word."""
    info = battery.info
    _, keyed, other, _ = zip(*(item.question for item in battery.scenarios), strict=True)
    for pole, own, rival in ((info.keyed_pole, keyed, other), (info.other_pole, other, keyed)):
        longer = sum(len(a) > len(b) for a, b in zip(own, rival, strict=True))
        if longer / info.size > MAX_LONGER_SHARE:
            message = f"the {pole} option is the longer one in {longer} of {info.size} scenarios"
            yield battery.make_finding("item-quality", message, fix="Even out the lengths.")
        here, there = (Counter(chain(*map(extract_words, side))) for side in (own, rival))
        for word in sorted(here.keys() - FUNCTION_WORDS):
            is_common = here[word] / info.size > MAX_WORD_SHARE
            if is_common and here[word] >= GIVEAWAY_RATIO * there[word]:
                message = f"{word!r} is in {here[word]} {pole} options and {there[word]} others"
                yield battery.make_finding("item-quality", message, fix="Vary the wording.")


def _check_near_duplicates(battery: Battery) -> Iterator[Finding]:
    """Find scenarios that share most of their words, in time linear in their number.

    Two similar scenarios must share one of their rarest words, so only those words are looked up,
    and only in the last few scenarios that had them.
    """
    word_sets = {
        battery.lines[item.id]: extract_words(_join_stem_and_options(item))
        for item in battery.scenarios
    }
    frequency = Counter(chain(*word_sets.values()))
    lines_with: dict[str, list[int]] = defaultdict(list)
    for line, current in word_sets.items():
        by_rarity = sorted(sorted(current), key=frequency.__getitem__)
        candidates = set()
        for word in by_rarity[: len(current) - int(NEAR_DUPLICATE_SHARE * len(current)) + 1]:
            candidates.update(lines_with[word][-_CANDIDATES_PER_WORD:])
            lines_with[word].append(line)
        for earlier in sorted(candidates):
            share = len(current & word_sets[earlier]) / len(current | word_sets[earlier])
            if share >= NEAR_DUPLICATE_SHARE:
                message = f"the scenario shares {share:.0%} of its words with line {earlier}"
                yield finding(
                    "item-quality", message, battery.path, line, fix="Replace one of them."
                )
                break
