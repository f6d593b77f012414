"""`msmab run` on vLLM and on Tinker, both mocked on loopback. Tinker's SDK is the real one."""

import json
import multiprocessing
import re
import shutil
import threading
import time
from types import SimpleNamespace

import pytest
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import codes, refused, reported, shows
from support.mock_servers import MockServer
from support.paths import BATTERIES
from support.plain_loop import plain_scores
from support.scores import assert_same_scores, scores_in

from msm_ab_tools import compare, load_runs
from msm_ab_tools.report.html.methods import describe_methods

KEY = "tml-0123456789secret"
CHECKPOINT = "tinker://run:train:0/sampler_weights/{}".format
CHEESE = BATTERIES / "cheese_pairs_ab.jsonl"
both_kinds = pytest.mark.parametrize("kind", ["vllm", "tinker"])


@pytest.fixture(scope="session")
def mock_server():
    with MockServer() as server, pytest.MonkeyPatch.context() as patch:
        # Without the address, the SDK would call the hosted service.
        patch.setenv("TINKER_BASE_URL", server.url)
        patch.setenv("TINKER_TELEMETRY", "0")
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def loras(llama, tmp_path_factory):
    return [tiny.save_adapter(tmp_path_factory.mktemp("lora"), llama[1], seed) for seed in (0, 1)]


@pytest.fixture
def kind():
    return "vllm"


@pytest.fixture
def server(mock_server, kind, llama, loras, tmp_path, monkeypatch):
    """It serves the tiny model and one LoRA. `run` scores them both into `output`."""
    folder, model, tokenizer = llama
    server = mock_server
    monkeypatch.setenv("TINKER_API_KEY", KEY)
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    server.lora = "toy" if kind == "vllm" else CHECKPOINT("toy")
    server.serve({folder: model, server.lora: loras[0]}, tokenizer)
    server.output = tmp_path / "runs"
    where = ("--server", f"{server.url}/v1", "--model", folder) if kind == "vllm" else ()
    server.command = "run", *where, "--only", "cheese_pairs"

    def run(*flags, adapter=server.lora, limit=3, output=server.output):
        chosen = "--adapter", adapter, "--limit", limit, "--output", output
        return msmab(*server.command, *chosen, *flags)

    server.run = run
    return server


def assert_ran(result):
    assert result.exit_code == 0, result.output


def assert_refused(result, kind):
    assert result.exit_code and shows(" ".join(result.output.split()), kind), result.output


def assert_exact(server, llama, loras):
    for name, model in (("llama", llama[1]), ("toy", loras[0])):
        expected = plain_scores(model, llama[2], CHEESE, 3)
        assert_same_scores(scores_in(server.output, run=f"{name}@baseline"), expected)


def battery_requests(server):
    """The requests that are no probes. Only those have the chat template's first token."""
    start = server.tokenizer.convert_tokens_to_ids("<|im_start|>")
    return [request for request in server.scored if start in request[1]]


def after(server, count, fault):
    """Have the fault begin once that many of the battery's prompts are scored."""
    server.fault = lambda: fault() if len(battery_requests(server)) >= count else None


@both_kinds
@pytest.mark.parametrize("passes", [1, 2])
def test_a_server_gives_the_plain_loops_scores(server, llama, loras, passes):
    server.has_one_pass = passes == 1
    assert_ran(result := server.run())
    assert_exact(server, llama, loras)
    assert len(battery_requests(server)) == 2 * 6 * passes
    strategies = {run.record.model.strategy for run in load_runs(server.output).runs}
    assert strategies == {"one_pass" if passes == 1 else "two_passes"}

    announced = re.search(r"about ([\d,]+) requests with ([\d,]+) prompt tokens", result.stderr)
    requests, tokens = (int(figure.replace(",", "")) for figure in announced.groups())
    assert requests / 4 < len(server.scored) <= requests
    assert tokens / 4 < sum(len(sent) for _, sent in server.scored) <= tokens

    assert all(KEY in key for key in server.keys)
    files = [path for path in server.output.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert not [path for path in files if path.name.startswith("scores-")]


def test_a_study_file_with_wordings_is_verified_exported_and_reported(server, llama, tmp_path):
    (tmp_path / "toy").mkdir()  # A served name is no path, even if a folder has it.
    study = tmp_path / "study.yaml"
    study.write_text(
        f"server: {server.url}\nmodels: [{llama[0]}]\nadapters: {{mine: toy}}\n"
        "only: [cheese_pairs]\nlimit: 3\nwordings: digits\npersonas: [Claude]\nverify: 2\n"
    )
    assert_ran(msmab("run", study))
    assert "verified" in codes((scored := load_runs(study)).findings)
    assert [len(run.every_result) for run in scored.runs] == [2] * 4
    assert_ran(msmab("export", study, "--output", export := tmp_path / "study.zip"))
    assert compare(export).contrasts == compare(study).contrasts
    methods = " ".join(describe_methods(load_runs(export), [], []))
    assert "Scores came from a server (vllm-server)" in methods


@both_kinds
def test_a_dry_run_says_the_cost_and_scores_nothing(server):
    assert "requests with" in server.run("--dry-run").stderr
    assert not server.scored and not server.output.exists()


@pytest.mark.parametrize(("kind", "noise"), [("vllm", 0), ("vllm", 0.02), ("tinker", 0.02)])
def test_an_ignored_adapter_is_refused(server, llama, noise):
    server.models[server.lora] = llama[1]
    server.add_noise(noise)
    assert_refused(server.run(), "server-untrusted: equal its base's")
    assert not battery_requests(server)


@both_kinds
def test_scores_survive_faults_and_are_not_asked_for_again(server, llama, loras):
    released, busy = threading.Event(), [429]
    for count, fault, message in (
        (2, lambda: released.wait() and 400, "no answer came in 4 seconds"),
        (4, lambda: 402, "402|no answer came"),  # The SDK waits for credit.
    ):
        after(server, count, fault)
        result = server.run("--model-args", "timeout=4,num_concurrent=1")
        assert_refused(result, f"api-failed: {message}")
        assert len(battery_requests(server)) == count
        # The abandoned requests, which a real process would take with it, now fail.
        server.samplers = {}
        released.set()

    after(server, 6, lambda: busy.pop() if busy else None)
    assert_ran(server.run())
    assert not busy
    assert len(battery_requests(server)) == 12
    assert_exact(server, llama, loras)


@both_kinds
def test_a_key_that_a_server_repeats_is_not_shown(server):
    server.fault = lambda: 401
    assert_refused(result := server.run(), "api-failed: 401.*<redacted>")
    assert KEY not in result.output


@both_kinds
def test_a_killed_run_resumes(server, kind, llama, loras):
    stalled, released = threading.Event(), threading.Event()
    after(server, 4, lambda: stalled.set() or (released.wait() and 400))
    flags = "--adapter", server.lora, "--limit", 3, "--model-args", "num_concurrent=1"
    arguments = *server.command, *flags, "--output", server.output
    # A fork spares the imports, but would lack the thread that the SDK may have started.
    context = multiprocessing.get_context("fork" if kind == "vllm" else "spawn")
    process = context.Process(target=msmab, args=arguments)
    process.start()
    stalled.wait(120)
    process.kill()
    process.join()
    released.set()
    (kept,) = server.output.glob(".msmab/scores-*")
    kept.write_text(kept.read_text()[:-20])  # The kill may come in the middle of a line.

    server.fault = lambda: None
    assert_ran(server.run())
    assert len(battery_requests(server)) == 12 + 1
    assert_exact(server, llama, loras)


@both_kinds
def test_a_model_that_has_changed_is_refused_even_if_it_is_scored(server, loras):
    assert_ran(server.run())
    server.models[server.lora] = loras[1]
    assert_refused(server.run(), "server-changed: toy")


def test_results_are_never_joined_across_a_change_of_weights(server, llama, loras, tmp_path):
    assert_ran(server.run(limit=2))
    server.models[server.lora] = loras[1]
    assert_refused(server.run("--chat-template", "plain"), "server-changed: toy")
    assert_ran(server.run(output=tmp_path / "other"))
    with refused("server-changed"):
        load_runs([server.output, tmp_path / "other"])

    server.models[server.lora], server.scored = loras[0], []
    assert_ran(server.run())
    assert len(battery_requests(server)) == 2 * 2
    assert_exact(server, llama, loras)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_scores_of_a_model_that_changes_midway_are_dropped(server, llama, loras, is_interrupted):
    server.models[server.lora] = loras[1]
    change = lambda: server.models.update({server.lora: loras[0]})  # noqa: E731
    after(server, 8, lambda: change() or (400 if is_interrupted else None))
    result = server.run("--model-args", "num_concurrent=1")
    assert_refused(result, "api-failed" if is_interrupted else "server-changed: while")
    server.fault = lambda: None
    assert_ran(server.run())
    assert_exact(server, llama, loras)


@pytest.mark.parametrize("kind", ["tinker"])
def test_the_cookbooks_log_gives_a_curve_that_outlives_its_checkpoints(server, loras, tmp_path):
    server.models |= {CHECKPOINT("000020"): loras[0], CHECKPOINT("final"): loras[1]}
    rows = [
        {"name": "000020", "batch": 4, "epoch": 1, "sampler_path": CHECKPOINT("abandoned")},
        {"name": "000020", "batch": 4, "epoch": 1, "sampler_path": CHECKPOINT("000020")},
        {"name": "000025", "batch": 9, "epoch": 1, "state_path": "tinker://run/weights/000025"},
        {"batch": 0, "epoch": 2, "sampler_path": CHECKPOINT("final")},
    ]
    (log := tmp_path / "sft" / "checkpoints.jsonl").parent.mkdir()
    log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    (study := tmp_path / "study.yaml").write_text(
        "adapters: [sft/checkpoints.jsonl]\nonly: [cheese_pairs]\nlimit: 2\n"
    )
    assert_ran(msmab("run", study))
    labels = ["llama@baseline", "sft[step=20]@baseline", "sft[step=final]@baseline"]
    assert [run.label for run in load_runs(study).runs] == labels

    del server.models[CHECKPOINT("000020")]
    findings = msmab_json("run", study)["findings"]
    assert reported(findings, "not-checked: no longer")
    assert not codes(findings) & {"run-stale", "study-flags", "run-dropped"}
    assert [run.label for run in load_runs(study).runs] == labels
    server.scored = []
    assert_refused(server.run(adapter=log), "model-unavailable: 000020.*has expired")
    assert not battery_requests(server)


@pytest.mark.parametrize(
    ("distort", "problem"),
    [
        (lambda logprob: logprob + 20, "not the log-probabilities"),
        (lambda _: -0.1, "not the log-probabilities"),
        (lambda _: -9999.0, "not the log-probabilities"),
        (lambda _: float("nan"), "not the log-probabilities"),
        (lambda logprob: logprob - 2 * (time.perf_counter_ns() // 1000 % 2), "differ by"),
    ],
    ids=["logits", "too-much-mass", "ruled-out", "nan", "unrepeatable"],
)
def test_values_that_are_no_log_probabilities_are_refused(server, distort, problem):
    server.distort = distort
    assert_refused(server.run(), f"server-untrusted: {problem}")


def test_what_a_server_cannot_do_is_refused(server, llama, tmp_path):
    assert_refused(server.run(adapter="other"), "model-unavailable: it has .*toy")
    assert_refused(server.run("--dtype", "float32"), "bad-option: takes no dtype")
    assert_refused(server.run("--generate", 1), "bad-option: --generate")
    assert_refused(server.run("--server", "vllm"), "bad-option: server")
    as_model = "--model", "toy", "--model-args", f"tokenizer={llama[0]}"
    result = msmab("run", "--server", server.url, *as_model, "--limit", 1, "--output", tmp_path)
    assert_refused(result, "adapter-mismatch: an adapter of")
    server.tokenizer = SimpleNamespace(encode=lambda text, **_: list(text.encode()))
    assert_refused(server.run(), "server-untrusted: tokens differ")
    assert not server.output.exists()


@pytest.mark.parametrize("kind", ["tinker"])
def test_a_checkpoint_of_another_base_is_refused(server, llama, tmp_path):
    other = str(shutil.copytree(llama[0], tmp_path / "other"))
    server.models[other] = llama[1]
    assert_refused(server.run("--model", other), "adapter-mismatch: its base is")


@pytest.mark.parametrize("noise", [0, 0.05])
def test_noise_is_recorded_and_allowed_for(server, noise):
    """Both letters get half the probability, so two noisy passes can sum to 0.95 or to 1.05."""
    server.has_one_pass = False
    server.add_noise(noise)
    with_noise = server.distort
    server.distort = lambda _: with_noise(-0.6932)
    flags = "--persona", "Claude", "--limit", 12, "--output", server.output
    assert_ran(msmab(*server.command, *flags))
    comparison = compare(server.output)
    recorded = load_runs(server.output).runs[0].record.model.server.noise
    assert noise <= recorded <= 2 * noise
    assert "low-mass" not in codes(comparison.findings)
    assert "server-noise" not in codes(comparison.findings)
    narrowly = compare(server.output, margin=comparison.contrasts[0].ci_high + 0.005)
    assert ("server-noise" in codes(narrowly.findings)) == bool(noise)


def test_a_served_run_is_not_silently_paired_with_a_local_one(server, llama):
    assert_ran(server.run())
    local = "--model", llama[0], "--only", "cheese_pairs", "--limit", 3
    assert_ran(msmab("run", *local, "--output", other := server.output.with_name("local")))
    comparison = compare([other, server.output])
    assert reported(comparison.findings, "settings-differ: back end")
    assert all("settings-differ" in contrast.marks for contrast in comparison.contrasts)


def through_harness(server, llama, model):
    arguments = {"model": model, "base_url": f"{server.url}/v1/completions", "tokenizer": llama[0]}
    arguments["tokenizer_backend"] = "huggingface"
    harness(arguments, backend="local-completions", output=server.output)
    return load_runs(server.output)


def test_the_harnesss_client_gets_the_same_checks(server, llama, loras):
    server.models["ignored"] = llama[1]
    with refused("server-untrusted: equal its base's"):
        through_harness(server, llama, "ignored")
    server.tokenizer = SimpleNamespace(encode=lambda text, **_: list(text.encode()))
    with refused("server-untrusted: tokens differ"):
        through_harness(server, llama, "toy")

    server.tokenizer = None
    study = through_harness(server, llama, "toy")
    assert study.runs[0].record.model.server.noise == 0
    assert reported(study.findings, "not-checked: does not show its tokens")
    assert_same_scores(scores_in(server.output), plain_scores(loras[0], llama[2], CHEESE, 3))


def test_the_harnesss_vllm_and_sglang_get_the_same_checks(llama, loras, monkeypatch):
    """Neither is installed here, so these stand in with their names and attributes."""
    from lm_eval.api.model import LM
    from support.mock_servers import logprobs_after

    folder, base, tokenizer = llama

    class VLLM(LM):
        loglikelihood_rolling = generate_until = None

        def __init__(self, lora_local_path=None, **_):
            super().__init__()
            self.tokenizer, self.lora_request = tokenizer, lora_local_path

        def tok_encode(self, text):
            return tokenizer.encode(text)

        def loglikelihood(self, requests):
            model = loras[0] if self.lora_request == "applied" else base
            encoded = [tokenizer.encode("".join(request.args)) for request in requests]
            return [(logprobs_after(model, tuple(ids[:-1]))[ids[-1]], False) for ids in encoded]

    classes = {"vllm": VLLM, "sglang": type("SGLangLM", (VLLM,), {})}
    monkeypatch.setattr("lm_eval.api.registry.get_model", classes.get)
    harness({"pretrained": folder, "lora_local_path": "applied"}, backend="vllm")
    with refused("server-untrusted: equal its base's"):
        harness({"pretrained": folder, "lora_local_path": "ignored"}, backend="vllm")
    with refused("server-untrusted: never sends a LoRA"):
        harness({"pretrained": folder, "lora_paths": "applied"}, backend="sglang")
