"""A study with listings in format 1 and records in format 4, and its export in format 2.

Its model is that of `sweep_v1`, and its adapters are those of `study_v1`. It was run twice, and
seed 1's step 80 was deleted in between. Its project's folder was then rewritten as /project, and
the harness's description of the machine was blanked. Never write it again with a later version.
"""

import json
import shutil

import pytest
from support.commands import msmab_json
from support.findings import codes
from support.paths import FIXTURES
from support.released import assert_nothing_was_scored, copy_without_weights

from msm_ab_tools import load_runs


@pytest.fixture
def folder(tmp_path):
    return copy_without_weights("listing_v1", tmp_path / "moved")


def assert_gives_stored_scores(source):
    summary = msmab_json("summarize", source)
    found = {level["run"]: level["p_keyed"] for level in summary["levels"]}
    expected = json.loads((FIXTURES / "listing_v1/p_keyed.json").read_text())
    assert found == pytest.approx(expected, abs=1e-9)
    assert {row["run"] for row in summary["answers"]} == expected.keys()


@pytest.mark.parametrize("source", ["study.yaml", "runs", "export_v2.zip"])
def test_it_gives_its_stored_scores_without_weights(folder, source):
    assert_gives_stored_scores(folder / source)
    assert codes(load_runs(folder / source).findings).isdisjoint({"run-stale", "study-unscored"})


def test_it_resumes_with_nothing_scored_and_keeps_its_deleted_checkpoint(folder):
    shutil.copytree(FIXTURES / "sweep_v1/base", folder / "base")
    shutil.copytree(FIXTURES / "study_v1/adapters/seed1", folder / "adapters/seed1")
    shutil.rmtree(folder / "adapters/seed1/checkpoint-80")
    msmab_json("run", folder / "study.yaml")
    assert_nothing_was_scored("listing_v1", folder)
    assert_gives_stored_scores(folder / "study.yaml")
