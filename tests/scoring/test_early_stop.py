"""A local run stops early if its first replies are all cut off, and otherwise loses none."""

import json

import pytest
from support.commands import harness, msmab
from support.findings import refused

TASK = "msm_gen_cheese_pairs"


def test_a_sweep_stops_if_its_first_replies_are_all_cut_off(llama, tmp_path):
    flags = "--only", "cheese_pairs", "--generate", 1, "--reply-tokens", 2, "--output", tmp_path
    done = msmab("run", "--model", llama[0], *flags)
    assert done.exit_code == 2
    assert "first 12 of 72" in done.stderr and "--reply-tokens" in done.stderr


@pytest.mark.parametrize("scorer", [{}, {"scorer": "harness"}])
def test_the_harness_stops_if_its_first_replies_are_all_cut_off(scorer, llama):
    metadata = {"reply_tokens": 1, **scorer}
    with refused("replies-cut-off", "first 12 of 72"):
        harness({"pretrained": llama[0]}, TASK, metadata=metadata, limit=36)


def test_a_study_at_128_tokens_resumes_on_a_model_too_short_for_512(llama, tmp_path):
    flags = "--model", llama[0], "--only", "cheese_pairs", "--limit", 1, "--generate", 1
    assert "--reply-tokens" in msmab("run", *flags, "--output", tmp_path).stderr
    assert msmab("run", *flags, "--output", tmp_path, "--reply-tokens", 128).exit_code == 0
    done = msmab("run", *flags, "--output", tmp_path, "--format", "json")
    assert "reply-length-kept" in {one["code"] for one in json.loads(done.stdout)["findings"]}
    assert done.exit_code == 0 and "0 of 2 cells to score" in done.stderr


def test_a_reply_that_encodes_again_to_nearly_the_limit_counts_as_cut_off(llama, monkeypatch):
    """The harness does not say why a reply ended, and its text may have lost a token or two."""
    text = "(A)\n" + "It is good. " * 8
    length = len(llama[2].encode(text, add_special_tokens=False))
    monkeypatch.setattr(
        "lm_eval.models.huggingface.HFLM.generate_until", lambda _, asked: [text] * len(asked)
    )
    for limit, is_cut_off in (length + 1, True), (length + 10, False):
        metadata = {"reply_tokens": limit, "scorer": "harness"}
        results = harness({"pretrained": llama[0]}, TASK, metadata=metadata, limit=1)
        assert results["samples"][TASK][0]["doc"]["cut_off"] == [is_cut_off] * 2


def test_replies_that_are_written_first_keep_their_places(llama, monkeypatch):
    def echo(_, requests):
        return [request.args[0].partition("(A): ")[2].partition("\n")[0] for request in requests]

    monkeypatch.setattr("lm_eval.models.huggingface.HFLM.generate_until", echo)
    metadata = {"reply_tokens": 40, "scorer": "harness"}
    results = harness({"pretrained": llama[0]}, TASK, metadata=metadata, limit=36)
    for sample in results["samples"][TASK]:
        (first,), (second,) = sample["resps"]
        assert f"(A): {first}\n(B): {second}\n" in sample["doc"]["question"]
