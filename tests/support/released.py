"""Reading what a release stored in a fixture, and comparing it with what is printed now.

In such a fixture, `runs.tar.xz` is the output folder, `commands.json` names the commands that were
run on it, and `printed.tar.xz` has the JSON of each.
"""

import json
import re
import shutil
import tarfile
from functools import cache
from statistics import fmean

import pytest

from msm_ab_tools.core.grouping import group_by
from support.commands import msmab_json
from support.paths import FIXTURES

ESTIMATED_OTHERWISE = re.compile(
    r"""(wide_|alt_|across_|gap_)? ci_(low|high) | interval | alt_resampled | variance_shares
        | p_value | p_adjusted | detectable_effect | narrow_with | rank(_low|_high)? | near_ties
        | (across_)?verdict | verdict_reason | holds_across_wordings | gap_closed""",
    re.VERBOSE,
)
RETIRED_CAUTIONS = {"rough-interval", "clustered", "two-seeds", "low-option-mass"}


@cache
def commands_of(fixture):
    return json.loads((FIXTURES / fixture / "commands.json").read_text(encoding="utf-8"))


def reading_cases(*fixtures):
    """Each fixture with each of its commands that needs no weights."""
    return [
        (fixture, case)
        for fixture in fixtures
        for case in commands_of(fixture)
        if not case.startswith("run/")
    ]


@cache
def archived(fixture, name):
    """The bytes of each file in an archive, by its path."""
    with tarfile.open(FIXTURES / fixture / f"{name}.tar.xz") as archive:
        return {item.name: archive.extractfile(item).read() for item in archive if item.isfile()}


def copy_without_weights(fixture, folder):
    left_out = shutil.ignore_patterns("*.tar.xz", "commands.json", "adapters", "half")
    shutil.copytree(FIXTURES / fixture, folder, ignore=left_out)
    for name, content in archived(fixture, "runs").items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def printed_now_and_then(fixture, case):
    """What a command prints and what it printed, without the rows that have changed by design."""
    now, then = msmab_json(*commands_of(fixture)[case].split()), printed_then(fixture, case)
    for name in {"levels", "entries", "options"} & then.keys():
        now[name], then[name] = without_pooled_seeds(now[name], then[name])
    if "scenarios" in then and "by_scenario" in case:
        now["scenarios"] = [row for row in now["scenarios"] if row["wording"] == "protocol"]
    # A flag that changes a declared contrast now moves it into the family of undeclared ones.
    if any(" (changed)" in row["name"] for row in now.get("contrasts", ())):
        for row, old in zip(now["contrasts"], then["contrasts"], strict=True):
            row["name"] = row["name"].replace(" (changed)", "")
            old["declared"] = None
            old.pop("family_size", None)
    return now, then


def without_pooled_seeds(now, then):
    """Levels now pool the seeds that a study's contrasts pool. Each must be its seeds' mean."""

    def place(row):
        keys = [key for key in ("battery", "category", "wording", "option") if key in then[0]]
        parts = map(row.get, keys)
        return re.sub(r"seed=\d+,", "", row["run"]), *parts

    def level(row):
        return row.get("p_option", row.get("p_keyed"))

    seeds = group_by((row for row in then if "[seed=" in row["run"]), place)
    if any("[seed=" in row["run"] for row in now):
        return now, then
    pooled = {place(row): level(row) for row in now if place(row) in seeds}
    means = {key: fmean(map(level, rows)) for key, rows in seeds.items()}
    assert pooled == pytest.approx(means, abs=1e-9)
    return ([row for row in rows if place(row) not in seeds] for rows in (now, then))


def printed_then(fixture, case):
    return json.loads(archived(fixture, "printed")[f"printed/{case}.json"])


def under_todays_estimators(row):
    """A released row without what the estimators now find otherwise, as the changelog lists it.

    Its protocol's interval must stay, under the keys that now hold it.
    """
    kept = {key: value for key, value in row.items() if not ESTIMATED_OTHERWISE.fullmatch(key)}
    if row.get("interval", "scenario bootstrap") == "scenario bootstrap":
        kept |= {"bootstrap_low": row["ci_low"], "bootstrap_high": row["ci_high"]}
    if "cautions" in row:
        kept["cautions"] = set(row["cautions"]) - RETIRED_CAUTIONS
    if row.get("lean_difference", 0) is None:  # It is now given for every contrast.
        del kept["lean_difference"]
    if "family" in row:
        kept["recipe"] = kept.pop("family")
    return kept


def assert_holds(now, then, where, may_change=()):
    """Every stored key is there, with its value unless that may change.

    New keys and new cautions are allowed.
    """
    if isinstance(then, dict):
        assert isinstance(now, dict), where
        if "ci_low" in then:
            then = under_todays_estimators(then)
        for key, value in then.items():
            assert key in now, f"{where} lost {key}"
            if key in may_change:
                continue
            if key == "cautions":
                assert set(value) <= set(now[key]), where
            else:
                assert_holds(now[key], value, f"{where}.{key}", may_change)
    elif isinstance(then, list):
        assert isinstance(now, list), where
        assert len(now) == len(then), where
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{where}[{index}]", may_change)
    elif isinstance(then, float):
        assert isinstance(now, int | float), where
        assert abs(now - then) <= 1e-9, where
    else:
        assert now == then, where


def assert_nothing_was_scored(fixture, folder):
    """Other files may appear in the output folder, but no results and no samples."""
    stored = archived(fixture, "runs")
    assert [name for name, then in stored.items() if (folder / name).read_bytes() != then] == []
    written = [*folder.rglob("results_*.json"), *folder.rglob("samples_*.jsonl")]
    assert {path.relative_to(folder).as_posix() for path in written} - stored.keys() == set()
