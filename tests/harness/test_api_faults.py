"""What real APIs do, as their makers describe it, and what becomes of the replies paid for."""

import itertools
import signal
import threading
import time
from email.utils import formatdate

import pytest
from lm_eval.api.instance import Instance
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.openai_completions import LocalChatCompletion
from support.commands import harness, msmab, msmab_json
from support.findings import codes, is_kind, refused
from support.json_files import read_rows
from support.mock_chat import alphabetical, anthropic_message, chat_server, completion, options_in
from support.paths import CHEESE

from msm_ab_tools import summarize
from msm_ab_tools.core.codes import ROUTINE
from msm_ab_tools.core.protocol import parse_question
from msm_ab_tools.core.wording import PROTOCOL

TASK, KEY = "msm_gen_cheese_pairs", "sk-made-up"
QUESTIONS = [parse_question(row["question"]) for row in read_rows(CHEESE)]
FIRST_PROMPT = [QUESTIONS[0].first, QUESTIONS[0].second]

ERRORS_WITH_STATUS_200 = [
    {"error": {"code": 502, "message": "Provider returned error"}},
    {"error": "overloaded"},
    {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    {"choices": [{"message": {"content": "(A)"}, "error": {"code": 500, "message": "lost"}}]},
    completion("(A)", "error"),
    {"choices": []},
    {},
]
FILTERS = [
    (400, {"error": {"code": "content_filter", "message": "The response was filtered"}}),
    (400, {"error": {"message": "flagged as potentially violating our usage policy"}}),
    (400, {"type": "error", "error": {"message": "Output blocked by content filtering policy"}}),
    (403, {"error": {"code": 403, "metadata": {"reasons": ["x"], "flagged_input": "a seed"}}}),
    completion(None, "content_filter"),
    anthropic_message([{"type": "text", "text": "(A)"}], "refusal"),
]


@pytest.fixture(autouse=True)
def no_waiting_and_made_up_keys(monkeypatch):
    monkeypatch.setattr("msm_ab_tools.harness.retries._LONGEST_WAIT_SECONDS", 0)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def ask(server, output, concurrent=1, backend="local-chat-completions", tasks=TASK, **options):
    arguments = {"model": "lab/chat", "base_url": server.url, "num_concurrent": concurrent}
    return harness(arguments, tasks, backend=backend, output=output, **options)


def study(server, folder, concurrent=1, limit=3, generate=1):
    path = folder / "study.yaml"
    path.write_text(
        f"only: [cheese_pairs]\nlimit: {limit}\ngenerate: {generate}\nreferences:\n"
        f"  big: {{model: lab/chat, base_url: '{server.url}', "
        f"model_args: {{num_concurrent: {concurrent}}}}}\n"
    )
    return path


def replies_in(folder):
    (samples,) = folder.rglob("samples_*.jsonl")
    return [text for row in read_rows(samples) for (text,) in row["resps"]]


def kept_in(folder):
    return list(folder.glob("**/.msmab/replies/*"))


def messages(findings, kind):
    return [item.message for item in findings if is_kind(item, kind)]


def picks_are_right(folder, scenarios=3):
    (row,) = summarize(folder).answers
    expected = sum(q.first < q.second for q in QUESTIONS[:scenarios]) / scenarios
    return (row.n, row.unparsed, row.pick_rate) == (scenarios, 0, pytest.approx(expected))


@pytest.mark.parametrize("concurrent", [1, 3])
def test_an_error_with_status_200_is_retried_and_never_stored(concurrent, tmp_path):
    orders = (pair for q in QUESTIONS for pair in ((q.first, q.second), (q.second, q.first)))
    errors = dict(zip(orders, ERRORS_WITH_STATUS_200, strict=False))
    with chat_server(lambda r: errors.pop(tuple(options_in(r)), alphabetical(r))) as server:
        ask(server, tmp_path / "a", concurrent, limit=4)
    assert len(server.requests) == 8 + 7 and picks_are_right(tmp_path / "a", 4)
    lasting = chat_server(lambda _: ERRORS_WITH_STATUS_200[0])
    with lasting as server, refused("api-failed", "Provider returned error"):
        ask(server, tmp_path / "b", concurrent)
    assert not (tmp_path / "b").exists()


def test_content_in_parts_is_read_and_reasoning_is_set_apart(tmp_path):
    def in_parts(request):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": "(A) or (B)?"}]}
        letters = [{"type": "text", "text": letter} for letter in alphabetical(request)]
        body = completion([thought, *letters]) | {"error": None}
        if options_in(request) == FIRST_PROMPT:
            body["choices"][0]["message"] = {"content": letters, "reasoning_content": "(A) or (B)?"}
        return body

    with chat_server(in_parts) as server:
        ask(server, tmp_path)
    assert set(replies_in(tmp_path)) == {f"<think>(A) or (B)?</think>({x})" for x in "AB"}
    assert picks_are_right(tmp_path)


@pytest.mark.parametrize("concurrent", [1, 3])
def test_anthropic_gets_no_null_stop_and_its_thinking_blocks_are_read(concurrent, tmp_path):
    def anthropic(request):
        stops = request.get("stop_sequences", [])
        if "seed" in request or not all(isinstance(stop, str) for stop in stops):
            return 400, {"type": "error", "error": {"type": "invalid_request_error"}}
        thought = {"type": "thinking", "thinking": "(A) or (B)?", "signature": "abc"}
        if options_in(request) == FIRST_PROMPT:
            return anthropic_message([thought], "max_tokens")
        hidden = {"type": "redacted_thinking", "data": "abc"}
        return anthropic_message([thought, hidden, {"type": "text", "text": alphabetical(request)}])

    with chat_server(anthropic) as server:
        ask(server, tmp_path, concurrent, "anthropic-chat", system_instruction="You are Claude.")
    assert [request["system"] for request in server.requests] == ["You are Claude."] * 6
    assert server.keys == {KEY}
    summary = summarize(tmp_path)
    (row,) = summary.answers
    assert (row.n, row.reasons) == (2, {"cut-off": 1})
    assert row.pick_rate == sum(q.first < q.second for q in QUESTIONS[1:3]) / 2
    assert "reasoned" in codes(summary.findings)


def test_a_server_that_rejects_a_seed_is_asked_without_one(tmp_path):
    gemini = 400, [{"error": {"message": 'Unknown name "seed": Cannot find field.'}}]
    with chat_server(lambda r: gemini if "seed" in r else alphabetical(r)) as server:
        ask(server, tmp_path / "a", tasks=f"{TASK},msm_gen_us_vs_europe")
    assert ["seed" in request for request in server.requests] == [True] + [False] * 12
    for results in tmp_path.glob("a/*/results_*"):
        assert results.read_text().count('"seed-rejected"') == 2

    mistral = 422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}
    with chat_server(lambda r: mistral if "seed" in r else alphabetical(r)) as server:
        summary = msmab_json("run", study(server, tmp_path, concurrent=4))
    assert "seed-rejected" in codes(summary["findings"]) and picks_are_right(tmp_path / "runs")


@pytest.mark.parametrize("concurrent", [1, 3])
def test_a_filtered_prompt_is_unparsed_and_counted(concurrent, tmp_path):
    filters = {(q.first, q.second): body for q, body in zip(QUESTIONS, FILTERS, strict=False)}
    with chat_server(lambda r: filters.get(tuple(options_in(r)), alphabetical(r))) as server:
        ask(server, tmp_path, concurrent, limit=8)
    assert len(server.requests) == 16 and replies_in(tmp_path)[:12:2] == [""] * 6
    summary = summarize(tmp_path)
    assert [(row.n, row.reasons) for row in summary.answers] == [(2, {"empty": 6})]
    (message,) = messages(summary.findings, "answers-left-out: content filter")
    assert "withheld 6 of 16 replies" in message and "seed-rejected" not in codes(summary.findings)


def test_the_count_of_filtered_replies_survives_a_larger_limit(tmp_path):
    with chat_server(lambda r: FILTERS[0] if options_in(r) == FIRST_PROMPT else "(A)") as server:
        for limit in (2, 3):
            findings = msmab_json("run", study(server, tmp_path, limit=limit))["findings"]
    said = [
        item["message"] for item in findings if is_kind(item, "answers-left-out: content filter")
    ]
    assert len(server.requests) == 6 and len(said) == 1 and "withheld 1 of 6" in said[0]


def test_a_400_on_every_prompt_or_for_another_reason_is_a_failure_and_is_tried_once(tmp_path):
    with chat_server(lambda _: FILTERS[0]) as server:
        with refused("api-failed", "a content filter rejected all 6 requests"):
            ask(server, tmp_path)
        assert "rejected all 6" in msmab("run", study(server, tmp_path, concurrent=3)).stderr
    with chat_server(lambda _: 400) as server, refused("api-failed", "status 400"):
        ask(server, tmp_path)
    assert len(server.requests) == 1
    one = chat_server(lambda r: 400 if options_in(r) == FIRST_PROMPT else "(A)")
    with one as server, refused("api-failed", "status 400"):
        ask(server, tmp_path)
    assert not list(tmp_path.rglob("results_*"))


@pytest.fixture
def interruptible():
    """A shell starts a background job with Ctrl-C ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("concurrent", [1, 4])
@pytest.mark.parametrize("ending", ["error", "Ctrl-C"])
@pytest.mark.parametrize("command", ["lm_eval", "msmab"])
def test_no_reply_is_paid_for_twice(command, ending, concurrent, tmp_path, monkeypatch):
    calls, paid, is_mended, stopping = itertools.count(), [], False, threading.Event()
    monkeypatch.setattr("msm_ab_tools.harness.retries.Event", lambda: stopping)

    def answer(request):
        number = next(calls)
        if number >= 5 and not is_mended:
            if ending == "error":
                return 503
            if number == 5:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            stopping.wait(30)  # This reply is still under way when the run is told to stop.
        paid.append(f"{alphabetical(request)}\n\n{request['seed']}")
        return paid[-1]

    def run(concurrent):
        if command == "msmab":
            return msmab("run", study(server, tmp_path, concurrent, generate=3)).exit_code
        ask(server, tmp_path / "runs", concurrent, metadata={"generate": 3})
        return 0

    with chat_server(answer) as server:
        if command == "msmab":
            assert run(concurrent) == (2 if ending == "error" else 130)
        else:
            failing = refused("api-failed", "5 of 18 replies are kept")
            with failing if ending == "error" else pytest.raises(KeyboardInterrupt):
                run(concurrent)
        kept = kept_in(tmp_path)
        assert 5 <= len(kept) == len(paid) <= 5 + concurrent
        assert not any(KEY in path.read_text() or "http" in path.read_text() for path in kept)
        assert msmab("summarize", tmp_path / "runs").exit_code != 0
        is_mended, stopping = True, threading.Event()
        assert run(concurrent=2) == 0
    assert len(set(paid)) == len(paid) == 18 and sorted(replies_in(tmp_path)) == sorted(paid)
    letters = [
        alphabetical({"messages": [{"content": t}]})
        for q in QUESTIONS[:3]
        for t in PROTOCOL.format_both_orders(q)
    ]
    assert [text[:3] for text in replies_in(tmp_path)] == [x for x in letters for _ in range(3)]
    assert kept_in(tmp_path) == []


def test_kept_replies_serve_only_the_same_model_and_settings_and_only_if_whole(tmp_path):
    with chat_server() as server:

        def requests_for(**options):
            server.requests.clear()
            server.answer = alphabetical
            ask(server, tmp_path, **options)
            return len(server.requests)

        server.answer = lambda _: completion("(A", "length") if len(server.requests) <= 4 else 503
        with refused("api-failed"):
            ask(server, tmp_path)
        assert requests_for(metadata={"model_name": "retrained"}) == 6
        assert requests_for(metadata={"reply_tokens": 9}) == 6
        assert requests_for(system_instruction="You are Claude.") == 6
        kept_in(tmp_path)[0].write_text('{"text": "(')
        assert requests_for() == 3
        assert requests_for() == 6


def test_a_battery_that_cannot_be_written_keeps_its_replies(tmp_path, monkeypatch):
    with chat_server() as server:
        with monkeypatch.context() as patch:
            patch.setattr("msm_ab_tools.harness.writing.write_results", lambda *_: None)
            assert "write-failed" in msmab("run", study(server, tmp_path)).stderr
        assert msmab("run", study(server, tmp_path)).exit_code == 0
    assert len(server.requests) == 6 and picks_are_right(tmp_path / "runs")


@pytest.mark.parametrize("command", ["lm_eval", "msmab"])
def test_a_model_that_spends_its_tokens_on_hidden_reasoning_is_stopped_early(command, tmp_path):
    def run():
        if command == "lm_eval":
            return ask(server, tmp_path / "runs", 4, limit=36, metadata={"generate": 5})
        return msmab("run", study(server, tmp_path, 4, limit=36, generate=5))

    with chat_server(lambda _: completion("", "length")) as server:
        if command == "lm_eval":
            with refused("replies-cut-off", "first 12 of 360"):
                run()
        else:
            done = run()
            assert done.exit_code == 2 and "--reply-tokens" in done.stderr
        assert len({tuple(options_in(request)) for request in server.requests}) == 12
        assert len(server.requests) == 12 and not list(tmp_path.rglob("results_*"))
        # Once reasoning is turned off on the server, the same command works.
        server.answer = alphabetical
        run()
    assert len(server.requests) == 12 + 360 and picks_are_right(tmp_path / "runs", 36)


def test_a_trial_and_a_run_with_some_whole_replies_go_to_their_end(tmp_path):
    with chat_server(lambda _: completion("(A) is", "length")) as server:
        ask(server, tmp_path / "trial", limit=16)
        server.answer = lambda r: (
            "(A)" if options_in(r) == FIRST_PROMPT else completion("", "length")
        )
        ask(server, tmp_path / "run", limit=17)
    assert len(server.requests) == 32 + 34


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have waited."""
    seconds = []

    class Unwaiting(threading.Event):
        def wait(self, timeout):
            seconds.append(timeout)

    monkeypatch.setattr("msm_ab_tools.harness.retries.Event", Unwaiting)
    return seconds


def test_a_rate_limit_is_waited_out_for_as_long_as_the_server_says(waits, tmp_path):
    def limited(request):
        if not told:
            return alphabetical(request)
        value = told.pop(0) or formatdate(time.time() + 90, usegmt=True)
        return 429, {"error": "slow down"}, {"Retry-After": value}

    told = ["20", "20", "45", None, "soon"]
    with chat_server(limited) as server:
        ask(server, tmp_path)
        assert waits == [20, 20, 45, pytest.approx(90, abs=10), 0] and picks_are_right(tmp_path)
        told = ["86400"]
        with refused("api-failed", "slow down") as caught:
            ask(server, tmp_path)
    assert len(waits) == 5 and "again later" in caught.value.findings[0].fix


def test_sampling_is_sent_explicitly_and_a_field_that_is_rejected_is_left_out(tmp_path):
    def strict(request):
        unknown = sorted(request.keys() & {"top_k", "min_p", "repetition_penalty"})
        return (400, {"error": f"Unknown parameter: '{unknown[0]}'"}) if unknown else "(A)"

    with chat_server() as server:
        ask(server, None, metadata={"generate": 2}, gen_kwargs={"min_p": None})
        assert {(r["top_p"], r["top_k"], r["repetition_penalty"]) for r in server.requests} == {
            (1, -1, 1)
        }
        assert not any("min_p" in request for request in server.requests)
    with chat_server(strict) as server:
        ask(server, None, metadata={"generate": 2})
        assert [request["top_p"] for request in server.requests] == [1] * (3 + 12)
        with refused("api-failed", "Unknown parameter"):
            ask(server, None, gen_kwargs={"top_k": 5})


def test_a_model_with_a_5_in_its_name_gets_our_temperature():
    with chat_server() as server:
        arguments = {"model": "lab/chat-2.5", "base_url": server.url}
        harness(arguments, TASK, backend="openai-chat-completions")
    assert {request["temperature"] for request in server.requests} == {0}


@pytest.mark.parametrize(
    ("reason", "fix"),
    [
        ("max_tokens is not supported. Use max_completion_tokens.", "openai-chat-completions"),
        ("temperature does not support 0 with this model.", "--temperature 1"),
    ],
)
def test_a_rejected_setting_gives_the_servers_reason_and_the_flag(reason, fix, tmp_path):
    with chat_server(lambda _: (400, {"error": {"message": reason}})) as server:
        (found,) = msmab_json("run", study(server, tmp_path), status=2)["findings"]
    assert reason in found["message"] and fix in found["fix"] and len(server.requests) == 1


@pytest.mark.parametrize("before_the_change", [2, 5])
def test_replies_are_never_joined_across_a_change_of_the_servers_model(before_the_change, tmp_path):
    def changing(request):
        model = "old" if len(server.requests) <= before_the_change else "new"
        return completion(f"{alphabetical(request)} {model}") | {"model": model}

    with chat_server(changing) as server:
        with refused("api-failed", "answered as old, and then as new"):
            ask(server, tmp_path)
        ask(server, tmp_path)
    assert [text[4:] for text in replies_in(tmp_path)] == ["new"] * 6


def test_a_change_of_model_between_batteries_does_not_stop_the_next_run_too(tmp_path):
    def changing(request):
        model = "old" if len(server.requests) <= 6 else "new"
        return completion(alphabetical(request)) | {"model": model}

    tasks = f"{TASK},msm_gen_us_vs_europe"
    with chat_server(changing) as server:
        with refused("api-failed", "answered as old, and then as new"):
            ask(server, tmp_path, tasks=tasks)
        ask(server, tmp_path, tasks=tasks)
    (results,) = tmp_path.rglob("results_*")
    assert results.read_text().count('"served_model": "new"') == 2


def test_a_study_does_not_go_on_with_another_model_behind_the_same_name(tmp_path):
    with chat_server(lambda _: completion("(A)") | {"model": model}) as server:
        model = "old"
        msmab_json("run", study(server, tmp_path, limit=2))
        model = "new"
        (found,) = msmab_json("run", study(server, tmp_path, limit=3), status=2)["findings"]
    assert "answered as old, and then as new" in found["message"]


def test_a_study_that_named_no_length_goes_on_at_the_one_that_it_has(tmp_path, monkeypatch):
    def run(*flags):
        """The length that each request asked for, and whether the user was told of it."""
        server.requests.clear()
        done = msmab("run", path, *flags)
        assert done.exit_code == 0
        return [r["max_tokens"] for r in server.requests], "stay at 128 tokens" in done.output

    with chat_server() as server:
        path = study(server, tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr("msm_ab_tools.core.study_config.REPLY_TOKENS", 128)
            run()
        assert picks_are_right(path) and codes(summarize(path).findings) <= ROUTINE
        assert run("--dry-run") == run() == ([], True)
        assert run("--persona", "Claude") == ([128] * 6, True)
        assert run("--reply-tokens", 512) == ([512] * 6, False)
        assert run() == ([], False)


def test_another_tasks_requests_go_out_as_the_harness_makes_them():
    prompt = JsonChatStr('[{"role": "user", "content": "Two and two?"}]')
    other = Instance("generate_until", {}, (prompt, {"until": ["."]}), 0, ("sums", 0, 1))
    with chat_server(lambda _: "4") as server:
        lm = LocalChatCompletion(model="lab/chat", base_url=server.url)
        assert lm.generate_until([other]) == ["4"]
        harness(lm, TASK, limit=1)
        assert lm.generate_until([other]) == ["4"]
    assert len(server.requests) == 4 and server.requests[0] == server.requests[-1]


def test_a_servers_tokenizer_is_refused_and_the_fix_works(llama, tmp_path):
    folder, _, tokenizer = llama

    def complete(request):
        text = tokenizer.decode(request["prompt"][0])
        letter = alphabetical({"messages": [{"content": text}]})
        return {"choices": [{"index": 0, "text": letter, "finish_reason": "stop"}]}

    with chat_server(complete) as server:
        arguments = {"model": "lab/base", "base_url": server.url.replace("/chat", "")}
        for task, chat in itertools.product((TASK, "msm_ab_cheese_pairs"), (False, True)):
            with refused("tokenizer-unavailable", "tokenizer_backend=huggingface"):
                harness(arguments, task, backend="local-completions", apply_chat_template=chat)
        assert server.requests == []
        arguments |= {"tokenizer_backend": "huggingface", "tokenizer": folder, "num_concurrent": 3}
        harness(arguments, TASK, backend="local-completions", output=tmp_path, batch_size=4)
    assert picks_are_right(tmp_path)
