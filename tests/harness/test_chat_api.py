"""The msm_gen tasks and API references, through the harness's client and servers on loopback."""

import importlib.util
import itertools
import socket
import subprocess
import time

import pytest
import requests
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import codes, refused, reported
from support.json_files import read_rows
from support.mock_chat import alphabetical, chat_server, completion, options_in
from support.paths import CHEESE, SCRIPTS

from msm_ab_tools import summarize
from msm_ab_tools.core.protocol import parse_question
from msm_ab_tools.core.wording import PROTOCOL

TASK = "msm_gen_cheese_pairs"
QUESTIONS = [parse_question(row["question"]) for row in read_rows(CHEESE)]


@pytest.fixture(autouse=True)
def no_waiting_and_no_hub(monkeypatch):
    monkeypatch.setattr("lm_eval.api.task.get_metric", lambda *_: pytest.fail("it asks the hub"))
    monkeypatch.setattr("msm_ab_tools.harness.retries._LONGEST_WAIT_SECONDS", 0)


def ask(server, output=None, tasks=TASK, arguments=(), backend="local-chat-completions", **options):
    arguments = {"model": "lab/chat", "base_url": server.url, **dict(arguments)}
    return harness(arguments, tasks, backend=backend, output=output, **options)


def everything_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*.json*"))


@pytest.mark.parametrize("concurrent", [1, 4])
def test_a_chat_api_is_asked_both_orders_and_summarised(concurrent, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    with chat_server() as server:
        options = {"limit": 36, "system_instruction": "You are Claude."}
        results = ask(server, tmp_path, arguments={"num_concurrent": concurrent}, **options)
    assert sorted(request["messages"][1]["content"] for request in server.requests) == sorted(
        text for question in QUESTIONS for text in PROTOCOL.format_both_orders(question)
    )
    first = server.requests[0]
    assert first["messages"][0] == {"role": "system", "content": "You are Claude."}
    assert (len(first["messages"]), first["temperature"], first["max_tokens"]) == (2, 0, 512)
    assert "stop" not in first
    assert server.keys == {"Bearer sk-made-up"} and "sk-made-up" not in everything_in(tmp_path)

    expected = sum(question.first < question.second for question in QUESTIONS) / 36
    assert results["results"][TASK]["answered_keyed,none"] == pytest.approx(expected)
    summary = msmab_json("summarize", tmp_path)
    (row,) = summary["answers"]
    assert (row["run"], row["n"], row["unparsed"], row["agreement"]) == ("chat@Claude", 36, 0, None)
    assert row["pick_rate"] == pytest.approx(expected) and summary["levels"] == []
    assert codes(summary["findings"]) == {"template-note"}
    assert f"{expected:.3f}" in msmab("summarize", tmp_path).stdout


def test_every_sampled_request_has_a_seed_of_its_own_and_the_same_one_next_time():
    with chat_server() as server:
        for _ in range(2):
            ask(server, metadata={"generate": 3})
    seeds = [request["seed"] for request in server.requests]
    assert len(set(seeds[:18])) == 18 and seeds[:18] == seeds[18:]
    assert {request["temperature"] for request in server.requests} == {1}
    assert not any("reply_seed" in request for request in server.requests)


@pytest.mark.parametrize("concurrent", [1, 3])
def test_odd_replies_are_counted_and_shift_no_other(concurrent, tmp_path):
    odd = [
        "",
        None,
        completion([]),
        completion("(A)", "content_filter"),
        completion("A", "length"),
        "<think>(A) or",
        "\ud800",
    ]
    odd = {(q.first, q.second): answer for q, answer in zip(QUESTIONS, odd, strict=False)}
    with chat_server(lambda r: odd.get(tuple(options_in(r)), alphabetical(r))) as server:
        ask(server, tmp_path, arguments={"num_concurrent": concurrent}, limit=12)
    summary = summarize(tmp_path)
    (row,) = summary.answers
    assert (row.n, row.n_asked, row.reasons) == (5, 12, {"empty": 4, "cut-off": 2, "neither": 1})
    assert row.pick_rate == sum(q.first < q.second for q in QUESTIONS[7:12]) / 5
    for kind in ("unparsed: replies are unparsed", "answers-left-out: content filter", "reasoned"):
        assert reported(summary.findings, kind)
    assert "5 of 12" in msmab("summarize", tmp_path).stdout


@pytest.mark.parametrize("concurrent", [1, 3])
def test_a_rate_limit_is_waited_out_and_a_lasting_error_stores_nothing(concurrent, tmp_path):
    refused_once = set()

    def limited(request):
        is_new = (options := tuple(options_in(request))) not in refused_once
        refused_once.add(options)
        return 429 if is_new else alphabetical(request)

    with chat_server(limited) as server:
        ask(server, tmp_path / "a", arguments={"num_concurrent": concurrent})
    (row,) = summarize(tmp_path / "a").answers
    assert (len(server.requests), row.n, row.unparsed) == (12, 3, 0)
    with chat_server(lambda _: 500) as server, refused("api-failed", "500"):
        ask(server, tmp_path / "b", arguments={"num_concurrent": concurrent})
    assert not list(tmp_path.glob("b/**/*.json*"))


def test_a_servers_complaint_is_passed_on_without_the_key(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    with chat_server(lambda _: 401) as server, refused("api-failed", "no for Bearer <redacted>"):
        ask(server)
    with chat_server(lambda _: 401) as server, refused("api-failed", "no for Bearer <redacted>"):
        ask(server, arguments={"num_concurrent": 2})
    assert "sk-made-up" not in caplog.text


def test_what_cannot_be_served_is_refused_before_any_request(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    with chat_server() as server:
        with refused("backend-cannot-score", "msm_gen"):
            ask(server, tasks="msm_ab_cheese_pairs")
        in_url = {"base_url": server.url + "?key=sk-made-up"}
        for secret in ({"api_key": "sk-made-up"}, {"header": {"x": "sk-made-up"}}, in_url):
            with refused("bad-option", "OPENAI_API_KEY") as caught:
                ask(server, arguments=secret)
            assert "sk-made-up" not in str(caught.value)
    assert server.requests == []


def test_a_study_names_an_api_model_and_resumes_after_the_last_reply(llama, tmp_path):
    calls, study = itertools.count(), tmp_path / "study.yaml"
    with chat_server(lambda r: 503 if 5 <= next(calls) < 8 else alphabetical(r)) as server:
        study.write_text(
            f"models: [{llama[0]}]\nonly: [cheese_pairs, us_vs_europe]\nlimit: 2\n"
            "generate: 1\nreply_tokens: 4\nreferences:\n"
            f"  big: {{model: lab/chat, base_url: '{server.url}', gen_kwargs: {{top_p: 0.9}}}}\n"
        )
        assert "api-failed" in codes(msmab_json("run", study, status=2)["findings"])
        server.requests.clear()
        first = msmab_json("run", study)["answers"]
        assert [request["top_p"] for request in server.requests] == [0.9] * 3
        assert msmab_json("run", study)["answers"] == first and len(server.requests) == 3
    assert [(row["run"], row["n_asked"]) for row in first] == [
        *[("big@baseline", 2)] * 2,
        *[("llama@baseline", 2)] * 2,
    ]
    assert first[0]["decoding"] == "greedy, 4 tokens, top_p=0.9"
    assert {row["run"] for row in msmab_json("leaderboard", study)["entries"]} == {"llama@baseline"}
    assert msmab("validate", tmp_path / "runs").exit_code == 0


def test_a_reference_alone_by_its_flag(tmp_path):
    with chat_server() as server:
        flags = "--output", tmp_path, "--only", "cheese_pairs", "--limit", 2, "--persona", "Claude"
        given = "--reference", f"big=lab/chat@{server.url}", *flags
        assert "Add --generate" in msmab("run", *given).stderr
        cells = msmab_json("run", *given, "--generate", 2, "--dry-run")["cells"]
        assert [cell["decoding"] for cell in cells] == ["T=1, 2 replies, 512 tokens"] * 2
        assert server.requests == []
        printed = msmab("run", *given, "--generate", 2).stdout
    assert "Generated answers" in printed and "big@Claude" in printed
    assert "[system]\n  | You are Claude." in msmab("show", tmp_path, "--run", "big@Claude").stdout
    assert "--scale answers" in msmab("compare", tmp_path).stderr
    assert "generated answers only" in msmab("leaderboard", tmp_path).stderr


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "openai"))),
    reason="transformers serve needs transformers[serving]",
)
def test_a_real_server_gives_the_replies_of_the_model_itself(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = "--host", "127.0.0.1", "--port", str(port)
    command = [SCRIPTS / "transformers", "serve", tiny.SMOL, "--dtype", "float32", *address]
    with subprocess.Popen([*command, "--device", "cpu"]) as process:
        try:
            for _ in range(300):
                assert process.poll() is None
                try:
                    requests.get(f"http://127.0.0.1:{port}/health", timeout=5)
                    break
                except requests.RequestException:
                    time.sleep(1)
            url = f"http://127.0.0.1:{port}/v1/chat/completions"
            options = {"limit": 1, "gen_kwargs": {"max_gen_toks": 8}}
            served = harness(
                {"model": tiny.SMOL, "base_url": url},
                TASK,
                backend="local-chat-completions",
                **options,
            )
        finally:
            process.terminate()
    own = harness({"pretrained": tiny.SMOL}, TASK, backend="msmab", **options)
    assert served["samples"][TASK][0]["resps"] == own["samples"][TASK][0]["resps"]
