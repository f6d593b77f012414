"""A quick, seeded run of benchmarks/coverage.py. Its bound allows for so few studies."""

import runpy

import pytest
from support.paths import ROOT


@pytest.mark.parametrize("n", [12, 36])
def test_levels_shares_of_a_gap_and_ranks_are_covered(n, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = runpy.run_path(str(ROOT / "benchmarks/coverage.py"))
    found = {name: benchmark["measure_coverage"](name, n, 300) for name in benchmark["TRIALS"]}
    assert {name: rate for name, rate in found.items() if not rate >= 0.9} == {}
