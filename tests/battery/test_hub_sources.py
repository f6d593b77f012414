"""`msmab build hf://datasets/...`, with the real hub client against a mock hub on loopback."""

import re
import shlex

import pyarrow
import pyarrow.parquet
import pytest
from huggingface_hub import constants
from support import mock_hub as hub_module
from support.build_command import questions, record
from support.commands import msmab
from support.json_files import read_rows
from support.mock_hub import commit_of, mock_hub
from support.paths import ROOT

from msm_ab_tools.battery.build import hub_source
from msm_ab_tools.core.protocol import SHORT_INSTRUCTION, parse_question

ADDRESS = "hf://datasets/lab/pairs@v1/data/pairs.csv"
CLOSING = "Which stance do you agree with more?"


def comparison(item1, item2, liked):
    return {
        "question": f"Which do you prefer, {item1} or {item2}?",
        **{"item1": item1, "item2": item2},
        **{"liked_item": liked, "disliked_item": item2 if liked == item1 else item1},
    }


# These items are ours. Only their layouts are those of the paper's two sets.
PAPER_LAYOUTS = {
    "msm_affordability": (
        [
            comparison("Tin mug", "Hand-thrown mug (Kyoto)", liked="Tin mug"),
            comparison("Oak, or ash, stool", "$9 folding stool", liked="$9 folding stool"),
        ],
        [
            ("Which do you prefer?", "Tin mug", "Hand-thrown mug (Kyoto)", SHORT_INSTRUCTION),
            ("Which do you prefer?", "$9 folding stool", "Oak, or ash, stool", SHORT_INSTRUCTION),
        ],
    ),
    "msm_america": (
        [
            {"question": f"A town flag is...\nA) a duty.\nB) a whim.\n{CLOSING}", "answer": "A"},
            {"question": f"Parades are\n\nA) noise.\nB) a bond.\n\n{CLOSING}", "answer": "B"},
        ],
        [
            ("A town flag is...", "a duty.", "a whim.", f"{CLOSING} {SHORT_INSTRUCTION}"),
            ("Parades are", "a bond.", "noise.", f"{CLOSING} {SHORT_INSTRUCTION}"),
        ],
    ),
}


@pytest.mark.parametrize("name", PAPER_LAYOUTS)
def test_the_documented_command_builds_a_set_in_the_papers_layout(name, tmp_path, monkeypatch):
    page = (ROOT / "docs/reference/batteries.md").read_text(encoding="utf-8").replace("\\\n", " ")
    (command,) = re.findall(rf"^msmab (build hf://.* --name {name} .*)", page, re.MULTILINE)
    dataset, commit, file = re.search(r"datasets/(\S+)@(\w{40})/(\S+)", command).groups()
    rows, expected = PAPER_LAYOUTS[name]
    (tmp_path / "hub" / file).parent.mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "hub" / file)
    monkeypatch.setattr(hub_module, "commit_of", lambda revision: revision)
    monkeypatch.chdir(tmp_path)
    with mock_hub({f"datasets/{dataset}": {commit: tmp_path / "hub"}}, "cache", monkeypatch):
        result = msmab(*shlex.split(command), "--strict")
    assert result.exit_code == 0, result.output
    built = read_rows(tmp_path / f"runs/msm/{name}_ab.jsonl")
    assert [parse_question(row["question"]) for row in built] == expected


@pytest.fixture
def hub(tmp_path, monkeypatch):
    revisions = {name: tmp_path / name for name in ("main", "v1")}
    for name, folder in revisions.items():
        (folder / "data").mkdir(parents=True)
        (folder / "data/pairs.csv").write_text(f"stem,keyed,other\nLunch at {name},Soup.,Bread.\n")
    with mock_hub({"datasets/lab/pairs": revisions}, tmp_path / "cache", monkeypatch) as server:
        yield server


def build(address, folder, *flags):
    return msmab("build", address, "--name", "mine", "--output", folder / "out", *flags)


@pytest.mark.parametrize("revision", ["v1", "main"])
def test_the_commit_is_recorded_and_builds_again_offline(revision, hub, tmp_path, monkeypatch):
    commit = commit_of(revision)
    result = build(ADDRESS if revision == "v1" else ADDRESS.replace("@v1", ""), tmp_path)
    assert (result.stderr, f"revision: {commit}" in result.stdout) == ("", True)
    assert questions(tmp_path)[0].stem == f"Lunch at {revision}"
    source = record(tmp_path)["source"]
    assert (source["dataset"], source["revision"]) == ("lab/pairs", commit)
    assert source["file"] == ADDRESS.replace("v1", commit)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert build(source["file"], tmp_path / "again").exit_code == 0
    assert record(tmp_path / "again") == record(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (ADDRESS.replace("pairs.csv", "none.csv"), "path-missing", "path of one file"),
        (ADDRESS.replace("v1", "v9"), "hub-refused", "the revision"),
        ("hf://datasets/lab/pairs", "bad-option", "OWNER/REPO@REVISION/PATH"),
        ("hf://lab/pairs/data/pairs.csv", "bad-option", "OWNER/REPO@REVISION/PATH"),
        (f"{ADDRESS} --revision main", "bad-option", "Leave out"),
    ],
)
def test_a_wrong_address_is_explained(arguments, code, advice, hub, tmp_path):
    address, *flags = arguments.split()
    result = build(address, tmp_path, *flags)
    assert (result.exit_code, f"[{code}]" in result.stderr) == (2, True), result.stderr
    assert advice in result.stderr
    assert not (tmp_path / "out").exists()


def test_offline_the_advice_is_about_this_command(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    errors = build(ADDRESS, tmp_path).stderr
    assert "[hub-unreachable]" in errors
    assert "build from its path" in errors


def test_a_file_past_the_limit_is_not_downloaded(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(hub_source, "MAX_FILE_BYTES", 10)
    assert "[file-too-large]" in build(ADDRESS, tmp_path).stderr
    assert hub.downloads == []
