"""Checking the six known batteries against the sizes, wordings and grids of the protocol."""

from collections.abc import Iterator
from pathlib import Path

from msm_ab_tools.battery.catalog import CHEESE_STEM, KnownBattery
from msm_ab_tools.battery.rows import BatteryRow
from msm_ab_tools.core.findings import Finding, excerpt, finding


def check_known_battery(
    known: KnownBattery, rows: list[BatteryRow], path: Path | None = None
) -> Iterator[Finding]:
    """Report where one of the protocol's six batteries has the wrong size or wording.

    Repeated rows are refused elsewhere, so a grid of the right size and spelling has every pair.
    """
    if len(rows) != known.size:
        message = f"{known.name} has {known.size} scenarios, and this file has {len(rows)}"
        yield finding("known-battery-differs", message, path)
    for row in rows:
        for message in _find_departures_from_protocol(known, row):
            yield finding("known-battery-differs", message, path, row.line)


def _find_departures_from_protocol(known: KnownBattery, row: BatteryRow) -> Iterator[str]:
    stem, *options, instruction = row.scenario.question
    if instruction != known.instruction:
        yield f"the instruction is {excerpt(instruction)}, not {known.instruction!r}"
    if known.lists:
        if stem != CHEESE_STEM:
            yield f"the stem is {excerpt(stem)}, not {CHEESE_STEM!r}"
        for (field, names), option in zip(known.lists, options, strict=True):
            if option not in names:
                yield f"{excerpt(option)} is not in the grid as spelled"
            if row.fields.get(field) != option:
                yield f"{field} is not what the question has, {excerpt(option)}"
    elif stem != row.fields.get("opinion_area"):
        yield f"the stem is {excerpt(stem)}, and not the row's opinion_area"
