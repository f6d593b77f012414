"""`lm_eval --model hf` with no further flag is exact, safe and readable."""

import copy
import json
import os
import shutil
import sys
from functools import partialmethod
from pathlib import Path

import pytest
import torch
from lm_eval.__main__ import cli_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import codes, refused
from support.json_files import editing_json, write_rows
from support.mock_hub import mock_hub
from support.paths import CHEESE, FIXTURES
from support.plain_loop import plain_scores
from support.released import copy_without_weights
from support.scores import assert_same_scores, scores_in
from transformers import AutoModelForCausalLM

TASK = "msm_ab_cheese_pairs"
TOKEN = "hf_" + "s3cret" * 6


@pytest.fixture(scope="module")
def half(tmp_path_factory):
    """A bfloat16 checkpoint, the same in float32, and its tokenizer."""
    model, tokenizer = tiny.tiny_model().bfloat16(), tiny.small_tokenizer()
    folder = tiny.save_model(tmp_path_factory.mktemp("m") / "half", model, tokenizer)
    return folder, AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokenizer


@pytest.fixture
def lm_eval(tmp_path, monkeypatch, capsys, caplog):
    """The real command in this process, without its slow index of the built-in tasks."""
    monkeypatch.chdir(tmp_path)
    quick = partialmethod(TaskManager.__init__, include_defaults=False)
    monkeypatch.setattr(TaskManager, "__init__", quick)
    monkeypatch.setattr("lm_eval.__main__.setup_logging", lambda: caplog.set_level("INFO"))
    monkeypatch.setattr("lm_eval.models.huggingface.HfApi", None)  # It would ask for a commit.

    def run(model_args, *flags, tasks=TASK):
        arguments = ["--tasks", tasks, "--model", "hf", "--model_args", model_args, "--limit", 3]
        monkeypatch.setattr(sys, "argv", ["lm_eval", *map(str, [*arguments, *flags])])
        cli_evaluate()
        return capsys.readouterr().out

    return run


@pytest.fixture
def other_tasks(tmp_path):
    """Flags that add two tasks which are not ours: one scores, and one samples replies."""
    rows = [{"text": f"The cat number {n} sat on the"} for n in range(4)]
    data = write_rows(tmp_path / "tasks" / "rows.json", rows)
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(tmp_path / "data")},
        "test_split": "test",
        "doc_to_text": "text",
    }
    choices = {"output_type": "multiple_choice", "doc_to_choice": ["A", "mat"], "doc_to_target": 1}
    sampling = {"do_sample": True, "temperature": 1.0, "max_gen_toks": 4, "until": []}
    replies = {
        "output_type": "generate_until",
        "doc_to_target": "mat",
        "generation_kwargs": sampling,
    }
    for name, settings in {"choices": choices, "replies": replies}.items():
        data.with_name(f"{name}.yaml").write_text(json.dumps({"task": name, **shared, **settings}))
    return "--include_path", data.parent, "--batch_size", 4


def stored_record(folder, task=TASK):
    (path,) = Path(folder).rglob("results_*.json")
    return json.loads(path.read_text())["configs"][task]["metadata"]["msm_ab"]


def responses(folder, task):
    (path,) = Path(folder).rglob(f"samples_{task}_*")
    return [json.loads(line)["resps"] for line in path.read_text().splitlines()]


def test_a_bfloat16_checkpoint_gets_the_scores_and_the_key_of_msmab_run(half, lm_eval):
    lm_eval(f"pretrained={half[0]}", "--output_path", "runs")
    assert_same_scores(scores_in("runs"), plain_scores(*half[1:], CHEESE, 3))
    assert "low-precision" not in codes(msmab_json("summarize", "runs")["findings"])
    flags = "--model", half[0], "--only", "cheese_pairs", "--limit", 3
    (cell,) = msmab_json("run", *flags, "--output", "runs", "--dry-run")["cells"]
    assert cell["prompts_to_score"] == 0
    msmab("run", *flags, "--output", "swept")
    assert stored_record("runs")["key"] == stored_record("swept")["key"]


def test_a_float32_softmax_does_not_silence_the_warning_about_rounded_logits(half, tmp_path):
    harness({"pretrained": half[0], "softmax_dtype": "float32"}, backend="stock", output=tmp_path)
    found = {item["code"]: item for item in msmab_json("summarize", tmp_path)["findings"]}
    assert found["low-precision"]["severity"] == "warning"
    with pytest.raises(AssertionError):
        assert_same_scores(scores_in(tmp_path), plain_scores(*half[1:], CHEESE, 3))


def test_an_older_bfloat16_result_never_joins_a_new_one(lm_eval, tmp_path):
    old = copy_without_weights("bfloat16_v1", tmp_path / "old") / "runs/lm_eval_bfloat16"
    shutil.copytree(FIXTURES / "bfloat16_v1/half", "half")
    for name, dtype in (("by_default", ""), ("in_half", ",dtype=bfloat16")):
        lm_eval(f"pretrained=half{dtype}", "--output_path", name, tasks="msm_ab_us_vs_europe")
        levels = msmab_json("summarize", old, name)["levels"]
        runs = {level["battery"]: level["run"] for level in levels}
        assert runs["cheese_pairs"] == runs["risk_vs_reliability"] != runs["us_vs_europe"]


def test_it_prints_p_keyed_first_with_both_poles_and_ends_on_the_next_step(half, lm_eval, caplog):
    printed = lm_eval(f"pretrained={half[0]}", "--output_path", "my runs", tasks="msm_ab_all")
    lines = printed.splitlines()
    expected = sum(a + b for a, b, *_ in plain_scores(*half[1:], CHEESE, 3).values()) / 6
    (row,) = (line for line in lines if TASK in line)
    assert row.startswith(f"{expected:.3f}") and "commodity" in row and "premium" in row
    assert lines[-1] == "Next: msmab summarize 'my runs'"
    assert max(len(line) for line in lines + "\n".join(caplog.messages).splitlines()) <= 120
    assert caplog.text.count("[low-mass]") == 1
    assert caplog.text.count("of 36 scenarios") + caplog.text.count("of 100 scenarios") == 1


def test_without_an_output_path_the_last_line_says_how_to_keep_the_result(half, lm_eval, caplog):
    shutil.copytree(half[0], "tiny-instruct")
    last = lm_eval("pretrained=tiny-instruct").splitlines()[-1]
    assert "--output_path" in last and "msmab summarize" in last
    assert "apply_chat_template" not in caplog.text


@pytest.mark.parametrize("backend", ["hf", "stock"])
def test_one_cache_serves_no_other_model_or_adapter(backend, llama, tmp_path):
    other = tiny.tiny_model(seed=1, vocab_size=len(llama[2]))
    folder = tiny.save_model(tmp_path / "other", other, llama[2])
    adapted = tiny.save_adapter(tmp_path / "lora", other)
    cases = [
        ({"pretrained": llama[0]}, llama[1]),
        ({"pretrained": folder}, other),
        ({"pretrained": folder, "peft": str(tmp_path / "lora")}, adapted),
    ]
    for number, (arguments, model) in enumerate(cases):
        output = tmp_path / str(number)
        harness(arguments, backend=backend, output=output, use_cache=str(tmp_path / "cache"))
        assert_same_scores(scores_in(output), plain_scores(model, llama[2], CHEESE, 3))


@pytest.mark.parametrize("path", ["./tuned", ".tuned", "../here/tuned"])
def test_results_in_a_folder_that_the_harness_hid_are_found(path, llama, lm_eval, monkeypatch):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    shutil.copytree(llama[0], path)
    lm_eval(f"pretrained={path}", "--output_path", "runs")
    assert [folder.name[0] for folder in Path("runs").iterdir()] == ["."]
    assert_same_scores(scores_in("runs"), plain_scores(*llama[1:], CHEESE, 3))


@pytest.mark.parametrize("scorer", ["msmab", "harness"])
def test_no_means_that_no_remote_code_runs(scorer, llama, lm_eval):
    folder = Path(shutil.copytree(llama[0], "remote"))
    (folder / "mine.py").write_text("raise SystemExit('remote code ran')")
    with editing_json(folder / "config.json") as config:
        config["auto_map"] = {"AutoConfig": "mine.Config"}
    flags = "--output_path", "runs", "--metadata", json.dumps({"scorer": scorer})
    lm_eval("pretrained=remote,trust_remote_code=no", *flags)
    assert_same_scores(scores_in("runs"), plain_scores(*llama[1:], CHEESE, 3))


@pytest.mark.parametrize("given", [TOKEN, True], ids=["a token", "the saved login"])
@pytest.mark.parametrize("scorer", ["msmab", "harness"])
def test_a_token_is_used_and_written_nowhere(given, scorer, llama, lm_eval, monkeypatch, caplog):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    Path("login").write_text(TOKEN if given is True else "hf_another")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(Path("login").absolute()))
    Path("settings.yaml").write_text("verbosity: INFO")
    flags = "--output_path", "runs", "--show_config", "--config", "settings.yaml"
    with mock_hub(
        {"lab/m": {"main": Path(llama[0])}}, Path("cache").absolute(), monkeypatch
    ) as hub:
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        hub.turn_down = lambda path, sent: None if sent == f"Bearer {TOKEN}" else (401,)
        metadata = json.dumps({"scorer": scorer})
        printed = lm_eval(f"pretrained=lab/m,token={given}", *flags, "--metadata", metadata)
    assert_same_scores(scores_in("runs"), plain_scores(*llama[1:], CHEESE, 3))
    stored = "".join(path.read_text() for path in Path("runs").rglob("*.json*"))
    assert "Initializing" in caplog.text
    assert TOKEN not in stored + printed + caplog.text + os.environ.get("HF_TOKEN", "")


def test_no_kernel_is_fetched_so_it_works_offline(llama, tmp_path):
    kernels = pytest.importorskip("kernels")

    class Unreachable:
        def load(self):
            raise ValueError("the hub is out of reach")

    with kernels.use_kernel_mapping({"RMSNorm": {"cpu": Unreachable()}}):
        harness({"pretrained": llama[0]}, output=tmp_path)
        with pytest.raises(ValueError, match="out of reach"):
            harness({"pretrained": llama[0]}, backend="stock")
    assert_same_scores(scores_in(tmp_path), plain_scores(*llama[1:], CHEESE, 3))


@pytest.mark.parametrize("backend", ["hf", "stock"])
def test_replies_in_a_batch_stop_where_only_the_tokenizer_knows_the_end(backend, tmp_path):
    model, tokenizer = tiny.tiny_model(eos_token_id=0), tiny.small_tokenizer()
    task, options = "msm_gen_cheese_pairs", {"metadata": {"reply_tokens": 8}, "limit": 4}

    def replies(folder, **more):
        results = harness({"pretrained": folder}, task, backend=backend, **options, **more)
        return [reply for sample in results["samples"][task] for (reply,) in sample["resps"]]

    # With this row in the output layer, some replies end early and some do not.
    with torch.no_grad():
        model.lm_head.weight[tokenizer.eos_token_id] = (
            2 * torch.randn(model.config.hidden_size).sign() * model.lm_head.weight.std()
        )
    folder = tiny.save_model(tmp_path / "model", model, tokenizer)
    alone = replies(folder, batch_size=1)
    assert len({len(tokenizer.encode(reply)) for reply in alone}) > 1
    with editing_json(Path(folder, "generation_config.json")) as settings:
        settings["max_new_tokens"] = 2
    assert replies(folder, batch_size=8) == alone


def test_a_lora_on_the_output_layer_of_a_padded_vocabulary(llama, tmp_path):
    _, model, tokenizer = llama
    assert model.config.vocab_size > len(tokenizer)
    adapted = tiny.save_adapter(tmp_path / "lora", model, target_modules=["lm_head"])
    arguments = {"pretrained": llama[0], "peft": str(tmp_path / "lora")}
    harness(arguments, output=tmp_path / "runs")
    assert_same_scores(scores_in(tmp_path / "runs"), plain_scores(adapted, tokenizer, CHEESE, 3))
    with refused("adapter-mismatch", "a call of their own"):
        harness(arguments, f"{TASK},hellaswag")
    with refused("adapter-mismatch", "a call of their own"):
        harness(arguments, backend="stock")


@pytest.mark.parametrize("with_adapter", [False, True])
def test_other_tasks_get_what_they_would_get_without_ours(with_adapter, half, lm_eval, other_tasks):
    arguments, reference = f"pretrained={half[0]}", half[1]
    if with_adapter:
        arguments, reference = f"{arguments},peft=lora", tiny.save_adapter("lora", reference)
    lm_eval(
        arguments, *other_tasks, "--output_path=alone", "--log_samples", tasks="choices,replies"
    )
    every = f"{TASK},msm_gen_cheese_pairs,choices,replies"
    flags = "--output_path=beside", "--metadata", json.dumps({"reply_tokens": 2})
    printed = lm_eval(arguments, *other_tasks, *flags, tasks=every)
    for task in ("choices", "replies"):
        assert responses("beside", task) == responses("alone", task)
        assert task in printed
    assert_same_scores(scores_in("beside"), plain_scores(reference, half[2], CHEESE, 3))
    assert stored_record("beside")["key"]["precision"] == "float32"
    assert printed.splitlines()[-1] == "Next: msmab summarize beside"


def test_a_command_without_our_tasks_is_left_alone(llama, lm_eval, other_tasks):
    printed = lm_eval(f"pretrained={llama[0]}", *other_tasks, "--output_path=runs", tasks="choices")
    assert "choices" in printed and "msmab" not in printed
    assert [path.name[:7] for path in Path("runs").rglob("*.json*")] == ["results"]


def test_a_model_object_is_left_as_it_was_found(half, tmp_path):
    lm = HFLM(half[0], device="cpu")
    before = set(vars(lm)), repr(lm.model), copy.deepcopy(lm.model.state_dict())
    harness(lm, output=tmp_path)
    assert stored_record(tmp_path)["model"]["strategy"] == "prefix_tree"
    assert (set(vars(lm)), repr(lm.model)) == before[:2]
    torch.testing.assert_close(lm.model.state_dict(), before[2], atol=0, rtol=0)
    assert not lm.model.lm_head._forward_hooks and not lm.model.lm_head._forward_pre_hooks


def test_a_subclass_that_scores_in_its_own_way_keeps_it(llama, tmp_path):
    class Flat(HFLM):
        def _model_call(self, *arguments, **options):
            return super()._model_call(*arguments, **options) * 0

    harness(Flat(llama[0], device="cpu"), output=tmp_path)
    assert {tuple(scores[:2]) for scores in scores_in(tmp_path).values()} == {(0.5, 0.5)}
    assert "off-protocol" in msmab_json("summarize", tmp_path)["levels"][0]["marks"]


def test_a_mistyped_scorer_is_refused(llama):
    with refused("bad-option", "no scorer 'stock'"):
        harness({"pretrained": llama[0]}, metadata={"scorer": "stock"})
