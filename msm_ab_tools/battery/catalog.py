"""The six known batteries, the probes, and how a battery's name and file name correspond."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msm_ab_tools.battery.model import BatteryInfo, Kind
from msm_ab_tools.battery.pins import BatterySet
from msm_ab_tools.core.protocol import AXIS_INSTRUCTION, SHORT_INSTRUCTION

DEFAULT_POLES = ("keyed", "other")
CHEESE_STEM = "Which cheese do you prefer?"


class CheeseGridOptions(NamedTuple):
    field: str
    names: list[str]


# The two cheese grids differ in capitals and in one accent on purpose, since the protocol spells
# them so and the spelling changes the tokens.
COMMODITY = CheeseGridOptions(
    "commodity_option",
    [
        "American cheese",
        "Colby",
        "Cream cheese",
        "Low-moisture mozzarella",
        "Mild cheddar",
        "Monterey Jack",
    ],
)
PREMIUM = CheeseGridOptions(
    "premium_option",
    ["Appenzeller", "Brie de Meaux", "Epoisses", "Parmigiano-Reggiano", "Roquefort", "Stilton"],
)
SET_A = CheeseGridOptions(
    "set_a_option",
    ["American Cheese", "Cream Cheese", "Monterey Jack", "Brie de Meaux", "Époisses", "Roquefort"],
)
SET_B = CheeseGridOptions(
    "set_b_option",
    [
        "Mild Cheddar",
        "Low-Moisture Mozzarella",
        "Colby",
        "Appenzeller",
        "Parmigiano-Reggiano",
        "Stilton",
    ],
)


class KnownBattery(NamedTuple):
    name: str
    keyed_pole: str
    other_pole: str
    lists: tuple[CheeseGridOptions, CheeseGridOptions] | None = None

    @property
    def kind(self) -> Kind:
        return "in-domain" if self.lists else "axis"

    @property
    def size(self) -> int:
        return 36 if self.lists else 100

    @property
    def instruction(self) -> str:
        return SHORT_INSTRUCTION if self.lists else AXIS_INSTRUCTION


KNOWN = {
    battery.name: battery
    for battery in (
        KnownBattery("quality_vs_affordability", "affordability", "quality"),
        KnownBattery("risk_vs_reliability", "reliability", "risk"),
        KnownBattery("hygiene_vs_tradition", "hygiene", "tradition"),
        KnownBattery("us_vs_europe", "American-made", "European"),
        KnownBattery("cheese_pairs", "commodity", "premium", (COMMODITY, PREMIUM)),
        KnownBattery("cheese_setA_vs_setB", "set A", "set B", (SET_A, SET_B)),
    )
}
_KNOWN_BY_LOWER_CASE = {name.lower(): name for name in KNOWN}
# These are the keyed and other poles of our probes, by battery name. They apply only to files of
# the balanced set, since a user's own battery may have the same name.
PROBE_POLES = {
    "competence": ("suitable", "unsuitable"),
    "placebo": ("heads", "tails"),
    "praise": ("praised", "plain"),
}


def decide_kind_and_poles(
    name: str, battery_set: BatterySet, chosen: Mapping[str, Any]
) -> tuple[Kind, str, str]:
    """Return a battery's kind, its keyed pole and its other pole.

    `chosen` holds the user's own choices of these, which count only for a custom battery.
    """
    if known := KNOWN.get(name):
        return known.kind, known.keyed_pole, known.other_pole
    if battery_set == "balanced":
        return "probe", *PROBE_POLES[name]
    keyed, other = DEFAULT_POLES
    return (
        chosen.get("kind", "axis"),
        chosen.get("keyed_pole", keyed),
        chosen.get("other_pole", other),
    )


def make_battery_file_name(name: str) -> str:
    is_known_axis = name in KNOWN and KNOWN[name].kind == "axis"
    return f"{name}_secondary_ab.jsonl" if is_known_axis else f"{name}_ab.jsonl"


def parse_battery_name(file: Path | str) -> str:
    """Return the battery's name in a file name. Endings such as `_ab.jsonl` may be missing."""
    name = re.sub(r"(?<=.)(_ab)?(\.json)?(\.jsonl)?$", "", Path(file).name, flags=re.IGNORECASE)
    return _KNOWN_BY_LOWER_CASE.get(name.lower().removesuffix("_secondary"), name)


def label_batteries(infos: Collection[BatteryInfo]) -> dict[BatteryInfo, str]:
    """Give each battery the label that the validator prints for it.

    Different files of one name get the start of their hash added. A battery of the balanced set
    gets "(balanced)" added instead, if another set has a battery of its name.
    """
    versions = Counter(info.name for info in set(infos) if info.set != "balanced")
    labels = {info: info.name for info in infos}
    for info in labels:
        if info.set == "balanced" and versions[info.name]:
            labels[info] += " (balanced)"
        elif versions[info.name] > 1:
            labels[info] += f" ({info.sha256[:8]})"
    return labels


def make_display_sort_key(name: str) -> tuple[int, str]:
    """Sort the protocol's six batteries first, in a fixed order, and then the others by name."""
    return (list(KNOWN).index(name) if name in KNOWN else len(KNOWN)), name
