"""An export gives the numbers of its folder, holds no local path, and is trusted in nothing."""

import json
import random
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support.commands import msmab, msmab_json
from support.fake_runs import write_run
from support.findings import codes, refused, reported, shows
from support.json_files import row, write_rows
from support.paths import FIXTURES

from msm_ab_tools import MsmAbError, compare, export, leaderboard, load_runs, summarize, validate
from msm_ab_tools.core.hashing import sha256
from msm_ab_tools.runs.export import archive

COMMANDS = [
    ("summarize", "--by", "scenario"),
    ("compare",),
    ("compare", "--within", "arm", "--scale", "answers"),
    ("leaderboard", "--pool", "seed"),
    ("show", "--run", "claude@spec", "--most-moved", 2),
]


def members_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def write_zip(path, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


def printed(command, results):
    """All that a command gives, but for the files that its findings name."""
    output = msmab_json(command[0], results, *command[1:])
    about_the_folder = ("not-checked", "input-skipped")
    findings = output.pop("findings")
    return output, {
        (f["code"], f["message"]) for f in findings if f["code"] not in about_the_folder
    }


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The stored study's export, and what each command gave before its folder was deleted."""
    folder = tmp_path_factory.mktemp("author") / "project"
    with tarfile.open(FIXTURES / "study_v1/runs.tar.xz") as runs:
        # Python 3.11 has had extraction filters only since 3.11.4.
        runs.extraction_filter = getattr(tarfile, "data_filter", None)
        runs.extractall(folder)
    file = shutil.copy(FIXTURES / "study_v1/study.yaml", folder)
    before = [printed(command, file) for command in COMMANDS]
    path = folder.with_name("study.zip")
    assert msmab("export", file, "--output", path).exit_code == 0
    shutil.rmtree(folder)
    return path, before


@pytest.mark.parametrize("number", range(len(COMMANDS)))
def test_a_command_gives_the_same_from_the_export(study, number):
    assert printed(COMMANDS[number], study[0]) == study[1][number]


def test_equal_input_gives_equal_bytes(tmp_path):
    export(FIXTURES / "sweep_v2/runs", first := tmp_path / "first.zip")
    export(shutil.copytree(FIXTURES / "sweep_v2/runs", tmp_path / "copy"), tmp_path / "second.zip")
    assert first.read_bytes() == (tmp_path / "second.zip").read_bytes()
    export(first, third := tmp_path / "of_the_export.zip")
    assert summarize(third, by="wording").levels == summarize(first, by="wording").levels


def test_the_validator_and_the_report_read_it_without_torch(tmp_path):
    assert len(msmab_json("validate", FIXTURES / "export_v1.zip")["checked"]) == 6
    code = (
        "import sys, msm_ab_tools as m; m.write_report(sys.argv[1], sys.argv[2]);"
        "sys.exit('torch' in sys.modules)"
    )
    small = write_run(tmp_path / "runs", limit=3)
    export(small, tmp_path / "small.zip")
    arguments = tmp_path / "small.zip", tmp_path / "report.html"
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert "base@baseline" in arguments[1].read_text(encoding="utf-8")


def test_an_export_in_format_1_opens():
    levels = summarize(FIXTURES / "export_v1.zip").levels
    released = json.loads((FIXTURES / "sweep_v1/summarize.json").read_text())["levels"]
    assert [(one.run, one.p_keyed) for one in levels] == [
        (one["run"], pytest.approx(one["p_keyed"])) for one in released
    ]


@pytest.mark.parametrize("home", ["/home/a person", "C:\\Users\\a person"])
def test_no_local_folder_is_named_unless_a_label_shows_it(home, tmp_path):
    for recipe in ("msm", "control"):
        for seed in (1, 2):
            adapter = f"{home}/secret project/{recipe}/seed{seed}"
            tagged = {"tags": {"seed": seed}, "pattern": "seed{seed}", "seed": seed + len(recipe)}
            write_run(
                tmp_path / "runs",
                "lab/base",
                adapter=adapter,
                limit=3,
                weights=f"{recipe}{seed}",
                **tagged,
            )
    export(tmp_path / "runs", path := tmp_path / "study.zip")
    text = b"".join(members_of(path).values()).decode()
    assert [word for word in ("a person", "secret", "home/", "Users") if word in text] == []
    boards = (leaderboard(source, pool="seed").entries for source in (path, tmp_path / "runs"))
    assert next(boards) == (entries := next(boards))
    assert [entry.run for entry in entries] == ["control/seed*@baseline", "msm/seed*@baseline"]


def test_the_stored_study_names_no_folder_of_its_author(study):
    assert b"/tmp" not in b"".join(members_of(study[0]).values())


def test_a_choice_that_cannot_be_made_and_a_warning_survive(tmp_path):
    write_run(tmp_path / "runs", limit=2, p_keyed=lambda *_: 1.0)
    (file := tmp_path / "study.yaml").write_text("models: [base]\npersonas: [Ada]")
    export(file, tmp_path / "study.zip")
    summary = summarize(tmp_path / "study.zip")
    assert (summary.levels[0].p_keyed, "study-unscored" in codes(summary.findings)) == (1.0, True)


def test_items_of_an_unknown_licence_come_with_a_notice(tmp_path):
    items = write_rows(tmp_path / "mine.jsonl", [row()])
    write_run(tmp_path / "runs", source=items, batteries=["mine"])
    assert "export-licence" in codes(export(tmp_path / "runs", tmp_path / "mine.zip"))
    assert b"mine: licence not known" in members_of(tmp_path / "mine.zip")["NOTICE.txt"]
    with refused("bad-option", ".zip"):
        export(tmp_path / "runs", tmp_path / "mine.tar")


def test_the_first_of_two_paths_is_still_the_reference_in_their_export(tmp_path):
    paths = [write_run(tmp_path / name, name, limit=6, shift=len(name)) for name in ("zeta", "a")]
    export(paths, tmp_path / "both.zip")
    export(tmp_path / "both.zip", tmp_path / "again.zip")
    (contrast,) = compare(paths).contrasts
    assert contrast.weights == {"a@baseline": 1, "zeta@baseline": -1}
    for name in ("both.zip", "again.zip"):
        assert compare(tmp_path / name).contrasts == [contrast]


def test_a_reviewer_sees_what_the_study_file_excluded(tmp_path):
    for seed in (1, 2, 3):
        write_run(tmp_path / "runs", adapter="msm", tags={"seed": seed}, seed=seed, limit=3)
    (file := tmp_path / "study.yaml").write_text("exclude: {seed: 3}")
    export(file, path := tmp_path / "study.zip")
    export(path, path)
    assert shows(msmab("summarize", path).stderr, "runs-excluded: seed=3")
    assert b"excludes seed=3" in members_of(path)["NOTICE.txt"]
    assert (load_runs(path).excluded, len(load_runs(path).runs)) == (["seed=3"], 2)


def test_a_reviewer_sees_the_validators_warnings_and_the_author_the_items_fields(tmp_path):
    items = write_rows(tmp_path / "mine.jsonl", [row(keyed="The safe soup.", rater="Ada")])
    (warning,) = (f.message for f in validate(items).findings if f.code == "item-quality")
    write_run(
        tmp_path / "runs", source=items, batteries=["mine"], fields=lambda _: [("rater", "A")]
    )
    findings = export(tmp_path / "runs", path := tmp_path / "mine.zip")
    assert reported(findings, "export-licence: with the fields rater")
    assert b"mine (with the fields rater)" in members_of(path)["NOTICE.txt"]
    assert reported(summarize(path).findings, f"item-quality: mine, .*{warning}")


def test_it_replaces_an_export_and_any_other_zip_only_by_force(small):
    command = "export", small.with_name("runs"), "--output", small
    shutil.copy(FIXTURES / "export_v1.zip", small)
    assert msmab(*command).exit_code == 0
    unzipped = {f"scores/{name}": data for name, data in members_of(small).items()}
    supplement = write_zip(small, {"figure.png": b"", **unzipped}).read_bytes()
    assert shows(msmab(*command).stderr, "file-exists")
    assert small.read_bytes() == supplement
    assert msmab(*command, "--force").exit_code == 0
    assert len(load_runs(small).runs) == 1


def test_an_export_that_a_browser_has_unzipped_is_read_and_checked(small):
    shutil.unpack_archive(small, folder := small.with_suffix(""))
    for name in (".DS_Store", "report.html", "results/._00001.json"):
        (folder / name).write_text("added")
    assert summarize(folder).levels == summarize(small).levels
    assert [one.kind for one in validate(folder).checked] == ["run"]
    (folder / "results/00001.json").write_text("[]")
    with refused("run-invalid", "hashes"):
        load_runs(folder)


@pytest.mark.parametrize("code", ["study-unmatched", "known-to-no-release"])
def test_an_export_with_a_retired_code_is_read(small, code):
    members = members_of(FIXTURES / "export_v1.zip")
    shared = json.loads(members["study.json"]) | {"findings": [[code, "what it said"]]}
    del members["index.json"]
    small.write_bytes(
        archive.build_export_zip(members | {"study.json": json.dumps(shared).encode()}, small)
    )
    assert "what it said" in [item.message for item in load_runs(small).findings]


def test_a_small_zip_of_millions_of_empty_values_is_refused_unparsed(small, monkeypatch):
    members = members_of(small) | {"study.json": b"[" + b"{}," * 6_000_000 + b"{}]"}
    monkeypatch.setattr(archive, "parse_json", None)
    with refused("file-too-large", "10,000,000"):
        load_runs(write_zip(small, members))


@pytest.fixture
def small(tmp_path):
    write_run(tmp_path / "runs", limit=3)
    export(tmp_path / "runs", tmp_path / "small.zip")
    return tmp_path / "small.zip"


def test_no_truncation_or_edit_gives_other_numbers(small):
    rng, data, members = random.Random(0), small.read_bytes(), members_of(small)
    expected, outcomes = summarize(small).levels, []

    def edited(data):
        place = rng.randrange(len(data))
        return data[:place] + rng.randbytes(rng.randrange(3)) + data[place + rng.randrange(3) :]

    for trial in range(600):
        if trial % 3 == 0:
            small.write_bytes(data[: rng.randrange(len(data))])
        elif trial % 3 == 1:
            small.write_bytes(edited(data))
        else:
            name = rng.choice(sorted(members))
            write_zip(small, members | {name: edited(members[name])})
        try:
            assert summarize(small).levels == expected
            outcomes.append("read")
        except MsmAbError:
            outcomes.append("refused")
    assert 0 < outcomes.count("read") < 100


def test_content_of_any_shape_under_new_hashes_is_read_or_refused(small):
    def mangle(value):
        if isinstance(value, dict | list) and value and rng.random() < 0.85:
            key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = mangle(value[key])
            return value
        return rng.choice([None, [], {}, "x", -1, 1e400, 7, [[]], True])

    rng, members, refusals = random.Random(0), members_of(small), 0
    del members["index.json"]
    for _ in range(400):
        name = rng.choice(["study.json", "results/00001.json"])
        content = json.dumps(mangle(json.loads(members[name]))).encode()
        small.write_bytes(archive.build_export_zip(members | {name: content}, small))
        try:
            summarize(small)
        except MsmAbError:
            refusals += 1
    assert refusals > 200


def test_its_samples_get_the_audit_of_a_samples_file(small):
    members = members_of(small)
    del members["index.json"]
    (result,) = json.loads(members["results/00001.json"])
    result["samples"].pop()
    edited = members | {"results/00001.json": json.dumps([result]).encode()}
    small.write_bytes(archive.build_export_zip(edited, small))
    with refused("run-invalid: have no sample"):
        load_runs(small)


@pytest.mark.parametrize("name", ["../outside.json", "/etc/x.json", "C:\\x.json", "a\\..\\..\\x"])
def test_a_member_that_points_outside_is_refused(small, name):
    members = members_of(small)
    index = json.loads(members["index.json"])
    index["sha256"][name] = sha256(b"[]")
    with refused("run-invalid", "points outside"):
        load_runs(write_zip(small, members | {name: b"[]", "index.json": json.dumps(index)}))


def test_what_is_not_an_export_of_this_version_within_its_limits_is_refused(small, monkeypatch):
    members = members_of(small)
    with refused("run-invalid", "packed in another way"):
        load_runs(write_zip(small, members, zipfile.ZIP_BZIP2))
    with refused("run-invalid", "no index.json"):
        load_runs(write_zip(small, {"holiday.jpg": b""}))
    with refused("format-newer"):
        load_runs(write_zip(small, members | {"index.json": '{"format_version": 3}'}))
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    with refused("file-too-large", "limits"):
        load_runs(write_zip(small, members | {"zeros.json": bytes(2**21)}))
