"""A study file from before listings stands for the runs that it stood for then."""

import shutil

import pytest
from support.commands import msmab_json
from support.findings import codes, refused, reported
from support.paths import FIXTURES
from support.released import copy_without_weights

from msm_ab_tools import load_runs


@pytest.fixture(params=["study_v1", "study_v2"], ids=["without a manifest", "with one"])
def file(request, tmp_path):
    return copy_without_weights(request.param, tmp_path / "moved") / "study.yaml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def labels(source):
    return [run.label for run in load_runs(source).runs]


def add_weights(file):
    shutil.copytree(FIXTURES / "study_v1/adapters", file.parent / "adapters")
    shutil.copytree(FIXTURES / "sweep_v1/base", file.parent / "base")


def test_a_manifest_in_format_1_opens(tmp_path):
    """It belongs to the stored study, less the checkpoint that had been deleted by then."""
    folder = copy_without_weights("study_v1", tmp_path / "moved")
    shutil.copytree(FIXTURES / "manifest_v1", folder / "runs/manifests")
    study = load_runs(folder / "study.yaml")
    assert (len(study.runs), "checkpoint-deleted" in codes(study.findings)) == (32, True)
    assert codes(study.findings).isdisjoint({"run-stale", "study-unscored"})


def test_a_damaged_manifest_is_refused(tmp_path):
    folder = copy_without_weights("study_v2", tmp_path / "moved")
    edit(next(folder.glob("runs/manifests/*")), "curve", "carve")
    with refused("run-invalid: the manifest is cut off or edited"):
        load_runs(folder / "study.yaml")


def test_it_may_be_renamed(file):
    before = labels(file)
    assert labels(file.rename(file.with_name("renamed.yaml"))) == before


def test_an_entry_that_was_added_since_is_not_passed_over(file):
    edit(file, "adapters:\n", "adapters:\n  new: elsewhere\n")
    assert "run-stale" in codes(load_runs(file).findings)


def test_without_a_manifest_an_entry_whose_folder_has_moved_is_matched_by_its_name(tmp_path):
    file = copy_without_weights("study_v1", tmp_path / "moved") / "study.yaml"
    before = [(run.label, run.key) for run in load_runs(file).runs]
    edit(file, " adapters/", " elsewhere/")
    assert [(run.label, run.key) for run in load_runs(file).runs] == before


def test_it_has_only_what_it_lists_and_what_its_contrasts_name(tmp_path):
    file = copy_without_weights("study_v1", tmp_path / "moved") / "study.yaml"
    before = labels(file)
    edit(file, "  aft: adapters/aft\n", "")
    edit(file, "  curve: adapters/seed{seed}/checkpoint-{step}\n", "")
    assert labels(file) == [label for label in before if not label.startswith("curve")]


def test_a_file_that_matches_nothing_stands_for_its_folder_with_a_warning(file):
    (other := file.with_name("other.yaml")).write_text("models: [lab/large]")
    assert labels(other) == labels(file.with_name("runs"))
    assert reported(load_runs(other).findings, "study-unscored: no stored result matches")


def test_a_discarded_seed_leaves_at_the_next_run_and_can_be_brought_back(file):
    before = labels(file)
    add_weights(file)
    shutil.rmtree(file.parent / "adapters/seed2")
    edit(file, ", pool: seed", "")
    file.write_text(file.read_text().partition("  primary:")[0])
    assert reported(msmab_json("run", file)["findings"], r"run-dropped: seed=2,step=80")
    for source in (file, file.with_name("runs")):
        assert {run.tags.get("seed") for run in load_runs(source).runs} == {None, 1}
    msmab_json("run", file, "--keep-deleted")
    assert labels(file) == before
