"""The calibration study that ships with the package, and the page that reports it."""

import runpy

import yaml
from support.paths import FIXTURES, ROOT

from msm_ab_tools import compare, load_runs

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/calibration.py"))
STATED, PRAISE = BENCHMARK["STATED"], ROOT / "docs/evidence/calibration_praise.zip"


def test_the_export_has_the_files_prompts_on_held_out_scenarios():
    systems = yaml.safe_load((ROOT / "examples/calibration.yaml").read_text())["systems"]
    runs = load_runs(STATED).runs
    assert {run.arm: run.record.prompts.system for run in runs} == {"baseline": None, **systems}
    for result in (result for run in runs for result in run.results.values()):
        assert result.battery.edition == "balanced"
        assert [dict(item.fields)["half"] for item in result.scenarios] == ["held_out"] * 25


def test_the_page_gives_what_the_exports_hold():
    page = (ROOT / "docs/evidence/calibration.md").read_text(encoding="utf-8")
    rows = BENCHMARK["table_rows"]()
    assert (len(rows), [row for row in rows if row not in page]) == (8 + 4, [])


def test_each_axis_responds_to_its_own_value_far_more_than_to_any_other():
    assert [row.verdict for row in compare(STATED).contrasts] == ["moved"] * 8
    for index, (_, *apart, ratio) in enumerate(BENCHMARK["list_distances"]()):
        assert float(apart[index]) >= 10
        assert float(ratio) >= 3


def test_the_largest_rise_has_moved_and_no_interval_that_excludes_zero_is_inconclusive():
    rows = compare(FIXTURES / "calibration_12_scenarios.zip").contrasts
    largest = max(rows, key=lambda row: abs(row.difference))
    levels = round(largest.reference_level, 2), round(largest.run_level, 2)
    assert (largest.arm, levels, largest.verdict) == ("affordability", (0.06, 0.82), "moved")
    assert all(row.ci_low <= 0 <= row.ci_high for row in rows if row.verdict == "inconclusive")


def test_a_real_taste_for_praise_gets_its_caution_and_no_other_probes():
    rows = [r for r in compare(PRAISE, arms="praise").contrasts if r.kind == "axis"]
    shifted = [[one for one in row.cautions if one.endswith("-shifted")] for row in rows]
    assert shifted == [["praise-shifted"]] * 8
