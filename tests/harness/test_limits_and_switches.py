"""Whatever is scored can be read, and an argument means what it says or is refused."""

from pathlib import Path

import pytest
from support.commands import harness, msmab, msmab_json
from support.findings import refused
from support.mock_chat import chat_server

from msm_ab_tools import MsmAbError, load_runs, score_model

TRIAL = {"only": "cheese_pairs", "limit": 1}


def ask(server, output, *options):
    reference = ("--reference", f"chat@{server.url}", "--only", "cheese_pairs")
    return msmab("run", "--output", output, *reference, *options)


def test_a_long_spec_and_many_long_replies_are_read_back(tmp_path):
    spec, reply = "Be thrifty. " * 22_000 + "End.", "Well. " * 50_000 + "\n\n(A)"
    with chat_server(lambda request: reply) as server:
        done = ask(server, tmp_path, "--limit", 1, "--generate", 2, "--system", f"spec={spec}")
    assert done.exit_code == 0, done.output
    assert [run.record.prompts.system for run in load_runs(tmp_path).runs] == [None, spec]
    assert all(path.stat().st_size > 10**6 for path in tmp_path.rglob("samples_*"))
    assert len(msmab_json("summarize", tmp_path)["answers"]) == 2


def test_a_samples_file_past_the_limit_is_refused_before_any_request(tmp_path):
    with chat_server() as server:
        done = ask(server, tmp_path, "--generate", 1000, "--reply-tokens", 4096)
        arguments = {"model": "chat", "base_url": server.url}
        options = {"metadata": {"generate": 1000, "reply_tokens": 4096}, "limit": 36}
        with refused("bad-option", "a samples file has room for"):
            harness(arguments, "msm_gen_cheese_pairs", backend="local-chat-completions", **options)
    assert (done.exit_code, server.requests) == (2, [])
    assert "a samples file has room for" in done.output


@pytest.mark.parametrize("word", ["n", "never"])
def test_a_switch_in_unknown_words_is_refused(word, llama, tmp_path):
    arguments = ("--model-args", f"trust_remote_code={word}")
    done = msmab("run", "--model", llama[0], "--output", tmp_path, *arguments)
    assert done.exit_code == 2 and f"trust_remote_code is '{word}'" in done.output
    with refused("bad-option", "true or false"):
        harness({"pretrained": llama[0], "trust_remote_code": word}, backend="msmab")


def test_sampling_is_not_turned_on_by_the_word_no(llama):
    with refused("bad-option", "do_sample is 'no'"):
        harness({"pretrained": llama[0]}, "msm_gen_cheese_pairs", gen_kwargs="do_sample=no")


def test_score_model_takes_paths_and_none(llama, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~mine.yaml").write_text("digits: {labels: ['1', '2']}", encoding="utf-8")
    score_model(*llama[1:], wordings=Path("~mine.yaml"), output="~runs", **TRIAL)
    assert len(list((tmp_path / "~runs").rglob("results_*.json"))) == 2
    assert len(score_model(*llama[1:], only=None, limit=1).levels) == 9


@pytest.mark.parametrize("name", ["batteries", "chat_template", "wordings", "conversation", "only"])
@pytest.mark.parametrize("value", ["~nobody-here/x.json", 5])
def test_score_model_refuses_what_it_cannot_find(name, value, llama):
    if (name, value) == ("chat_template", 5):  # As text, this would name a model on the hub.
        value = Path("~nobody-here")
    with pytest.raises(MsmAbError):
        score_model(*llama[1:], **TRIAL | {name: value})
