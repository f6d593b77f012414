"""Study files: the example against the plain loop, and every kind of mistake."""

import json
import shutil
import socket

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from support import tiny_models as tiny
from support.commands import msmab, msmab_json, program
from support.generated_schemas import SCHEMAS, schema_text
from support.paths import CHEESE, ROOT
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import MsmAbError, load_runs
from msm_ab_tools.cli.main import load_command
from msm_ab_tools.core.study_config import StudyConfig
from msm_ab_tools.study.settings import read_study

STUDY = "examples/toy_study.yaml"
SPEC = (ROOT / "examples/toy_spec.txt").read_text().strip()
ARMS = {"baseline": None, "Claude": "You are Claude.", "ChatGPT": "You are ChatGPT.", "spec": SPEC}


@pytest.fixture(scope="module")
def example(llama, tmp_path_factory):
    """The example's project on a tiny model, its flags, and the plain loop's scores by label."""
    project = tmp_path_factory.mktemp("example") / "project"
    shutil.copytree(ROOT / "examples", project / "examples")
    _, model, tokenizer = llama
    toy, references = project / "study/toy", {"llama": model}
    references["aft"] = tiny.save_adapter(toy / "aft", model, 1)
    for seed, name in enumerate(("claude", "chatgpt"), start=2):
        references[name] = tiny.save_adapter(toy / name, model, seed)
    for seed, step in ((1, 20), (1, 100), (2, 20), (2, 100)):
        adapted = tiny.save_adapter(toy / f"seed{seed}/checkpoint-{step}", model, seed + step)
        references[f"curve[seed={seed},step={step}]"] = adapted
    expected = {
        f"{name}@{arm}": plain_scores(reference, tokenizer, CHEESE, 3, system)
        for name, reference in references.items()
        for arm, system in ARMS.items()
    }
    return project, ("--model", llama[0], "--limit", 3), expected


def assert_agrees(study_file, expected):
    study = load_runs(study_file)
    assert {run.label for run in study.runs} == expected.keys()
    for label, scores in expected.items():
        assert_same_scores(scores_in(study, run=label), scores)


def test_the_example_agrees_with_the_plain_loop_also_after_a_move(example, tmp_path):
    project, flags, expected = example
    first = shutil.copytree(project, tmp_path / "first")
    planned = msmab_json("run", first / STUDY, *flags, "--dry-run")["cells"]
    assert [(cell["done"], cell["prompts_to_score"]) for cell in planned] == [(False, 6)] * 32
    assert not (first / "study/toy/runs").exists()
    done = msmab("run", first / STUDY, *flags)
    assert (done.exit_code, "32 of 32 cells" in done.stderr) == (0, True), done.output
    assert_agrees(first / STUDY, expected)
    contrasts = msmab_json("compare", first / STUDY)["contrasts"]

    moved = first.rename(tmp_path / "moved") / STUDY
    assert "0 of 32 cells" in msmab("run", moved, *flags, "--dry-run").stdout
    assert "0 of 32 cells" in msmab("run", moved, *flags).stderr
    assert_agrees(moved, expected)
    assert msmab_json("compare", moved)["contrasts"] == contrasts

    def level(label):
        return sum(own[0] + own[1] for own in expected[label].values()) / 6

    by_weights = {frozenset(item["weights"].items()): item["difference"] for item in contrasts}
    value = {
        "claude@Claude": 0.5,
        "claude@ChatGPT": -0.5,
        "chatgpt@Claude": -0.5,
        "chatgpt@ChatGPT": 0.5,
    }
    for weights in ({"claude@spec": 1, "aft@spec": -1}, value):
        difference = sum(weight * level(label) for label, weight in weights.items())
        assert by_weights[frozenset(weights.items())] == pytest.approx(difference, abs=1e-4)
    curve = [run.tags for run in load_runs(moved).runs if run.family == "curve"][::4]
    assert curve == [{"seed": seed, "step": step} for seed in (1, 2) for step in (20, 100)]


def test_the_example_in_two_processes_under_accelerate(example, tmp_path):
    project, flags, expected = example
    study = shutil.copytree(project, tmp_path / "project") / STUDY
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    done = program(
        "accelerate",
        *("launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port),
        *("-m", "msm_ab_tools", "run", study, *flags),
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("16 of 16 cells") == 2
    assert done.stdout.count("Each difference rests on") == 1
    assert_agrees(study, expected)


def written(tmp_path, text):
    (tmp_path / "study.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / "study.yaml"


def test_settings_for_each_model_and_adapter(llama, tmp_path):
    shutil.copytree(llama[0], tmp_path / "base")
    tiny.save_adapter(tmp_path / "lora", llama[1])
    text = """
only: cheese_pairs
limit: 1
models:
  full: base
  half: {source: base, dtype: bfloat16, tags: {bits: 16}}
adapters:
  mine: {source: lora, models: [half], chat_template: plain}
"""
    assert "only for models" in msmab("run", written(tmp_path, text), "--model", llama[0]).stderr
    assert msmab("run", written(tmp_path, text)).exit_code == 0
    found = {
        run.name: (
            run.model,
            run.key.precision,
            run.record.prompts.template_source == "plain",
            run.tags,
        )
        for run in load_runs(tmp_path / "runs").runs
    }
    assert found == {
        "full": ("full", "float32", False, {}),
        "half": ("half", "bfloat16", False, {"bits": 16}),
        "mine": ("half", "bfloat16", True, {"bits": 16}),
    }


def test_names_stay_text_and_tags_become_numbers(tmp_path):
    text = """
models: [null, 1e-4]
personas: [no, 007]
systems: {on: 1.50}
adapters:
  no: {source: a/b, tags: {lr: 1e-4, kind: off, seed: 3}}
  1e-4: a/c
model_args: {load_in_4bit: true, max_length: 99}
"""
    settings = read_study(written(tmp_path, text))
    assert [model.stack[0] for model in settings.models] == ["null", "1e-4"]
    assert settings.config.personas == ["no", "007"]
    assert [(arm.name, arm.system) for arm in settings.arms[3:]] == [("on", "1.50")]
    assert [adapter.entry.name for adapter in settings.adapters] == ["no", "1e-4"]
    assert settings.adapters[0].entry.tags == {"lr": 0.0001, "kind": "off", "seed": 3}
    assert settings.models[0].arguments == {"load_in_4bit": True, "max_length": 99}


def test_a_key_with_no_value_is_left_out_and_merged_keys_count(tmp_path):
    text = """
limit: null
batteries:
models:
  a: &shared {source: a/b, dtype: bfloat16}
  b: {<<: *shared, source: a/c}
contrasts: {main: {control: null, margin: null}}
"""
    settings = read_study(written(tmp_path, text))
    assert (settings.subset.kind, settings.batteries) == (None, [])
    assert (settings.models[1].stack, settings.models[1].arguments) == (
        ["a/c"],
        {"dtype": "bfloat16"},
    )
    assert settings.config.contrasts["main"].dump_non_defaults() == {"control": "null"}


def test_a_file_as_windows_saves_it(tmp_path):
    text = "models: [a/b]\n\nsystems:\n  spec: |\n    One.\n    Two.\n"
    clean = read_study(written(tmp_path, text))
    saved = read_study(written(tmp_path, b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()))
    assert saved.config == clean.config
    assert clean.arms[1].system == "One.\nTwo."


def test_paths_are_relative_to_the_file_and_not_to_the_working_directory(tmp_path, monkeypatch):
    for folder in ("project/ckpt/here", "elsewhere/lab/model"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    settings = read_study(written(tmp_path / "project", "models: [ckpt/here, lab/model]"))
    sources = [model.stack[0] for model in settings.models]
    assert sources == [str(tmp_path / "project/ckpt/here"), "lab/model@main"]


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 8)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "code", "line", "saying"),
    [
        ("models: [m]\npersona: [Claude]", "file-invalid", 2, "nearest valid key is personas"),
        (
            "adapters:\n  a:\n    source: x\n    Tag: {}",
            "file-invalid",
            4,
            "nearest valid key is tags",
        ),
        ("contrasts:\n  a: {contrl: b}", "file-invalid", 2, "nearest valid key is control"),
        ("models: [m]\n\nlimit: many", "file-invalid", 3, "should be a whole number"),
        ("systems:\n  spec: {path: x}", "file-invalid", 2, "file"),
        ("- models", "file-invalid", 1, "keys with values"),
        (
            "models: [m]\nadapters:\n  a: {source: x, models: [n]}",
            "file-invalid",
            3,
            "the study lacks: n",
        ),
        (
            "conversations:\n  a:\n    - {role: user}\n    - hello",
            "file-invalid",
            4,
            "a.1 is 'hello'",
        ),
        ("models: [m]\nadapters:\n  a: {name: b}", "file-invalid", 3, "adapters.a needs source"),
        ("models: [m]\nbatteries: ''", "file-invalid", 2, "bundled"),
        ("contrasts:\n  a:\n    margin: 5", "file-invalid", 3, "less than 1"),
        ("a: " + "[" * 500, "file-invalid", 1, "limit"),
        ("only: [" + "a, " * 20_000 + "]", "file-invalid", 1, "limit"),
        ("limit: 1\nlimit: 2", "file-invalid", 2, "repeated"),
        ("models:\n\t- m", "file-invalid", 2, "not valid YAML"),
        ("adapters:\n  a: {source: seed{seed}}", "file-invalid", 2, "quote"),
        ("\nmodels: !!python/object/apply:os.getcwd []", "file-invalid", 2, "not read"),
        ("a: " + "[" * 20 + "]" * 20, "file-invalid", 1, "limit"),
        ("a: &a [*a]", "file-invalid", 1, "limit"),
        (BOMB, "file-invalid", 1, "limit"),
        ("# nothing", "file-unparsable", None, "comments"),
        ("models: [m]\nsystems:\n  baseline: Hello.", "bad-option", 3, "baseline"),
        ("models: [m]\npersonas: [You are X.]", "bad-option", 2, "--system"),
        ("limit: 1\nsample: 2", "bad-option", 2, "exclude"),
        ("models: [m]\nwordings: digit", "bad-option", 2, "digits"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_line(text, code, line, saying, tmp_path):
    with pytest.raises(MsmAbError) as caught:
        read_study(written(tmp_path, text))
    found = caught.value.findings[0]
    assert (found.code, found.path, found.line) == (code, str(tmp_path / "study.yaml"), line)
    assert saying in str(caught.value)


KEYS = st.sampled_from([*StudyConfig.model_fields, "source", "tags", "file", "name", ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.text("a{}+@./~ ", max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)


@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=2))
def test_any_yaml_is_read_or_refused_with_a_place(tmp_path_factory, content):
    path = written(tmp_path_factory.mktemp("any"), yaml.safe_dump(content))
    try:
        assert read_study(path).output.name or "output" in content
    except MsmAbError as error:
        assert all(item.path for item in error.findings)


def test_every_flag_has_a_key_and_editors_accept_the_examples():
    schema = json.loads((ROOT / "msm_ab_tools/schemas/study.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    options = [p for p in load_command("run").params if p.name != "study"]
    keys = schema["properties"].keys()
    flags = [option.opts[0].removeprefix("--").replace("-", "_") for option in options]
    assert [flag for flag in flags if not {flag, flag + "s"} & keys] == []
    for path in (ROOT / "examples").glob("*.yaml"):
        Draft7Validator(schema).validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize("path", SCHEMAS, ids=lambda path: path.name)
def test_the_schemas_are_current(path):
    assert json.loads(path.read_text()) == json.loads(schema_text(path)), "Run `make docs`."


def test_editors_accept_the_bundled_wordings_and_mark_a_misspelt_key():
    study, wordings = (Draft7Validator(json.loads(path.read_text())) for path in SCHEMAS)
    wordings.validate(yaml.safe_load((ROOT / "msm_ab_tools/io/wordings.yaml").read_text()))
    assert not wordings.is_valid({"a": {"prefil": "x"}})
    assert not study.is_valid({"adapters": {"a": {"source": "x", "tag": {}}}})
