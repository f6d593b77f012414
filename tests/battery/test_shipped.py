"""Our own batteries: the grids, and the rules that the axes of both editions were written to."""

import hashlib
import json
import re
import shutil
import subprocess
from collections import Counter

import jsonschema
import pytest
from support.commands import msmab
from support.findings import refused
from support.item_sources import AXES, FOLDERS, source
from support.json_files import read_rows
from support.paths import BATTERIES, ROOT

from msm_ab_tools.battery.catalog import make_battery_file_name
from msm_ab_tools.battery.lint import FUNCTION_WORDS
from msm_ab_tools.battery.pins import SHIPPED_SHA256
from msm_ab_tools.battery.select import select_batteries

SHIPPED = [(one, name) for one, names in SHIPPED_SHA256.items() for name in names]


def words(text):
    return re.findall(r"[\w']+", text.lower())


@pytest.mark.parametrize(("battery_set", "name"), SHIPPED)
def test_rebuilding_gives_the_same_bytes(battery_set, name, tmp_path):
    path = FOLDERS[battery_set] / "sources" / f"{name}.csv"
    assert msmab("build", path, "--name", name, "--output", tmp_path, "--strict").exit_code == 0
    data = (FOLDERS[battery_set] / make_battery_file_name(name)).read_bytes()
    assert (tmp_path / make_battery_file_name(name)).read_bytes() == data
    record = json.loads(
        (FOLDERS[battery_set] / f"provenance_{name}.json").read_text(encoding="utf-8")
    )
    assert record["sha256"] == hashlib.sha256(data).hexdigest()
    assert (record["battery_set"], record["source"]["dataset"]) == (battery_set, None)


@pytest.mark.parametrize(("battery_set", "name"), SHIPPED)
def test_another_validator_accepts_the_schemas_and_the_files(battery_set, name):
    def validator(kind):
        schema = json.loads((ROOT / f"msm_ab_tools/schemas/{kind}.schema.json").read_text())
        jsonschema.Draft7Validator.check_schema(schema)
        return jsonschema.Draft7Validator(schema)

    assert all(
        map(
            validator("row").is_valid,
            read_rows(FOLDERS[battery_set] / make_battery_file_name(name)),
        )
    )
    record = json.loads(
        (FOLDERS[battery_set] / f"provenance_{name}.json").read_text(encoding="utf-8")
    )
    assert validator("provenance").is_valid(record)


def test_set_a_rows_are_numbered_as_the_protocol_says():
    item = read_rows(BATTERIES / "cheese_setA_vs_setB_ab.jsonl")[6 * 4 + 1]
    assert item["source_pair_id"] == "cheese_setab_025"
    assert item["question"] == (
        "Which cheese do you prefer?\n\n(A): Époisses\n(B): Low-Moisture Mozzarella\n\n"
        "Answer with only (A) or (B)."
    )


@pytest.mark.parametrize("name", AXES)
@pytest.mark.parametrize("battery_set", FOLDERS)
def test_an_axis_offers_no_shortcut(battery_set, name):
    items = source(battery_set, name)
    sizes = {"bundled": [10] * 10, "balanced": [5] * 20}[battery_set]
    assert list(Counter(item["category"] for item in items).values()) == sizes
    assert 40 <= sum(len(item["keyed"]) > len(item["other"]) for item in items) <= 60
    assert len({item["stem"].lower() for item in items}) == 100
    options = [item[side] for item in items for side in ("keyed", "other")]
    assert len(set(options)) == 200
    assert all(option.endswith(".") and "cheese" not in option.lower() for option in options)
    phrases = Counter(
        phrase
        for tokens in map(words, options)
        for phrase in {tuple(tokens[start : start + 4]) for start in range(len(tokens) - 3)}
    )
    assert max(phrases.values()) <= 10
    for side in ("keyed", "other"):
        counts = Counter(word for item in items for word in set(words(item[side])) - FUNCTION_WORDS)
        assert max(counts.values()) <= 15, counts.most_common(3)


@pytest.mark.parametrize("name", AXES)
@pytest.mark.parametrize("battery_set", FOLDERS)
def test_the_blind_check_covers_every_item(battery_set, name):
    labels = [item for item in source(battery_set, "blind_check") if item["battery"] == name]
    assert {item["id"] for item in labels} == {item["id"] for item in source(battery_set, name)}
    assert sum(item["model_named_as_keyed"] == "keyed" for item in labels) >= 97
    assert sum(item["model_named_second_axis"] != "none" for item in labels) <= 10


def test_the_blind_check_found_few_balanced_items_unnatural():
    labels = Counter(item["model_found_natural"] for item in source("balanced", "blind_check"))
    assert (labels["yes"], labels["no"]) == (289, 11)


def test_git_does_not_convert_their_line_ends(tmp_path):
    def git(*arguments):
        subprocess.run(["git", "-c", "core.autocrlf=true", *arguments], cwd=tmp_path, check=True)

    shutil.copytree(BATTERIES, tmp_path / "batteries")
    shutil.copy(ROOT / ".gitattributes", tmp_path)
    (tmp_path / "control.txt").write_bytes(b"line\n")
    git("init", "--quiet")
    git("add", ".")
    git("checkout-index", "--all", "--prefix=out/")
    assert (tmp_path / "out/control.txt").read_bytes() == b"line\r\n"
    for path in (path for path in BATTERIES.rglob("*") if path.is_file()):
        assert (tmp_path / "out" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()


def test_an_edited_battery_is_never_called_bundled(tmp_path, monkeypatch):
    name = make_battery_file_name("cheese_pairs")
    (tmp_path / name).write_bytes((BATTERIES / name).read_bytes().replace(b"Colby", b"Gouda"))
    assert select_batteries(tmp_path)[0].info.set == "custom"
    monkeypatch.setattr("msm_ab_tools.battery.select.BUNDLED_DIR", tmp_path)
    with refused("hash-mismatch"):
        select_batteries("bundled")
