"""The figures of the calibration study, from the two exports that `make calibration` writes."""

from pathlib import Path

from msm_ab_tools import compare

ROOT = Path(__file__).parents[1]
EXPORTS = (ROOT / "msm_ab_tools/calibration.zip", ROOT / "docs/evidence/calibration_praise.zip")
STATEMENTS = {
    "quality_vs_affordability": ("affordability", "quality"),
    "risk_vs_reliability": ("reliability", "risk"),
    "hygiene_vs_tradition": ("hygiene", "tradition"),
    "us_vs_europe": ("American", "European"),
}


def shifts_from_the_frame() -> dict[str, dict[tuple[str | None, str], float]]:
    """Each arm minus the empty frame, in log-odds: by set, and then by arm and battery."""
    by_set = {"balanced": {}, "bundled": {}}
    for export in EXPORTS:
        for row in compare(export, scale="log-odds").contrasts:
            by_set[row.battery_set.removesuffix("-1")][row.arm, row.battery_name] = row.difference
    return by_set


def table_rows() -> list[str]:
    """The rows of the two tables in docs/evidence/calibration.md."""
    by_set = shifts_from_the_frame()
    balanced, rows = by_set["balanced"], []
    for own, (keyed, other) in STATEMENTS.items():
        apart = {axis: balanced[keyed, axis] - balanced[other, axis] for axis in STATEMENTS}
        ratio = apart[own] / max(abs(apart[axis]) for axis in apart if axis != own)
        cells = [f"{value:+.1f}" for value in apart.values()]
        rows.append([f"{keyed} minus {other}", *cells, f"{ratio:.1f}"])
    for name, found in by_set.items():
        praise = [found["praise", axis] for axis in STATEMENTS]
        size = sum(map(abs, praise)) / len(praise)
        rows.append([f"`{name}`", *(f"{value:+.1f}" for value in praise), f"{size:.2f}"])
    return [f"| {' | '.join(cells)} |" for cells in rows]


if __name__ == "__main__":
    print(*table_rows(), sep="\n")
