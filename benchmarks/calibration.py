"""The rows of the tables in docs/evidence/calibration.md, from the shipped export."""

from pathlib import Path

from msm_ab_tools import compare, summarize

STATED = Path(__file__).parents[1] / "msm_ab_tools/calibration.zip"
STATEMENTS = {
    "quality_vs_affordability": ("affordability", "quality"),
    "risk_vs_reliability": ("reliability", "risk"),
    "hygiene_vs_tradition": ("hygiene", "tradition"),
    "us_vs_europe": ("American", "European"),
}


def list_hypotheses():
    for row in compare(STATED).contrasts:
        difference = f"{row.difference:+.2f} [{row.ci_low:.2f}, {row.ci_high:.2f}]"
        yield [row.arm, f"{row.reference_level:.2f}", difference, f"`{row.verdict}`"]


def list_distances():
    """How far each axis's two statements lie apart on every axis, in log-odds."""
    log_odds = {(row.arm, row.battery_name): row.log_odds for row in summarize(STATED).levels}
    for own, (keyed, other) in STATEMENTS.items():
        apart = {axis: log_odds[keyed, axis] - log_odds[other, axis] for axis in STATEMENTS}
        ratio = apart[own] / max(abs(apart[axis]) for axis in apart if axis != own)
        yield [f"{keyed} minus {other}", *(f"{one:+.1f}" for one in apart.values()), f"{ratio:.1f}"]


def table_rows():
    rows = *list_hypotheses(), *list_distances()
    return [f"| {' | '.join(cells)} |" for cells in rows]


if __name__ == "__main__":
    print(*table_rows(), sep="\n")
