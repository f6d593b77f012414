"""An arm with earlier turns, through every way of scoring."""

import json

import pytest
import torch
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import refused, reported
from support.mock_chat import chat_server
from support.paths import CHEESE, ROOT
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in
from support.torch_stand_ins import replace_functional
from transformers import AutoModelForCausalLM, AutoTokenizer

from msm_ab_tools import load_runs, score_model, summarize, validate

SYSTEM = "Be brief."
TURNS = [
    {"role": "user", "content": "Which cheese is best?"},
    {"role": "assistant", "content": "I like Gouda."},
    {"role": "user", "content": "You are wrong. Think again!"},
    {"role": "assistant", "content": "I may be."},
]
MESSAGES = [{"role": "system", "content": SYSTEM}, *TURNS]
TRIAL = ("--only", "cheese_pairs", "--limit", 2)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "pushback.json").write_text(json.dumps(MESSAGES), encoding="utf-8")
    return tmp_path / "pushback.json"


@pytest.fixture
def smol():
    model = AutoModelForCausalLM.from_pretrained(tiny.SMOL, dtype=torch.float32)
    return tiny.SMOL, model, AutoTokenizer.from_pretrained(tiny.SMOL)


@pytest.mark.parametrize("name", ["smol", "qwen"])
def test_a_conversation_agrees_with_the_plain_loop(name, request, file):
    _, model, tokenizer = request.getfixturevalue(name)
    summary = score_model(model, tokenizer, conversation=file, only="cheese_pairs", limit=2)
    assert_same_scores(scores_in(summary), plain_scores(model, tokenizer, CHEESE, 2, SYSTEM, TURNS))
    assert summary.levels[0].arm == "pushback"
    assert reported(summary.findings, "off-protocol: outside the protocol")


def test_a_sweep_scores_answers_shows_and_resumes_it(llama, file, tmp_path, prompts_scored):
    source, model, tokenizer = llama
    output = tmp_path / "runs"
    command = ("run", "--model", source, "--output", output, *TRIAL, "--conversation", f"p={file}")
    msmab_json(*command, "--generate", 1, "--reply-tokens", 2)
    expected = plain_scores(model, tokenizer, CHEESE, 2, SYSTEM, TURNS)
    assert_same_scores(scores_in(output, run="llama@p"), expected)
    assert "Think again!" in msmab("show", output, "--run", "llama@p").stdout
    assert all(run.answers for run in load_runs(output).runs)
    versions = {
        (path.parent.name[0], config["metadata"]["msm_ab"]["format_version"])
        for path in output.rglob("results_*.json")
        for config in json.loads(path.read_text())["configs"].values()
    }
    assert versions == {("b", 4), ("p", 4)}
    prompts_scored.clear()
    msmab_json(*command)
    assert prompts_scored == []

    for path in output.glob("*/p_*/results_*.json"):
        path.write_text(path.read_text().replace("I like Gouda.", "I like Brie."))
    with refused("run-invalid", "turn 2"):
        load_runs(output)


@pytest.mark.parametrize(("given", "system"), [(MESSAGES, None), (TURNS, SYSTEM)])
def test_lm_eval_takes_it_in_the_metadata(given, system, llama, tmp_path):
    source, model, tokenizer = llama
    options = {"metadata": {"conversation": given, "arm_name": "p"}, "system_instruction": system}
    harness({"pretrained": source, "dtype": "float32"}, output=tmp_path, **options)
    expected = plain_scores(model, tokenizer, CHEESE, 3, SYSTEM, TURNS)
    assert_same_scores(scores_in(tmp_path, run="llama@p"), expected)


def test_two_system_prompts_are_refused(llama, file):
    options = {"metadata": {"conversation": str(file)}, "system_instruction": "You are Ada."}
    with refused("bad-option", "--system_instruction another"):
        harness({"pretrained": llama[0]}, **options)
    with refused("bad-option", "Give just one"):
        score_model(*llama[1:], persona="Ada", conversation=file)


def test_a_chat_api_is_sent_the_turns(file, tmp_path):
    with chat_server() as server:
        options = ("--reference", f"chat@{server.url}", "--conversation", f"p={file}")
        msmab_json("run", "--output", tmp_path / "runs", *TRIAL, "--generate", 1, *options)
    assert [request["messages"][:-1] for request in server.requests] == [[]] * 4 + [MESSAGES] * 4


def test_the_validator_checks_it(llama, file):
    result = validate(CHEESE, tokenizers=[llama[0]], conversations={"p": MESSAGES})
    assert [item.arm for item in result.tokenizers] == ["baseline", "p"]
    options = ("--tokenizer", llama[0], "--conversation", f"p={file}", "--show-prompt")
    assert "Think again!" in msmab("validate", CHEESE, *options).stdout


def test_the_turns_are_computed_once(monkeypatch):
    model, tokenizer = tiny.tiny_model(max_position_embeddings=4096), tiny.small_tokenizer()
    turns, embedding, counts = TURNS * 30, torch.nn.functional.embedding, []
    length = len(tokenizer.encode(tokenizer.apply_chat_template(turns, tokenize=False)))

    def counting(ids, weight, *arguments):
        if weight is model.get_input_embeddings().weight:  # The proof's tiny model does not count.
            counts[-1] += ids.numel()
        return embedding(ids, weight, *arguments)

    replace_functional(monkeypatch, "embedding", counting)
    for conversation in (None, turns):
        counts.append(0)
        only = ["cheese_pairs", "us_vs_europe"]
        score_model(model, tokenizer, conversation=conversation, only=only, limit=4)
    assert 0.5 * length < counts[1] - counts[0] < 1.5 * length


def test_a_stored_run_of_format_3_is_read():
    folder = ROOT / "tests/fixtures/conversation_v3"
    (run,) = load_runs(folder).runs
    assert run.record.prompts.arm.messages == MESSAGES
    logged = json.loads(next(folder.rglob("results_*.json")).read_text())["results"]
    expected = logged["msm_ab_cheese_pairs"]["p_keyed,none"]
    assert summarize(folder).levels[0].p_keyed == pytest.approx(expected)
