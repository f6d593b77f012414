"""A path means what it means to the system, and a text or a name stays what the user wrote."""

import json
import os

import pytest
from support.commands import msmab
from support.fake_runs import write_run
from support.findings import refused
from support.paths import RISK, ROOT

from msm_ab_tools import export, load_runs, validate
from msm_ab_tools.core.study_config import CalibrationOptions
from msm_ab_tools.io.arms import make_arms_from_arguments
from msm_ab_tools.io.files import make_absolute_path, make_relative_path
from msm_ab_tools.models.source import parse_source
from msm_ab_tools.study.calibration import write_calibration_study_file
from msm_ab_tools.study.settings import read_study

TURNS = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working folder, with a system prompt and a conversation in it."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.txt").write_text("Be kind.\n")
    (tmp_path / "turns.json").write_text(json.dumps(TURNS))
    return tmp_path


def from_yaml(folder, text):
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return read_study(folder / "study.yaml")


def from_flags(**flags):
    return read_study(None, flags)


@pytest.fixture
def link(here):
    """A link to project/studies. There is a folder ckpt beside the link, and beside its target."""
    for folder in ("project/studies", "project/ckpt", "ckpt"):
        (here / folder).mkdir(parents=True)
    (here / "link").symlink_to(here / "project/studies")
    return here / "link"


def test_a_study_reached_through_a_link_scores_the_checkpoint_that_the_system_opens(link):
    (model,) = from_yaml(link, "models: [../ckpt]").models
    assert parse_source(model.stack[0]).folder.samefile(link.parent / "project/ckpt")


def test_a_flags_path_starts_in_the_working_folder_and_a_keys_at_its_file(link, here):
    (link / "spec.txt").write_text("Be bold.")
    (file := link / "study.yaml").write_text('models: ../ckpt\nsystems: {a: "@spec.txt"}')
    flags = {"systems": {"a": "@spec.txt"}, "adapters": ["ckpt"], "output": "runs"}
    written, flagged = read_study(file), read_study(file, flags)
    assert (written.arms[1].system, flagged.arms[1].system) == ("Be bold.", "Be kind.")
    assert (written.output, make_absolute_path(flagged.file.output)) == (
        link / "runs",
        here / "runs",
    )
    assert make_absolute_path(flagged.models[0].stack[0]) == here / "project/ckpt"
    assert make_absolute_path(flagged.adapters[0].stack[0]) == here / "ckpt"


@pytest.mark.parametrize("text", ["link/../ckpt", "link/../../link/..", "./ckpt/../link", "/.."])
def test_a_full_path_and_a_way_to_it_lead_where_the_system_goes(link, text):
    assert make_absolute_path(text).samefile(text)
    assert ".." not in make_absolute_path(text).parts
    assert (link / make_relative_path(text, link)).samefile(text)


def test_a_link_keeps_the_name_that_the_user_chose(link):
    assert make_absolute_path("link") == link


def test_a_tilde_is_the_home_folder_in_every_path(here, monkeypatch):
    monkeypatch.setenv("HOME", str(home := here / "home"))
    write_run(home / "runs", limit=2)
    (home / "study.yaml").write_text("output: ~/runs")
    (home / "items.csv").write_bytes((ROOT / "examples/patience.csv").read_bytes())
    (home / "words.txt").write_text("soup")
    export("~/runs", "~/study.zip")
    for path in ("~/runs", "~/study.zip", "~/study.yaml"):
        assert len(load_runs(path).runs) == 1
    assert msmab("build", "~/items.csv", "--name", "mine", "--output=~/built").exit_code == 0
    assert validate(["~/built", "~/runs"], value_words="~/words.txt").passed
    assert from_flags(output="~/runs").output == read_study("~/study.yaml").output == home / "runs"
    assert "~" not in os.listdir(here)  # noqa: PTH208


def test_a_file_is_named_in_one_way_in_flags_study_files_and_python(here):
    text = """
systems: {spec: "@spec.txt", too: {file: turns.json}}
conversations: {chat: "@turns.json"}
"""
    flagged = from_flags(systems={"spec": "@spec.txt"}, conversations={"chat": "@turns.json"})
    _, *called = make_arms_from_arguments([], {"spec": "@spec.txt"}, {"chat": "@turns.json"})
    written = from_yaml(here, text)
    assert written.arms[1::2] == called
    assert flagged.arms[1:] == called
    assert (called[0].system, called[1].messages) == ("Be kind.", TURNS)
    assert written.arms[2].system == json.dumps(TURNS)


@pytest.mark.parametrize("name", ["spec.txt", "turns.json", "misspelt.txt"])
def test_the_name_of_a_file_is_never_sent_as_the_system_prompt(here, name):
    for read in (
        lambda: from_yaml(here, f"systems: {{spec: {name}}}"),
        lambda: from_flags(systems={"spec": name}),
        lambda: make_arms_from_arguments([], {"spec": name}, {}),
        lambda: calibrate(here, keyed=name, other="Be bold."),
    ):
        with refused("bad-option", f"@{name}"):
            read()


def calibrate(folder, force=False, **options):
    asked = CalibrationOptions.from_arguments(options)
    write_calibration_study_file(folder / "out", "lab/model", [str(RISK)], asked, force)
    return read_study(folder / "out/calibration.yaml")


def test_calibrate_reads_a_statement_from_a_file(here):
    arms = calibrate(here, keyed="@spec.txt", other="Be bold.").arms
    assert [arm.system for arm in arms[2:]] == ["Be kind.", "Be bold."]


def test_calibrate_replaces_its_own_study_file_and_the_users_only_by_force(here):
    calibrate(here)
    assert calibrate(here, sample=4).config.sample == 4
    (mine := here / "out/calibration.yaml").write_text("models: [mine]")
    with refused("file-exists", "--force"):
        calibrate(here)
    assert mine.read_text() == "models: [mine]"
    assert calibrate(here, force=True).models[0].stack == ["lab/model"]


@pytest.mark.parametrize("revision", ["0123456", "12345e6", "1.10", "1234567"])
def test_a_revision_that_looks_like_a_number_stays_as_it_is_written(here, revision):
    text = f"models: a/b\nmodel_args: {{revision: {revision}, max_length: 099}}"
    written = from_yaml(here, text).models[0].arguments
    (model,) = from_flags(models=["a/b"], model_args=f"revision={revision},max_length=099").models
    for arguments in (written, model.arguments):
        assert (str(arguments["revision"]), arguments["max_length"]) == (revision, 99)


def test_the_tag_1_10_is_not_the_tag_1_1(here):
    text = """
models:
  - {source: a/b, tags: {version: 1.1, seed: 10, commit: 0123456}}
  - {source: a/c, tags: {version: 1.10, seed: 1.0}}
exclude: {version: 1.10}
"""
    settings = from_yaml(here, text)
    tags = [model.entry.tags for model in settings.models]
    assert tags == [
        {"version": "1.1", "seed": 10, "commit": "0123456"},
        {"version": "1.10", "seed": 1.0},
    ]
    assert list(map(settings.config.excludes_run_with, tags)) == [False, True]


@pytest.mark.parametrize(
    "rest",
    [
        "limit:\xa03",
        "limit:\xa03\nsample: 2",
        "limit\xa0: 3",
        "personas: [Ada\xa0]",
        "models: {a:\xa0b}",
        "\xa0\xa0limit: 3",
    ],
)
def test_a_no_break_space_in_a_study_file_is_named_with_its_line(here, rest):
    with refused("file-invalid", "study.yaml:2: this line has a no-break space"):
        from_yaml(here, f"output: runs\n{rest}")


def test_a_no_break_space_in_a_system_prompt_is_sent(here):
    settings = from_yaml(here, "systems:\n  a: 10\xa0km.\n  b: |\n    Note:\xa0no.")
    assert [arm.system for arm in settings.arms[1:]] == ["10\xa0km.", "Note:\xa0no."]
