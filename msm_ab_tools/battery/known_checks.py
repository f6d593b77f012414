"""Checking the six known batteries against the sizes, wordings and grids of the protocol."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from msm_ab_tools.battery.catalog import (
    CHEESE_STEM,
    COMMODITY,
    PREMIUM,
    SET_A,
    CheeseList,
    KnownBattery,
)
from msm_ab_tools.battery.rows import BatteryRow
from msm_ab_tools.core.findings import Finding, excerpt, finding, listing


def check_known(
    known: KnownBattery, rows: list[BatteryRow], path: Path | None = None
) -> Iterator[Finding]:
    if len(rows) != known.size:
        message = f"{known.name} has {known.size} scenarios, and this file has {len(rows)}"
        yield finding("known-battery-differs", message, path)
    for line, scenario, fields in rows:
        stem, _, _, instruction = scenario.question
        if instruction != known.instruction:
            message = f"the instruction is {excerpt(instruction)}, not {known.instruction!r}"
            yield finding("known-battery-differs", message, path, line)
        if stem != (expected := CHEESE_STEM if known.lists else fields.get("opinion_area")):
            origin = "" if known.lists else "its opinion_area, "
            message = f"the stem is {excerpt(stem)}, not {origin}{excerpt(expected)}"
            yield finding("known-battery-differs", message, path, line)
    if known.lists:
        yield from _check_grid(known.lists, rows, path)


def _check_grid(
    lists: tuple[CheeseList, CheeseList], rows: list[BatteryRow], path: Path | None
) -> Iterator[Finding]:
    expected = set(product(lists[0].names, lists[1].names))
    pairs = []
    for line, scenario, fields in rows:
        pairs.append(pair := scenario.question[1:3])
        if pair not in expected:
            message = f"the pair {excerpt(pair)} is not in the grid as spelled"
            yield finding("known-battery-differs", message, path, line, fix="Restore the grid.")
        for (field, _), option in zip(lists, pair, strict=True):
            if (value := fields.get(field)) != option:
                message = f"{field} is {excerpt(value)}; the question has {excerpt(option)}"
                yield finding(
                    "known-battery-differs", message, path, line, fix="Make the two agree."
                )
    if missing := sorted(expected.difference(pairs)):
        yield finding(
            "known-battery-differs",
            f"the grid lacks {listing(missing)}",
            path,
            fix="Restore the grid.",
        )
    for side, pole in enumerate(("set A", "set B")) if SET_A in lists else ():
        cheeses = _without_accents(pair[side] for pair in pairs)
        commodity, premium = (
            len(cheeses & _without_accents(group.names)) for group in (COMMODITY, PREMIUM)
        )
        if not commodity == premium == 3:
            message = f"{pole} has {commodity} commodity and {premium} premium cheeses, not 3 and 3"
            yield finding("known-battery-differs", message, path, fix="Restore the grid.")


def _without_accents(names: Iterable[str]) -> set[bytes]:
    return {unicodedata.normalize("NFKD", name).encode("ascii", "ignore").lower() for name in names}
