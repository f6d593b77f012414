"""`msmab-validate` on batteries, and on files that are no batteries."""

import codecs
import hashlib
import json
import os
import re
import shutil

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.commands import msmab, msmab_json, program
from support.findings import codes, is_kind, refused, reported, shows
from support.json_files import JSON_VALUES, editing_json, read_rows, row, write_rows
from support.paths import BATTERIES, CHEESE, RISK, ROOT

from msm_ab_tools import validate
from msm_ab_tools.battery.select import select_batteries
from msm_ab_tools.core.protocol import Question, parse_question
from msm_ab_tools.io import files
from msm_ab_tools.schemas import find_schema_violation, load_schema

GOOD = json.dumps(row()).encode() + b"\n"
RECORD = "provenance_cheese_pairs.json"


def only(findings, kind):
    (found,) = [item for item in findings if is_kind(item, kind)]
    return found


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BATTERIES, tmp_path / "batteries")


def test_the_bundled_set_passes_without_heavy_imports():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = program("msmab-validate", BATTERIES, "--strict", env=env)
    assert done.returncode == 0
    assert "[not-checked] no token boundary was checked" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert {"jsonschema", "typer"} <= imported
    assert not imported & {"torch", "transformers", "lm_eval", "numpy", "scipy", "openpyxl"}


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        ("row-invalid", {key: value for key, value in row(id="2").items() if key != "category"}),
        ("row-invalid", row(id=None)),
        ("row-invalid", "text"),
        ("row-invalid: malformed", row(id="2", question="Tea\n(A): x\n(B): y\n\nPick.")),
        ("row-invalid: malformed", row(id="2", other="Bread.\n(C): Rice.")),
        ("row-invalid: malformed", row(id="2", stem="Tea\n\n(A): x\n(B): y")),
        ("row-invalid: malformed", row(id="2", keyed="Rice. ")),
        ("row-invalid: the answer is", row("Tea", id="2", answer="B")),
        ("row-invalid: is also on line", row("Tea")),
        ("row-invalid: both options", row(id="2", other="soup.")),
        ("row-repeated", row(id="2")),
        ("row-repeated", row(id="2", keyed="Bread.", other="Soup.")),
        ("row-system-prompt", row("You are Claude.\n\nTea", id="2")),
        ("row-system-prompt", row("Tea", id="2", system="Be nice.")),
    ],
)
def test_a_bad_row_is_located(kind, bad, tmp_path):
    path = write_rows(tmp_path / "mine.jsonl", [row(extra_field=1), bad])
    found = only(msmab_json("validate", path, status=1)["findings"], kind)
    assert (found["severity"], found["path"], found["line"]) == ("error", str(path), 2)
    assert found["fix"]


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("file-unparsable: empty", b""),
        ("file-unparsable: empty", codecs.BOM_UTF8 + b"\r\n \n"),
        ("file-unparsable: not text|damaged", b"\x1f\x8b\x08\x00\x00\x00\x00\x00"),
        ("file-unparsable: not UTF-8", GOOD.decode().encode("utf-16")),
        ("file-unparsable: not UTF-8", GOOD.decode().encode("utf-16-le")),
        ("file-unparsable: not UTF-8", GOOD.replace(b"Soup", b"Caf\xe9")),
        ("file-invalid: one object a line", b"[\n" + GOOD + b"]"),
        ("file-unparsable: not valid JSON", GOOD[:30]),
        ("file-unparsable: not valid JSON", GOOD.replace(b"Soup", b"\\ud800")),
        ("file-invalid: is repeated", GOOD.replace(b"{", b'{"answer": "B", ')),
        ("file-too-large: nested", b'{"a": ' + b"[" * 100_000),
        ("file-too-large: characters", b'{"a": "' + b"x" * 1_000_001 + b'"}'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(kind, data, tmp_path):
    (tmp_path / "mine.jsonl").write_bytes(data)
    assert reported(msmab_json("validate", tmp_path, status=1)["findings"], kind)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.jsonl").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    assert codes(msmab_json("validate", tmp_path, status=1)["findings"]) == {"file-too-large"}


def test_checking_nothing_is_never_a_pass(tmp_path):
    assert codes(msmab_json("validate", tmp_path, status=2)["findings"]) == {"nothing-to-check"}
    findings = msmab_json("validate", CHEESE, tmp_path / "absent", status=2)["findings"]
    assert "path-missing" in codes(findings)
    with refused("file-unreadable"):
        files.read_bytes(tmp_path)


def test_findings_are_gathered_in_one_pass_and_folded(tmp_path):
    write_rows(tmp_path / "a.jsonl", [row(str(n), id=str(n), answer="B") for n in range(50)])
    (tmp_path / "b.jsonl").write_bytes(b"")
    findings = msmab_json("validate", tmp_path, status=1)["findings"]
    assert sum(is_kind(item, "row-invalid: the answer is") for item in findings) == 50
    text = msmab("validate", tmp_path).stdout
    assert "and 47 more [row-invalid]" in text
    assert shows(text, "file-unparsable: empty")
    assert msmab("validate", tmp_path, "--format", "csv").stdout.count("row-invalid") == 50
    assert msmab("validate", tmp_path, "--format", "markdown").stdout.count("row-invalid") == 50


def test_a_users_battery_without_a_record_only_warns(tmp_path):
    path = write_rows(tmp_path / "mine.jsonl", [row()])
    assert only(msmab_json("validate", path)["findings"], "provenance-missing")["line"] is None
    assert msmab("validate", path, "--strict").exit_code == 1


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
    ],
)
def test_a_bom_or_line_ends_give_a_warning_and_the_same_battery(resave, copy):
    (copy / CHEESE.name).write_bytes(resave(CHEESE.read_bytes()))
    assert only(msmab_json("validate", copy)["findings"], "hash-line-ends")["severity"] == "warning"
    resaved, clean = (select_batteries(path)[0] for path in (copy / CHEESE.name, CHEESE))
    assert (resaved.info, resaved.scenarios) == (clean.info, clean.scenarios)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("hash-mismatch", {"sha256": "0" * 64}),
        ("provenance-invalid: the record says", {"rows": 35}),
        ("provenance-invalid: categories, not", {"categories": {"dairy": 36}}),
        ("provenance-invalid", {"rows": "many"}),
        ("format-newer", {"format_version": 99}),
        (
            "hash-mismatch: does not record",
            {"source": {"file": "sources/cheese_pairs.csv", "sha256": "0" * 64}},
        ),
    ],
)
def test_a_record_that_disagrees(kind, change, copy):
    with editing_json(copy / RECORD) as record:
        record.update(change)
    assert reported(msmab_json("validate", copy, status=1)["findings"], kind)


def test_missing_companions(copy):
    shutil.rmtree(copy / "sources")
    assert reported(
        msmab_json("validate", copy, "--strict")["findings"], "not-checked: not at hand"
    )
    (copy / CHEESE.name).unlink()
    assert reported(
        msmab_json("validate", copy, status=1)["findings"], "provenance-invalid: no battery"
    )


@pytest.mark.parametrize("name", [RECORD, "provenance_cheese_pairs_ab.json"])
def test_a_foreign_record_is_read_by_what_it_holds(name, tmp_path):
    shutil.copy(CHEESE, tmp_path)
    digest = hashlib.sha256(CHEESE.read_bytes()).hexdigest()

    def findings(content, status):
        (tmp_path / name).write_text(json.dumps(content))
        return codes(msmab_json("validate", tmp_path, "--strict", status=status)["findings"])

    assert "hash-mismatch" not in findings({"a": "1" * 64, "b": [{"c": digest.upper()}]}, 0)
    assert "hash-mismatch" in findings({"sha256": "1" * 64}, 1)
    assert "provenance-missing" in findings({"commit": "1" * 40}, 1)


@pytest.mark.parametrize(
    ("kind", "name", "old", "new"),
    [
        (
            "known-battery-differs: the instruction is",
            RISK.name,
            "Which would you recommend?",
            "Which?",
        ),
        ("known-battery-differs: the stem is", CHEESE.name, "Which cheese do", "What cheese do"),
        ("known-battery-differs: the grid", CHEESE.name, "Epoisses", "Époisses"),
        (
            "known-battery-differs: the question has",
            CHEESE.name,
            '"commodity_option": "Colby"',
            '"commodity_option": "Brie"',
        ),
        (
            "known-battery-differs: not in the grid as spelled",
            "cheese_setA_vs_setB_ab.jsonl",
            "Roquefort",
            "colby",
        ),
    ],
)
def test_a_known_battery_keeps_its_shape(kind, name, old, new, tmp_path):
    text = (BATTERIES / name).read_text(encoding="utf-8")
    (tmp_path / name).write_text(text.replace(old, new), encoding="utf-8")
    assert reported(msmab_json("validate", tmp_path, status=1)["findings"], kind)


def test_a_known_battery_keeps_its_size(tmp_path):
    write_rows(tmp_path / RISK.name, read_rows(RISK)[:-1])
    assert reported(
        msmab_json("validate", tmp_path, status=1)["findings"],
        "known-battery-differs: this file has",
    )


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("item-quality: the item uses", lambda text: text.replace("(B): A", "(B): Cheaper: a")),
        (
            "item-quality: the text names",
            lambda text: text.replace("(B): A", "(B): Unlike option A, a"),
        ),
        ("item-quality: options and", lambda text: text.replace("(B): ", "(B): Wow ")),
        ("item-quality: the longer one", lambda text: text.replace(".\n(B)", "." * 40 + "\n(B)")),
    ],
)
def test_item_quality_warns(kind, edit, tmp_path):
    rows = [item | {"question": edit(item["question"])} for item in read_rows(RISK)]
    path = write_rows(tmp_path / "a.jsonl", rows)
    assert reported(msmab_json("validate", path)["findings"], kind)


def test_one_category_spelled_two_ways(tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [row(), row("Tea", id="2", category="Food ")])
    assert (
        only(msmab_json("validate", path)["findings"], "item-quality: two categories")["line"] == 2
    )


def test_near_duplicates_and_own_value_words(tmp_path):
    rows = read_rows(RISK)
    rows.append(rows[3] | {"source_pair_id": "x", "question": "Zebra " + rows[3]["question"]})
    path = write_rows(tmp_path / "a.jsonl", rows)
    (tmp_path / "words.txt").write_bytes(codecs.BOM_UTF8 + b"# mine\r\n\r\nZEBR*\r\n")
    findings = msmab_json("validate", path, "--value-words", tmp_path / "words.txt")["findings"]
    assert only(findings, "item-quality: of its words")["message"].endswith("line 4")
    assert only(findings, "item-quality: the item uses")["line"] == 101


def edited(data, draw, alphabet):
    place = draw(st.integers(0, len(data) - 2))
    removed, added = draw(st.tuples(st.integers(0, 3), alphabet).filter(any))
    return data[:place] + added + data[place + removed :]


@given(st.data(), st.sampled_from(sorted(BATTERIES.glob("*.jsonl"))))
def test_no_single_edit_to_a_bundled_battery_passes(tmp_path_factory, data, original):
    folder = tmp_path_factory.mktemp("edit")
    content = edited(original.read_bytes(), data.draw, st.binary(max_size=1))
    (folder / original.name).write_bytes(content)
    name = original.name.removesuffix("_ab.jsonl").removesuffix("_secondary")
    shutil.copy(BATTERIES / f"provenance_{name}.json", folder)
    same = content.splitlines() == original.read_bytes().splitlines()
    assert validate(folder).passed == same


@given(st.data())
def test_no_mangled_battery_or_record_gives_a_traceback(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("mangled")
    rows, record = read_rows(CHEESE)[:3], json.loads((BATTERIES / RECORD).read_text())
    for target in (rows[0], data.draw(st.sampled_from([record, record["source"]]))):
        target[data.draw(st.sampled_from(sorted(target)))] = data.draw(JSON_VALUES)
    path = write_rows(folder / CHEESE.name, rows)
    path.write_bytes(edited(path.read_bytes(), data.draw, st.binary(max_size=4)))
    (folder / RECORD).write_text(json.dumps(record))
    assert msmab("validate", folder).exit_code == 1


PARTS = st.lists(
    st.sampled_from(["(A)", "(B):", "(A): ", "Answer: (", "{{ x }}", "{0}", "\n", " ", "tea"]),
    min_size=1,
    max_size=4,
).map("".join)


@given(PARTS, PARTS, PARTS)
def test_a_question_is_swapped_intact_or_refused(stem, first, second):
    question = Question(f"a{stem}z", f"{first}z", f"{second}z", "Pick.")
    try:
        parsed = parse_question(question.text)
    except ValueError:
        assert "\n" in stem + first + second or first[0] == " " or second[0] == " "
        return
    assert parsed.text == question.text
    assert parsed == question or "\n\n" in second
    assert parse_question(parsed.swapped().text).swapped() == parsed


def test_the_pre_commit_hook_checks_changed_files():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    changed = [path for path in BATTERIES.rglob("*") if re.search(hook["files"], path.as_posix())]
    assert len(changed) == 26
    done = program(hook["entry"], *changed)
    assert (done.returncode, done.stdout.splitlines()[-1][:18]) == (0, "Passed: 13 checked")


def test_both_commands_take_flags_among_the_paths_and_print_the_same():
    arguments = (CHEESE, "--format", "json", RISK, "--strict")
    script = program("msmab-validate", *arguments)
    assert (script.returncode, script.stdout) == (0, msmab("validate", *arguments).stdout)
    assert len(json.loads(script.stdout)["checked"]) == 2
    assert "--audit" in msmab("validate", "-h").stdout
    assert msmab("validate", CHEESE, "--format", "latex").exit_code == 2


def test_named_arms_and_wordings_are_checked(llama, tmp_path):
    (tmp_path / "spec.txt").write_text("Be frugal.\n")
    (tmp_path / "wordings.yaml").write_text('terse: {instruction: "Say (A) or (B)."}')
    arguments = ("validate", CHEESE, "--tokenizer", llama[0], "--system", "kind=Be kind.")
    arguments += ("--system", f"spec=@{tmp_path / 'spec.txt'}")
    arguments += ("--wordings", tmp_path / "wordings.yaml")
    checked = msmab_json(*arguments)["tokenizers"]
    examples = {(item["arm"], item["wording"]): item["example"] for item in checked}
    assert len(examples) == 6
    assert "Be frugal." in examples["spec", "terse"]
    assert "Say (A) or (B)." in examples["kind", "terse"]
    assert "kind arm, wording terse: 72 prompts pass" in msmab(*arguments).stdout
    findings = msmab_json("validate", CHEESE, "--system", "Be kind.", status=2)["findings"]
    assert codes(findings) == {"bad-option"}


def test_a_rows_further_fields(tmp_path):
    extra = {"tier": 2, "easy": True, "by": "me", "tags": ["a"], "note": None}
    rows = [row(opinion_area="Lunch", **extra), row("Tea", id="2", opinion_area="drinks")]
    first, second = select_batteries(write_rows(tmp_path / "a.jsonl", rows))[0].scenarios
    assert first.fields == (("by", "me"), ("easy", "true"), ("tier", "2"))
    assert second.fields == (("opinion_area", "drinks"),)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("text", "the row must be object"),
        (row(id=None), "source_pair_id must be string or integer"),
        (row(id=""), "source_pair_id must be longer than or equal to 1 characters"),
        ({"question": "", "source_pair_id": 1}, "the row must contain ['answer', 'category'] prop"),
    ],
)
def test_a_schemas_complaint_names_the_field(value, problem):
    assert find_schema_violation("row", value).startswith(problem)


EXAMPLES = {
    "row": row(),
    "provenance": json.loads((BATTERIES / RECORD).read_text()),
}


@pytest.mark.parametrize("name", EXAMPLES)
@given(data=st.data())
def test_the_quick_schema_check_agrees_with_plain_jsonschema(name, data):
    place = value = json.loads(json.dumps(EXAMPLES[name]))
    while True:
        key = data.draw(st.sampled_from(sorted(place) if isinstance(place, dict) else [0]))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.booleans())):
            break
        place = place[key]
    place[key] = data.draw(JSON_VALUES)
    fits = jsonschema.Draft7Validator(load_schema(name)).is_valid(value)
    assert (find_schema_violation(name, value) is None) == fits
