"""What commit 76a7459 wrote still opens, gives the same numbers, and resumes with nothing scored.

`study_v1` is a study file with its adapters and its output; its model is that of `sweep_v1`. The
adapter `chatgpt` was retrained once, so its first results are replaced. `callback_v2` is what
`MsmAbCallback` wrote for two seeds at three steps.

In each, `runs.tar.xz` is the output folder, `commands.json` names the commands that were run on it,
and `printed.tar.xz` has the JSON of each. `study_file/` went through the study file, and `folder/`
through the plain output folder. Never write them again with a later version.

These tests use the command line alone, so that they hold whatever the package's insides become.
"""

import shutil

import pytest
from support.paths import FIXTURES
from support.released import (
    assert_holds,
    assert_nothing_was_scored,
    copy_without_weights,
    printed_now_and_then,
    reading_cases,
)

# That release called damage `moved`, and what it could not measure `negligible`.
CORRECTED = {"verdict", "across_verdict", "holds_across_wordings"}


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The whole study, in another folder than the one that it was scored in."""
    folder = copy_without_weights("study_v1", tmp_path / "moved")
    shutil.copytree(FIXTURES / "study_v1/adapters", folder / "adapters")
    shutil.copytree(FIXTURES / "sweep_v1/base", folder / "base")
    monkeypatch.chdir(folder)
    return folder


def assert_prints_as_released(fixture, case):
    """The numbers stay. Findings may change their codes and words, but raise no new alarm."""
    now, then = printed_now_and_then(fixture, case)
    assert_holds(now, then, case, may_change=CORRECTED | {"findings"})
    assert files_warned_of(now) <= files_warned_of(then)


def files_warned_of(printed):
    return {item["path"] for item in printed["findings"] if item["severity"] != "info"}


def repeats_a_study_files_case(fixture, case):
    """The folder has the study file's runs, so its plain commands suffice to show how it reads."""
    source, command = case.split("/")
    as_study_file = (fixture, f"study_file/{command}")
    return source == "folder" and "_" in command and as_study_file in reading_cases(fixture)


CASES = reading_cases("study_v1", "callback_v2")


@pytest.mark.parametrize(
    ("fixture", "case"), [one for one in CASES if not repeats_a_study_files_case(*one)]
)
def test_a_command_gives_its_released_json_without_weights(fixture, case, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_without_weights(fixture, tmp_path / "moved"))
    assert_prints_as_released(fixture, case)


def test_a_dry_run_finds_every_cell_done(study):
    assert_prints_as_released("study_v1", "run/dry_run")
    assert_nothing_was_scored("study_v1", study)


def test_the_study_resumes_with_nothing_scored_and_reads_as_before(study):
    assert_prints_as_released("study_v1", "run/resumed")
    assert_nothing_was_scored("study_v1", study)
    for way in ("study_file", "folder"):
        for command in ("summarize", "compare", "leaderboard"):
            assert_prints_as_released("study_v1", f"{way}/{command}")
