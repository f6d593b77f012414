"""`msmab run`."""

import json
import shutil
import subprocess
import time

import pytest
from lm_eval.loggers import EvaluationTracker
from support import tiny_models as tiny
from support.commands import msmab, msmab_json
from support.findings import codes
from support.json_files import row, write_rows
from support.paths import CHEESE, SCRIPTS
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import load_runs
from msm_ab_tools.harness.model import MsmabLM

SMALL = ("--only", "cheese_pairs", "--limit", "3")


def run(model, output, *arguments, status=0):
    result = msmab("run", "--model", model, "--output", output, *arguments)
    assert result.exit_code == status, result.output
    return result


def cells(folder):
    return sorted(path for path in folder.glob("*/*/results_*.json") if "/." not in str(path))


def levels(folder):
    return msmab_json("summarize", folder)["levels"]


def test_a_study_loads_its_base_once_and_is_exact(llama, tmp_path, monkeypatch):
    folder, model, tokenizer = llama
    loads = []
    create = MsmabLM._create_model
    monkeypatch.setattr(MsmabLM, "_create_model", lambda s, **k: loads.append(create(s, **k)))
    references = {
        "llama": model,
        "seed1/final": tiny.save_adapter(
            tmp_path / "seed1/final", model, 1, modules_to_save=["norm"]
        ),
        "seed2/final": tiny.save_adapter(tmp_path / "seed2/final", model, 2),
        "named": tiny.save_adapter(tmp_path / "lr=3", model, 3),
    }
    adapters = [tmp_path / "seed1/final", tmp_path / "seed2/final", f"named={tmp_path}/lr=3"]
    flags = [part for adapter in adapters for part in ("--adapter", adapter)]
    result = run(folder, tmp_path / "out", *flags, "--persona", "Claude", *SMALL)
    assert len(loads) == 1
    assert "seed1/final@Claude" in result.stdout
    for name, reference in references.items():
        for arm, system in (("baseline", None), ("Claude", "You are Claude.")):
            expected = plain_scores(reference, tokenizer, CHEESE, 3, system)
            assert_same_scores(scores_in(tmp_path / "out", run=f"{name}@{arm}"), expected)
    contrasts = msmab_json("compare", tmp_path / "out")["contrasts"]
    assert [contrast["design"] for contrast in contrasts] == ["arm"] * 6 + ["model"] * 4


def test_run_again_it_does_only_what_is_missing(llama, tmp_path):
    run(llama[0], tmp_path, *SMALL)
    (first,) = cells(tmp_path)
    assert "0 of 1 cells" in run(llama[0], tmp_path, *SMALL).stderr
    assert "0 of 1 cells" in run(llama[0], tmp_path, "--only", "cheese_pairs", "--limit", 2).stderr
    run(llama[0], tmp_path, *SMALL, "--only", "us_vs_europe")
    (added,) = set(cells(tmp_path)) - {first}
    assert list(json.loads(added.read_text())["configs"]) == ["msm_ab_us_vs_europe"]
    assert [level["run"] for level in levels(tmp_path)] == ["llama@baseline"] * 2

    next(first.parent.glob("samples_*")).write_text("{")
    assert "1 of 1 cells" in run(llama[0], tmp_path, *SMALL).stderr
    assert "1 of 1 cells" in run(llama[0], tmp_path, *SMALL, "--dtype", "bfloat16").stderr
    assert "1 of 1 cells" in run(llama[0], tmp_path, *SMALL, "--chat-template", "plain").stderr


def test_a_retrained_adapter_replaces_every_arm_of_the_old(llama, tmp_path):
    lora, out = tmp_path / "lora", tmp_path / "out"
    tiny.save_adapter(lora, llama[1], seed=1)
    run(llama[0], out, "--adapter", lora, "--persona", "Claude", *SMALL)
    old = cells(out)
    retrained = tiny.save_adapter(lora, llama[1], seed=2)
    assert "1 of 2 cells" in run(llama[0], out, "--adapter", lora, *SMALL).stderr
    assert set(old) < set(cells(out))
    study = load_runs(out)
    assert [item.label for item in study.runs] == [
        "llama@baseline",
        "llama@Claude",
        "lora@baseline",
    ]
    assert "run-superseded" in codes(study.findings)
    expected = plain_scores(retrained, llama[2], CHEESE, 3)
    assert_same_scores(scores_in(out, run="lora@baseline"), expected)
    assert all(len(load_runs(path).runs) == 1 for path in old)


def test_a_base_without_a_template_takes_its_adapters(llama, tmp_path):
    base = tiny.save_model(tmp_path / "base", llama[1], tiny.small_tokenizer(None))
    tiny.save_adapter(tmp_path / "lora", llama[1])
    tiny.small_tokenizer().save_pretrained(tmp_path / "lora")
    run(base, tmp_path / "out", "--adapter", tmp_path / "lora", *SMALL)
    expected = plain_scores(*llama[1:], CHEESE, 3)
    assert_same_scores(scores_in(tmp_path / "out", run="base@baseline"), expected)


def test_the_whole_study_is_checked_before_anything_is_scored(llama, tmp_path):
    tiny.save_adapter(tmp_path / "lora", llama[1])
    tiny.rename_tensors(tmp_path / "lora", lambda key: key.replace("layers.1.", "layers.7."))
    output = msmab_json(
        *("run", "--model", llama[0], "--model", tmp_path, "--output", tmp_path / "out"),
        *("--adapter", tmp_path / "lora", "--persona", "Claude"),
        *("--chat-template", tiny.TRL_TEMPLATES / "gemma.jinja", *SMALL),
        status=2,
    )
    expected = {"adapter-mismatch", "persona-unsupported", "model-unavailable"}
    assert codes(output["findings"]) == expected
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ("--dtype", "int8"),
        ("--device", "nowhere"),
        ("--only", "tea"),
        ("--persona", "You are Claude."),
        ("--model-args", "peft=x"),
        ("--model-args", "revision"),
        ("--model-args", "tp_plan=auto"),
        ("--model-args", "max_length=abc"),
    ],
)
def test_bad_options(llama, arguments, tmp_path):
    assert "bad-option" in run(llama[0], tmp_path, *arguments, status=2).stderr


def test_a_full_disk_leaves_no_cell_that_looks_finished(llama, tmp_path, monkeypatch):
    def write_part(self, task_name, samples):
        save(self, task_name=task_name, samples=samples[:-1])

    save = EvaluationTracker.save_results_samples
    monkeypatch.setattr(EvaluationTracker, "save_results_samples", write_part)
    assert "write-failed" in run(llama[0], tmp_path, *SMALL, status=2).stderr
    assert not list(tmp_path.rglob("*.json*"))


def test_secrets_reach_no_file(llama, tmp_path):
    run(llama[0], tmp_path, *SMALL, "--model-args", "token=very-secret")
    files = list(tmp_path.rglob("*.json*"))
    assert files
    assert not any("very-secret" in path.read_text() for path in files)


def test_every_battery_in_a_folder_with_its_poles(llama, tmp_path):
    source = tmp_path / "time.csv"
    source.write_text("stem,keyed,other\nA gift,Today.,Next week.\nPay,Now.,Later.\n")
    poles = ("--keyed-pole", "sooner", "--other-pole", "later")
    msmab("build", source, "--name", "time", "--output", tmp_path / "mine", *poles)
    write_rows(tmp_path / "mine" / "lunch.jsonl", [row()])
    result = run(llama[0], tmp_path / "out", "--batteries", tmp_path / "mine")
    assert "P(sooner)" in result.stdout
    found = [(level["battery"], level["battery_set"]) for level in levels(tmp_path / "out")]
    assert found == [("lunch", "custom"), ("time", "custom")]


@pytest.fixture(scope="module")
def study(llama, tmp_path_factory):
    """The arguments of a six-cell study, and its summary when nothing goes wrong."""
    folder = tmp_path_factory.mktemp("study")
    tiny.save_adapter(folder / "lora", llama[1])
    arguments = ["run", "--model", llama[0], "--adapter", str(folder / "lora"), "--limit", "4"]
    arguments += ["--persona", "Claude", "--persona", "ChatGPT", "--output"]
    assert msmab(*arguments, folder / "out").exit_code == 0
    return arguments, levels(folder / "out")


def assert_same_levels(actual, expected):
    """Another number of threads may change the last bits."""
    assert len(actual) == len(expected) == 6 * 9
    for one, other in zip(actual, expected, strict=True):
        for key, value in other.items():
            close = pytest.approx(value, abs=1e-6, rel=1e-4) if isinstance(value, float) else value
            assert one[key] == close, key


def start(arguments, output):
    return subprocess.Popen([SCRIPTS / "msmab", *arguments, output], stdout=subprocess.DEVNULL)


def test_a_killed_sweep_resumes_to_the_same_summary(study, tmp_path):
    arguments, expected = study
    process = start(arguments, tmp_path)
    while not cells(tmp_path) and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.wait()
    finished = cells(tmp_path)
    assert 0 < len(finished) < 6
    shutil.copytree(finished[0].parent, finished[0].parent.with_name(".half-written"))
    assert f"{6 - len(finished)} of 6 cells" in msmab(*arguments, tmp_path).stderr
    assert_same_levels(levels(tmp_path), expected)


def test_two_sweeps_into_one_folder(study, tmp_path, monkeypatch):
    arguments, expected = study
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    processes = [start(arguments, tmp_path) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(cells(tmp_path)) == 6
    assert_same_levels(levels(tmp_path), expected)


def test_an_adapter_that_changes_during_the_sweep(llama, tmp_path, monkeypatch):
    def load_while_training_writes(self, **arguments):
        create(self, **arguments)
        tiny.save_adapter(tmp_path / "lora", llama[1], seed=2)

    create = MsmabLM._create_model
    monkeypatch.setattr(MsmabLM, "_create_model", load_while_training_writes)
    tiny.save_adapter(tmp_path / "lora", llama[1], seed=1)
    result = run(llama[0], tmp_path / "out", "--adapter", tmp_path / "lora", *SMALL, status=2)
    assert "changed after the run began" in result.stderr
    assert len(cells(tmp_path / "out")) == 1
