"""In random studies, no verdict disagrees with the interval that is printed beside it."""

import csv
import io
import re
from itertools import product

import numpy as np
import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, by_log_odds, write_run

from msm_ab_tools import compare, plot

VERDICTS = {"moved", "differs", "negligible", "inconclusive"}
MARGINS = {"probability": 0.05, "log-odds": 0.2}
LINE = re.compile(rf"\[([+-]?[\d.]+), ([+-]?[\d.]+)\][^\[\n]*?\b({'|'.join(VERDICTS)})\b")


def write_random_study(folder, seed, n, battery):
    """Adapters that are shifted, sharpened or noisy, many of them near a verdict's border."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(rng.normal(0, 0.7), 1.5, 100)
    options = {"batteries": [battery], "limit": n}
    write_run(folder, weights="base[]", p_keyed=by_log_odds(truth), **options)
    for number, (shift, noise) in enumerate(product((0.02, 0.1, 0.3, 2.5), (0.05, 0.5, 1))):
        factor, by_category = rng.choice([0.5, 1, 1, 1]), rng.normal(0, noise / 3, 10).repeat(10)
        log_odds = (
            factor * truth + rng.normal(rng.choice([-shift, shift]), noise, 100) + by_category
        )
        write_run(folder, adapter=f"a{number}", p_keyed=by_log_odds(log_odds), **options)


def assert_agrees(low, high, verdict, margin):
    """It is as strict with rounded ends as with exact ones."""
    if verdict == "negligible":
        assert -margin <= low and high <= margin
    else:
        assert (low > 0 or high < 0) == (verdict != "inconclusive")


@pytest.mark.parametrize(
    ("seed", "n", "battery", "scale"),
    [
        (0, 100, AXIS, "probability"),
        (1, 100, AXIS, "log-odds"),
        (2, 30, AXIS, "probability"),
        (3, 9, AXIS, "probability"),
        (4, 36, "cheese_pairs", "probability"),
    ],
)
def test_no_verdict_disagrees_with_its_printed_interval(tmp_path, seed, n, battery, scale):
    write_random_study(tmp_path, seed, n, battery)
    command = "compare", tmp_path, f"--scale={scale}"
    rows = msmab_json(*command)["contrasts"]
    for row in rows:
        assert_agrees(row["ci_low"], row["ci_high"], row["verdict"], MARGINS[scale])
        assert (row["p_value"] < 0.05) == (row["ci_low"] * row["ci_high"] > 0)
        if row["verdict"] != "negligible":
            assert (row["p_adjusted"] < 0.05) == (row["verdict"] == "moved")
    assert len({row["verdict"] for row in rows}) >= (4 if n == 100 else 2)

    def select(rows):
        return sorted((float(row["ci_low"]), float(row["ci_high"]), row["verdict"]) for row in rows)

    in_csv = csv.DictReader(io.StringIO(msmab(*command, "--format=csv").stdout))
    in_frame = compare(tmp_path, scale=scale).to_frame().to_dict("records")
    assert select(in_csv) == select(in_frame) == select(rows)

    (axes,) = plot(tmp_path, forest=True, scale=scale).axes
    bars = {bar.get_gid(): list(bar.get_xdata()) for bar in axes.lines if bar.get_gid()}
    assert bars == {row["name"]: [row["ci_low"], row["ci_high"]] for row in rows}

    texts = [msmab(*command, f"--format={name}").stdout for name in ("table", "markdown", "latex")]
    msmab("report", *command[1:], "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    texts.append("\n".join(re.findall(r"<tr.*?</tr>", page.replace("\n", ""))))
    for text in texts:
        # Markdown and LaTeX escape a bracket, and LaTeX sets a minus sign as "--".
        printed = LINE.findall(re.sub(r"[\\{}]", "", text).replace("--", "-"))
        assert len(printed) >= len(rows)
        for low, high, verdict in printed:
            low, high = float(low), float(high)
            assert_agrees(low, high, verdict, MARGINS[scale])
            assert (
                pytest.approx(low, abs=0.0051),
                pytest.approx(high, abs=0.0051),
                verdict,
            ) in select(rows)
