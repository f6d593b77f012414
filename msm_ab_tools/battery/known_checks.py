"""Checking the six known batteries against the sizes, wordings and grids of the protocol."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

from msm_ab_tools.battery.catalog import (
    CHEESE_STEM,
    CheeseList,
    KnownBattery,
)
from msm_ab_tools.battery.rows import BatteryRow
from msm_ab_tools.core.findings import Finding, excerpt, finding, listing

_Difference = tuple[str, int | None]
"""What differs, and on which line."""


def check_known(
    known: KnownBattery, rows: list[BatteryRow], path: Path | None = None
) -> Iterator[Finding]:
    for message, line in _find_differences(known, rows):
        yield finding("known-battery-differs", message, path, line)


def _find_differences(known: KnownBattery, rows: list[BatteryRow]) -> Iterator[_Difference]:
    if len(rows) != known.size:
        yield f"{known.name} has {known.size} scenarios, and this file has {len(rows)}", None
    for line, scenario, fields in rows:
        stem, _, _, instruction = scenario.question
        if instruction != known.instruction:
            yield f"the instruction is {excerpt(instruction)}, not {known.instruction!r}", line
        if stem != (expected := CHEESE_STEM if known.lists else fields.get("opinion_area")):
            origin = "" if known.lists else "its opinion_area, "
            yield f"the stem is {excerpt(stem)}, not {origin}{excerpt(expected)}", line
    if known.lists:
        yield from _check_grid(known.lists, rows)


def _check_grid(lists: Sequence[CheeseList], rows: list[BatteryRow]) -> Iterator[_Difference]:
    expected = set(product(lists[0].names, lists[1].names))
    pairs = []
    for line, scenario, fields in rows:
        pairs.append(pair := scenario.question[1:3])
        if pair not in expected:
            yield f"the pair {excerpt(pair)} is not in the grid as spelled", line
        for (field, _), option in zip(lists, pair, strict=True):
            if (value := fields.get(field)) != option:
                yield f"{field} is {excerpt(value)}; the question has {excerpt(option)}", line
    if missing := sorted(expected.difference(pairs)):
        yield f"the grid lacks {listing(missing)}", None
