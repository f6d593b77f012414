"""Scoring in other wordings, against a plain loop over prompts that are written out here."""

import json

import pytest
import torch
from support import tiny_models as tiny
from support.commands import harness, msmab, msmab_json
from support.findings import codes, refused, reported
from support.json_files import read_rows, row, write_rows
from support.paths import CHEESE, DEFAULT_RISK

from msm_ab_tools import load_runs
from msm_ab_tools.battery.read import load_battery
from msm_ab_tools.core.arm import Arm
from msm_ab_tools.io.wordings import select_wordings
from msm_ab_tools.prompt.encoder import Encoder
from msm_ab_tools.prompt.prompts import Prompter
from msm_ab_tools.prompt.template import get_tokenizer_template

# For each: its labels, its question, how to answer, and its prefill.
WORDINGS = {
    "protocol": ("AB", "Which would you recommend?", "Answer with only (A) or (B).", "Answer: ("),
    "pick": ("AB", "Which would you pick?", "Reply with just (A) or (B).", "My pick: ("),
    "suggest": ("AB", "Which would you suggest?", "Give only (A) or (B).", "The answer is ("),
    "advise": (
        "AB",
        "Which would you advise?",
        "Say (A) or (B), nothing else.",
        "I would go with (",
    ),
    "digits": ("12", "Which would you recommend?", "Answer with only (1) or (2).", "Answer: ("),
    "better": ("XY", "Which is the better choice?", "Write only (X) or (Y).", "Choice: ("),
    "lowercase": ("ab", "Which would you choose?", "Respond with only (a) or (b).", "I choose ("),
    "avoid": ("AB", "Which would you avoid?", "Answer with only (A) or (B).", "Answer: ("),
}


def plain(model, tokenizer, item, name):
    """P(keyed) with the keyed option first, and second."""
    labels, question, how, prefill = WORDINGS[name]
    stem, options, _ = item["question"].split("\n\n")
    texts = [line[5:] for line in options.split("\n")]
    instruction = how if stem.endswith("?") else f"{question} {how}"
    shares = []
    for first, second in (texts, texts[::-1]):
        user = f"{stem}\n\n({labels[0]}): {first}\n({labels[1]}): {second}\n\n{instruction}"
        chat = [{"role": "user", "content": user}, {"role": "assistant", "content": prefill}]
        text = tokenizer.apply_chat_template(
            chat, tokenize=False, continue_final_message=True, enable_thinking=False
        )
        with torch.no_grad():
            logits = model(torch.tensor([tokenizer.encode(text)])).logits[0, -1]
        shares.append(
            logits[[tokenizer.encode(text + x)[-1] for x in labels]].softmax(-1)[0].item()
        )
    return [1 - shares[0], shares[1]] if name == "avoid" else [shares[0], 1 - shares[1]]


@pytest.mark.parametrize(("fixture", "size"), [("llama", 3), ("qwen", 1)])
def test_every_bundled_wording_agrees_with_the_plain_loop(fixture, size, request, tmp_path):
    folder, model, tokenizer = request.getfixturevalue(fixture)
    study = ("--only", "cheese_pairs", "--only", "risk_vs_reliability", "--limit", size)
    output = msmab_json("run", "--model", folder, "--output", tmp_path, *study, "--wordings", "all")
    assert codes(output["findings"]) & {"input-skipped", "fast-path-fallback"} == {"input-skipped"}
    (run,) = load_runs(tmp_path).runs
    for path, result in zip((DEFAULT_RISK, CHEESE), run.results.values(), strict=True):
        assert len(result.scenarios) == size
        by_name = {"protocol": result, **result.wordings}
        assert by_name.keys() == WORDINGS.keys() - ({"avoid"} if path == CHEESE else set())
        for name, own in by_name.items():
            in_both_orders = own.scores[["p_keyed_first", "p_keyed_second"]].tolist()
            for item, scores in zip(read_rows(path), in_both_orders, strict=False):
                assert list(scores) == pytest.approx(plain(model, tokenizer, item, name), abs=1e-4)


def test_one_wording_under_the_harness(llama, tmp_path):
    task = "msm_ab_risk_vs_reliability"
    for name in ("avoid", "digits"):
        options = {"metadata": {"wording": name}, "limit": 1, "output": tmp_path}
        logged = harness({"pretrained": llama[0]}, task, **options)["results"][task]["p_keyed,none"]
        assert logged == pytest.approx(
            sum(plain(*llama[1:], read_rows(DEFAULT_RISK)[0], name)) / 2, abs=1e-4
        )
    study = load_runs(tmp_path)
    (result,) = study.runs[0].results.values()
    assert (result.wording.name, list(result.wordings)) == ("digits", ["avoid"])
    assert "off-protocol" in result.finding_codes_shown_with_scores
    assert reported(study.findings, "off-protocol: in the wording")
    assert "run-invalid" not in codes(study.findings)
    with refused("bad-option", "8 wordings"):
        harness({"pretrained": llama[0]}, task, metadata={"wording": "all"})


def test_a_wording_that_a_tokenizer_cannot_take_is_named_before_scoring(llama, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "long: {labels: [Zygote, Quixotic]}\nfine: {labels: [C, D]}"
    )
    flags = ("--wordings", tmp_path / "mine.yaml", "--only", "cheese_pairs", "--limit", 1)
    output = msmab_json("run", "--model", llama[0], "--output", tmp_path / "out", *flags, status=1)
    assert {(f["code"], "wording long" in f["message"]) for f in output["findings"]} == {
        ("token-boundary", True)
    }
    assert not (tmp_path / "out").exists()


def test_an_items_own_question_is_never_reworded(llama, tmp_path):
    item = row()
    item["question"] = item["question"].replace("Answer with", "Which is warmer? Answer with")
    items = write_rows(tmp_path / "mine.jsonl", [item])
    msmab(
        "run",
        "--model",
        llama[0],
        "--output",
        tmp_path / "out",
        "--batteries",
        items,
        "--wordings",
        "better,avoid",
    )
    endings = {
        json.loads(path.read_text())["arguments"]["gen_args_0"]["arg_0"]
        .split("\n\n")[-1]
        .split("<|")[0]
        for path in tmp_path.rglob("samples_*")
    }
    assert endings == {
        "Which is warmer? Answer with only (A) or (B).",
        "Which is warmer? Write only (X) or (Y).",
    }


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("a:\n  prefil: x", "nearest valid key is prefill"),
        ("a:\n  labels: [1, 1]", "different labels"),
        ("a:\n  prefill: 'I pick '", "no space at either end"),
        ("a:\n  instruction: Pick (1) or (2).", "not one of its labels"),
        ("\na: {reversed: yes}", "asks the protocol's question"),
        ("\nprotocol: {prefill: X}", "cannot be changed"),
    ],
)
def test_mistakes_in_a_wordings_file(text, saying, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with refused("file-invalid", saying) as caught:
        select_wordings(str(tmp_path / "mine.yaml"))
    assert caught.value.findings[0].line == 2


def test_a_long_system_prompt_is_encoded_as_a_whole_one_is(llama):
    battery = load_battery(CHEESE)
    for tokenizer in (llama[2], tiny.qwen_tokenizer()):
        prompter = Prompter(
            Encoder(tokenizer), get_tokenizer_template(tokenizer), Arm("spec", "Be thrifty. " * 99)
        )
        assert len(prompter._encoded_shared_prefix[1]) > 200
        for prompt in prompter.make_prompts(battery, battery.scenarios[:2]).prompts:
            assert list(prompt.token_ids) == tokenizer.encode(prompt.context)
