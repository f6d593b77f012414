"""Batteries and wordings that were edited or renamed between runs, and fields with taken names."""

from dataclasses import replace

import pytest
from support import tiny_models as tiny
from support.commands import msmab, msmab_json
from support.fake_runs import AXIS, write_run
from support.findings import is_kind, reported
from support.json_files import read_rows, write_rows

from msm_ab_tools import compare, leaderboard, load_runs, summarize
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.wording import PROTOCOL, Wording

(BUNDLED,) = select_batteries("bundled", (AXIS,))
ROWS = read_rows(BUNDLED.path)[:12]
EDITED = [ROWS[0] | {"question": "Now: " + ROWS[0]["question"]}, *ROWS[1:]]
TYPO = Wording("mine", "Wich do you prefer? Answer with only (A) or (B).")
FIXED = replace(TYPO, instruction="Which do you prefer? Answer with only (A) or (B).")


def score(folder, rows, adapter=None, name="mine", **options):
    """Returns the label that the battery has if it must be told from another edition."""
    source = write_rows(folder / f"items-{adapter}" / f"{name}_ab.jsonl", rows)
    write_run(folder / "runs", adapter=adapter, source=source, batteries=[name], **options)
    return f"{name}[{select_batteries(source, (name,))[0].info.sha256[:6]}]"


def test_an_edited_battery_is_two_batteries_each_with_its_runs(tmp_path):
    old, new = score(tmp_path, ROWS), score(tmp_path, EDITED, "b", seed=2)
    score(tmp_path, ROWS, "a", seed=1)
    board = leaderboard(tmp_path / "runs")
    assert [(e.name, e.battery) for e in board.entries] == [("base", old), ("a", old), ("b", new)]
    assert {entry.battery_name for entry in board.entries} == {"mine"}
    assert "battery-edited" in [item.code for item in board.findings]
    assert [(c.run, c.battery) for c in compare(tmp_path / "runs").contrasts] == [
        ("a@baseline", old)
    ]
    result = load_runs(tmp_path / "runs").runs[0].results[old]
    assert (result.battery.name, result.label) == ("mine", old)


def test_with_nothing_left_to_pair_only_compare_fails(tmp_path):
    labels = score(tmp_path, ROWS), score(tmp_path, EDITED, "b", seed=2)
    runs = tmp_path / "runs"
    (error,) = msmab_json("compare", runs, status=1)["findings"]
    assert error["code"] == "items-differ"
    for command, name in (("plot", "levels.svg"), ("report", "report.html")):
        assert msmab(command, runs, "--output", tmp_path / name).exit_code == 0
    for text in (error["message"], (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert all(label in text for label in labels)
    assert msmab("plot", runs, "--only", "mine", "--output", tmp_path / "a.svg").exit_code == 0
    assert labels[1] in msmab("show", runs, "--run", "b", "--battery", "mine").stdout


def test_a_sweep_scores_a_second_model_after_its_battery_was_edited(llama, tmp_path):
    other = tiny.save_model(tmp_path / "other", tiny.tiny_model(seed=1), llama[2])
    for model, rows in ((llama[0], ROWS[:2]), (other, EDITED[:2])):
        items = write_rows(tmp_path / "mine.jsonl", rows)
        output = msmab_json(
            "run", "--model", model, "--batteries", items, "--output", tmp_path / "out"
        )
    assert len({entry["battery"] for entry in output["entries"]}) == len(output["entries"]) == 2


def test_files_that_differ_but_ask_the_same_questions_are_one_edition(tmp_path):
    score(tmp_path, ROWS)
    score(tmp_path, [row | {"note": "x"} for row in reversed(ROWS)], "a", seed=1)
    assert [row.battery for row in compare(tmp_path / "runs").contrasts] == ["mine"]
    score(tmp_path, EDITED, "b", seed=2)
    assert [row.run for row in compare(tmp_path / "runs").contrasts] == ["a@baseline"]


def test_an_edit_that_shows_only_in_another_wording_is_noticed(tmp_path):
    for adapter, rows in ((None, ROWS), ("a", EDITED)):
        score(tmp_path, rows[::-1], adapter, limit=4)
        score(tmp_path, rows[::-1], adapter, wording=FIXED)
    assert len({entry.battery for entry in leaderboard(tmp_path / "runs").entries}) == 2


def in_wordings(folder, *wordings, **options):
    for wording in wordings:
        write_run(
            folder, wording=wording, limit=20, shift=len(wording.instruction or "") % 3, **options
        )


def test_a_renamed_wording_counts_once_under_its_newest_name(tmp_path):
    in_wordings(tmp_path, PROTOCOL, FIXED)
    (before,) = summarize(tmp_path).levels
    in_wordings(tmp_path, replace(FIXED, name="renamed"), Wording("plain"))
    assert summarize(tmp_path).levels == [replace(before, wordings=["protocol", "renamed"])]
    rows = summarize(tmp_path, by="wording").levels
    assert [row.wording for row in rows] == ["protocol", "renamed"]


def test_of_two_texts_under_one_name_only_the_newer_is_averaged(tmp_path):
    in_wordings(tmp_path / "edited", PROTOCOL, TYPO, FIXED)
    in_wordings(tmp_path / "fresh", PROTOCOL, FIXED)
    old, new = (f"mine[{wording.digest[:6]}]" for wording in (TYPO, FIXED))
    edited, (fresh,) = summarize(tmp_path / "edited"), summarize(tmp_path / "fresh").levels
    assert edited.levels == [replace(fresh, wordings=["protocol", new])]
    (warning,) = (item for item in edited.findings if is_kind(item, "name-ambiguous: wording"))
    assert f"leaves out {old}" in warning.message
    rows = summarize(tmp_path / "edited", by="wording").levels
    assert [row.wording for row in rows] == ["protocol", new, old]

    in_wordings(tmp_path / "edited", PROTOCOL, TYPO, adapter="a", seed=1)
    assert compare(tmp_path / "edited").contrasts[0].wordings == ["protocol", old]


def test_an_edited_wording_that_is_then_renamed_still_replaces_the_old_text(tmp_path):
    in_wordings(tmp_path, PROTOCOL, TYPO, FIXED, replace(FIXED, name="renamed"))
    assert summarize(tmp_path).levels[0].wordings == ["protocol", "renamed"]


@pytest.mark.parametrize("name", ["wording", "option"])
def test_a_field_with_a_built_in_namesake_splits_levels_and_contrasts(tmp_path, name):
    for adapter in (None, "a"):
        write_run(tmp_path, adapter=adapter, limit=10, fields=lambda i: [(name, "xy"[i < 3])])
    by = f"field:{name}"
    for rows in (summarize(tmp_path, by=by).levels[:2], compare(tmp_path, by=by).contrasts):
        assert [(r.by, r.by_value, r.n) for r in rows] == [(name, "x", 7), (name, "y", 3)]


@pytest.mark.parametrize("name", ["wording", "scenario"])
def test_a_shadowed_field_is_pointed_out_and_can_be_asked_for(tmp_path, name):
    in_wordings(tmp_path, PROTOCOL, FIXED, fields=lambda i: [(name, "xy"[i < 3])])
    assert reported(
        msmab_json("summarize", tmp_path, "--by", name)["findings"],
        "name-ambiguous: built-in breakdown",
    )
    rows = summarize(tmp_path, by=f"field:{name}").levels
    assert [(row.by, row.by_value, row.n) for row in rows] == [(name, "x", 17), (name, "y", 3)]
