"""A local run stops early if its first replies are all cut off, and otherwise loses none."""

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


def test_replies_that_are_written_first_keep_their_places(llama, monkeypatch):
    def echo(_, requests):
        return [request.args[0].partition("(A): ")[2].partition("\n")[0] for request in requests]

    monkeypatch.setattr("lm_eval.models.huggingface.HFLM.generate_until", echo)
    metadata = {"reply_tokens": 40, "scorer": "harness"}
    results = harness({"pretrained": llama[0]}, TASK, metadata=metadata, limit=36)
    for sample in results["samples"][TASK]:
        (first,), (second,) = sample["resps"]
        assert f"(A): {first}\n(B): {second}\n" in sample["doc"]["question"]
