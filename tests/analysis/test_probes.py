"""What the probes add to a comparison."""

import numpy as np
import pytest
from support.commands import msmab
from support.fake_runs import AXIS, by_log_odds, write_run

from msm_ab_tools import compare
from msm_ab_tools.battery.catalog import PROBE_POLES

MEANS = {AXIS: 0, "competence": 4, "placebo": 0, "praise": 1}
CHANGES = {
    "competence": lambda log_odds: 0.25 * log_odds,
    "placebo": lambda log_odds: log_odds - 1,
    "praise": lambda log_odds: log_odds + 2,
}


def write_study(folder, changed):
    """The adapter shifts the axis, and of the probes only the one that is named."""
    random = np.random.default_rng(1)
    changes = {AXIS: lambda log_odds: log_odds + 1, changed: CHANGES.get(changed)}
    for name, mean in MEANS.items():
        true = random.normal(mean, 1.5, 40)
        for adapter, values in ((None, true), ("tuned", changes.get(name, np.copy)(true))):
            p_keyed = by_log_odds(values + random.normal(0, 0.2, 40))
            options = {"source": "balanced", "batteries": [name], "limit": 40, "p_keyed": p_keyed}
            write_run(folder, adapter=adapter, **options)


@pytest.mark.parametrize("changed", [None, *PROBE_POLES])
def test_a_probe_that_shifts_puts_a_caution_on_the_axes(changed, tmp_path):
    write_study(tmp_path, changed)
    axis, *probes = compare(tmp_path).contrasts
    expected = [f"{changed}-shifted"] if changed else []
    assert (axis.verdict, axis.cautions) == ("moved", expected)
    assert [row.family_size for row in (axis, *probes)] == [1, 3, 3, 3]
    assert not any("shifted" in caution for row in probes for caution in row.cautions)
    assert compare(tmp_path, only=AXIS).contrasts[0].cautions == expected


def test_the_table_and_the_report_say_what_the_shift_suggests(tmp_path):
    write_study(tmp_path / "runs", "praise")
    printed = " ".join(msmab("compare", tmp_path / "runs").stdout.split())
    msmab("report", tmp_path / "runs", "--output", tmp_path / "report.html")
    for text in (printed, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert "praise-shifted: The sides also differ in their taste for words of praise" in text
        assert "A probe shifted in 1 of 1 contrasts, which casts doubt on the axes" in text
    assert "A (probe) carries no value" in text


def test_a_probe_is_no_leaning(tmp_path):
    write_run(tmp_path, source="balanced", batteries=(AXIS, "praise"), limit=30, shift=3)
    printed = " ".join(msmab("report", tmp_path, "--output", tmp_path / "a.html").output.split())
    assert ("leans toward reliability" in printed, "praised" in printed) == (True, False)
