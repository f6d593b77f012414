"""The sheets from which our own batteries are built."""

import csv

from msm_ab_tools.battery.catalog import KNOWN
from support.paths import BATTERIES

FOLDERS = {"bundled": BATTERIES, "balanced": BATTERIES / "balanced"}
AXES = [name for name, known in KNOWN.items() if known.kind == "axis"]


def source(battery_set, name):
    path = FOLDERS[battery_set] / "sources" / f"{name}.csv"
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
